"""The feeder, which skews a vector of operands for the array's edge."""

from amaranth import Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from .cell import element
from .direction import Direction
from .grid import Grid
from .hop import Fields, Hop, HopEnds, hop
from .integers import Coding
from .multiplier import encoded, recoded
from .pipeline import Bundle, probe, register, shape_of


class Intake(wiring.Component):
    """Holds one lane's operand, or zero if it is not kept, recoded for the multiplier.

    An operand for a DSP block is `plain`, and is not recoded for LUTs.
    """

    take: Signal
    plain: Signal
    lane: HopEnds

    def __init__(self, coding: Coding) -> None:
        self.coding = coding
        lane = Hop(Direction.SOUTH, element(coding.kind), {"value": shape_of(coding.type)})
        super().__init__({"take": In(1), "plain": In(1), "lane": Out(lane)})

    def elaborate(self, platform: object) -> Module:
        m, coding, out = Module(), self.coding, self.lane.o.value
        operand = Mux(self.lane.i.valid, self.lane.i.value, 0)
        if coding.bias:
            # On an FPGA the recoding's adder needs a cycle of its own, and has the following one.
            held = register(m, "held", operand, shape=shape_of(coding.kind), enable=self.take)
            plain = register(m, "is_plain", self.plain, enable=self.take)
            m.d.comb += out.eq(recoded(held, Mux(plain, 0, coding.bias)))
        else:
            operand = encoded(coding, operand)
            m.d.comb += out.eq(register(m, "held", operand, shape=out.shape(), enable=self.take))
        return m


class _Stage(wiring.Component):
    """One cycle of one delay line."""

    lane: HopEnds

    def __init__(self, fields: Fields) -> None:
        super().__init__({"lane": Out(Hop(Direction.SOUTH, fields))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        hop(m, "lane", self.lane)
        return m


class Feeder(wiring.Component):
    """Delays lane i of a vector by 2 + i cycles.

        cycle     0    1    2    3    4    5
        values    x    y
        lane 0              x0   y0
        lane 1                   x1   y1
        lane 2                        x2   y2

    `values` and `keep` are registered while `offered` is high, and held otherwise, because an
    operand that does not toggle costs no energy. Only `send`, which marks the kept lanes valid,
    depends on the handshake, so that `ready` drives no wide enable. `sent` is `send` a cycle later.
    Each of `flags` is broadcast to all lanes. Each group of `together` lanes feeds one cell, and is
    delayed as one lane.
    """

    values: Signal
    keep: Signal
    offered: Signal
    plain: Signal
    send: Signal
    sent: Signal
    flags: Bundle
    skewed: Bundle

    def __init__(
        self,
        name: str,
        lanes: int,
        coding: Coding,
        *,
        together: int = 1,
        flags: tuple[str, ...] = (),
    ) -> None:
        fields, lines = element(coding.type, *flags, count=together), lanes // together
        self._intake = Grid(f"{name}_intake", lambda: Intake(coding), 1, lanes)
        self._skew = Grid(f"{name}_skew", lambda: _Stage(fields), lines, lines, staircase=True)
        super().__init__(
            {
                "values": In(lanes * coding.kind.bits),
                "keep": In(lanes),
                "offered": In(1),
                "plain": In(1),
                "send": In(1),
                "sent": Out(1),
                "flags": In(wiring.Signature({flag: Out(1) for flag in flags})),
                "skewed": Out(self._skew.lane.o.signature),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.intake = intake = self._intake
        m.submodules.skew = skew = self._skew
        kept = register(m, "kept", self.keep, enable=self.offered)
        m.d.comb += [
            intake.take.eq(self.offered),
            intake.plain.eq(self.plain),
            intake.lane.i.value.eq(self.values),
            intake.lane.i.valid.eq(self.keep),
            skew.lane.i.value.eq(intake.lane.o.value),
            self.sent.eq(register(m, "sent", self.send, reset=True)),
            skew.lane.i.valid.eq(Mux(self.sent, kept, 0)),
        ]
        for name in self.flags.signature.members:
            flag = register(m, name, getattr(self.flags, name))
            m.d.comb += getattr(skew.lane.i, name).eq(flag.replicate(skew.cols))
        probe(m, "entries", skew.lane.o.valid.any())
        wiring.connect(m, skew.lane.o, wiring.flipped(self.skewed))
        return m
