"""The tile buffer, which turns rows of A into the skewed columns of an output-stationary array."""

from amaranth import Module, Mux, Signal, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ..cell import element
from ..design import Design
from ..direction import Direction
from ..feeder import Intake
from ..grid import Grid
from ..hop import Hop, HopEnds, hop
from ..pipeline import Bundle, probe, register, shape_of
from .instructions import index_bits


class _Row(wiring.Component):
    """Takes a row of the tile as `flags.take` passes, and shifts it out one operand a cycle."""

    flags: HopEnds
    lane: HopEnds
    values: list[Signal]
    valid: Signal
    last_lane: Signal

    def __init__(self, design: Design) -> None:
        kind = design.a_coding.type
        super().__init__(
            {
                "flags": Out(Hop(Direction.EAST, {"take": 1, "first": 1, "last": 1})),
                "lane": Out(Hop(Direction.SOUTH, {}, element(kind, "first", "last"))),
                "values": In(shape_of(kind)).array(design.rows),
                "valid": In(1),
                "last_lane": In(index_bits(design.rows)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, out = Module(), self.lane.o
        flags = hop(m, "flags", self.flags)
        taking = flags.take & self.valid
        left = Signal(signed(len(self.last_lane) + 1), init=-1)
        with m.If(taking | ~left[-1]):
            m.d.sync += left.eq(Mux(taking, self.last_lane, left - 1))
        # The far end keeps its value, so that the places which have been emptied do not toggle.
        held = [
            Signal.like(x, name=f"value{n}", reset_less=True) for n, x in enumerate(self.values)
        ]
        for place, given, behind in zip(held, self.values, [*held[1:], held[-1]], strict=True):
            m.d.sync += place.eq(Mux(taking, given, Mux(left > 0, behind, place)))
        m.d.comb += [
            out.value.eq(held[0]),
            out.valid.eq(~left[-1]),
            out.first.eq(register(m, "first", flags.first)),
            out.last.eq(register(m, "last", flags.last)),
        ]
        return m


class TileBuffer(wiring.Component):
    """Gives row i of a tile to lane i, one operand a cycle, from two cycles after it is sent.

        cycle     0    1    2    3    4    5
        values    x    y
        lane 0              x0   x1   x2
        lane 1                   y0   y1   y2

    Rows come one a cycle, from `take` on, so they leave with the skew that the array needs. Only
    lanes 0 to `last_lane` of a row are valid. `first` and `last` are skewed in the same way.
    """

    values: Signal
    keep: Signal
    last_lane: Signal
    send: Signal
    flags: Bundle
    skewed: Bundle

    def __init__(self, design: Design) -> None:
        self._intake = Grid("a_intake", lambda: Intake(design.a_coding), 1, design.rows)
        self._rows = rows = Grid("a_skew", lambda: _Row(design), 1, design.rows)
        super().__init__(
            {
                "values": In(design.rows * design.a.bits),
                "keep": In(design.rows),
                "last_lane": In(index_bits(design.rows)),
                "send": In(1),
                "flags": Out(rows.flags.i.signature),
                "skewed": Out(rows.lane.o.signature),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.intake = intake = self._intake
        m.submodules.rows = rows = self._rows
        m.d.comb += [
            intake.take.eq(self.send),
            intake.lane.i.value.eq(self.values),
            intake.lane.i.valid.eq(self.keep),
            rows.valid.eq(register(m, "sent", self.send, reset=True)),
            rows.last_lane.eq(register(m, "last_lane", self.last_lane)),
        ]
        for lane, port in enumerate(rows.values):
            m.d.comb += port.eq(intake.lane.o.value.word_select(lane, len(port)))
        wiring.connect(m, wiring.flipped(self.flags), rows.flags.i)
        wiring.connect(m, rows.lane.o, wiring.flipped(self.skewed))
        probe(m, "entries", rows.lane.o.valid.any())
        return m
