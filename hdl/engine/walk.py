"""The compute unit's walk through an instruction: which words each cycle reads and sums.

    for each tile along K:
        read R rows of B, and each of the instruction's rows of A

A weight-stationary array gets a tile's rows of A right after its rows of B, and each adds to a row
of sums. An output-stationary array gets both at once, and drains its sums after the last tile.
Nothing can hold an instruction up, so every delay is known and there is no handshake.
"""

from amaranth import Module, Mux, Signal, Value, signed
from amaranth.hdl import ValueLike
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ..design import Design
from ..pipeline import Bundle, countdown, delay, named, register
from ..shells import EngineShell
from .instructions import ComputeMode, Unit, fields, index_bits
from .latencies import shortest_tile_cycles
from .sequencer import instruction_port


def operand_reads(design: Design[EngineShell], name: str) -> wiring.Signature:
    """A row for the array if `valid`: lanes 0 to `last_lane` of a word, or else of the constant.

    For B, `first` is a tile's first row and `step` is any of its R rows, valid or not. For A,
    `first` starts a weight-stationary tile or an output-stationary sum, which `last` ends, and
    `step` is a tile's first row.
    """
    lanes = design.rows if name == "a" else design.cols
    numbers = {"word": index_bits(design.shell.words(name)), "last_lane": index_bits(lanes)}
    flags = dict.fromkeys(["valid", "constant", "first", "last", "step"], 1)
    return wiring.Signature({name: Out(bits) for name, bits in (numbers | flags).items()})


def sum_steps(design: Design[EngineShell]) -> dict[str, int]:
    """If `write`, a row from the array, or its negative, is stored or is added to a row of sums."""
    flags = dict.fromkeys(["write", "add", "subtract", "finish"], 1)
    return {"word": index_bits(design.shell.result_rows), **flags}


class Walk(wiring.Component):
    """Takes each `instruction` as the last one's final tile ends, so that no cycle is lost.

    A tile lasts `shortest_tile_cycles`, or a cycle for each row of A if weights are stationary and
    that is longer. Its first row of B is on `b` two cycles after it starts. After `halt`, the
    present tile is the last.
    """

    instruction: Bundle
    halt: Signal
    a: Bundle
    b: Bundle
    sums: Bundle

    def __init__(self, design: Design[EngineShell]) -> None:
        self.design = design
        steps = wiring.Signature({name: Out(bits) for name, bits in sum_steps(design).items()})
        super().__init__(
            {
                "instruction": In(instruction_port(design, Unit.COMPUTE)),
                "halt": In(1),
                "a": Out(operand_reads(design, "a")),
                "b": Out(operand_reads(design, "b")),
                "sums": Out(steps),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, design, given = Module(), self.design, self.instruction
        # A tile starts with `ready` or `going_on`. `tick` is a cycle later, with its values held.
        ready, going_on = Signal(init=1), Signal()
        tick = register(m, "tick", going_on | ready & given.valid, reset=True)
        opening = register(m, "opening", ready)
        m.d.comb += given.ready.eq(ready)
        held = {
            name: register(m, name, getattr(given, name), enable=ready)
            for name in fields(design, Unit.COMPUTE)
            if name not in ("a", "b", "last_tile", "a_zero", "b_zero")
        }
        a_word = Signal.like(self.a.word, name="tile_word", reset_less=True)
        tiles = Signal(signed(len(given.last_tile) + 1), reset_less=True)
        with m.If(ready | going_on):
            m.d.sync += a_word.eq(Mux(ready, given.a, a_word + 1))
            m.d.sync += tiles.eq(Mux(ready, given.last_tile, tiles) - 1)
        is_last = tiles[-1]

        ending = self._time_tile(m, tick, held["last_row"], opening & is_last)
        closing = named(m, "closing", ending & (is_last | self.halt))
        m.d.sync += ready.eq(closing | ready & ~given.valid), going_on.eq(ending & ~closing)

        mode = {flag: held["mode"][flag.bit_length() - 1] for flag in ComputeMode}
        constant_a, constant_b = mode[ComputeMode.CONSTANT_A], mode[ComputeMode.CONSTANT_B]
        continues = ~opening if design.weight_stationary else 0
        tile = {
            "a_word": a_word,
            "a_pitch": held["a_pitch"],
            "last_row": held["last_row"],
            "last_step": Mux(is_last, held["last_step"], design.rows - 1),
            "constant_a": constant_a,
            "constant_b": constant_b,
            "last_column": held["last_column"],
            "sum": held["sum"],
            "add": mode[ComputeMode.ACCUMULATE] | continues,
            "subtract": constant_a ^ constant_b,
            "finish": mode[ComputeMode.FINISH] & is_last,
        }
        staged = {name: register(m, f"tile_{name}", x, enable=tick) for name, x in tile.items()}
        loaded = delay(m, "loaded", tick, design.rows, reset=True)
        self._read_b(m, going_on, tick, opening, loaded, held, staged)
        if design.weight_stationary:
            self._read_a(m, loaded, staged)
            m.d.comb += self.a.first.eq(self.a.step)
            self._sum(m, loaded, self.a.valid, staged)
        else:
            self._read_a(m, tick, tile)
            m.d.sync += self.a.first.eq(tick & opening)
            m.d.comb += self.a.last.eq(delay(m, "last", closing, 2, reset=True))
            # A row of sums leaves the array on every second cycle.
            left = countdown(m, "draining", self.a.last, 2 * staged["last_row"] + 1)
            self._sum(m, self.a.last, ~left[-1] & left[0], staged)
        return m

    def _time_tile(self, m: Module, tick: Value, last_row: Value, is_only: Value) -> Value:
        """Returns a pulse two cycles before the next tile's `tick` is due."""
        least = shortest_tile_cycles(self.design)
        lasts: list[ValueLike] = [Mux(is_only, 2 * least - 1, least - 1)]
        if self.design.weight_stationary:
            lasts = [least - 1, last_row]
        timing, over = Signal(), []
        for index, last in enumerate(lasts):
            left = Signal(signed(len(Value.cast(last)) + 2), name=f"left{index}", reset_less=True)
            with m.If(tick | ~left[-1]):
                m.d.sync += left.eq(Mux(tick, last, left) + Mux(tick, -3, -1))
            over.append(left[-1])
        ending = named(m, "ending", timing & over[0] & over[-1])
        m.d.sync += timing.eq(tick | timing & ~ending)
        return ending

    def _read_b(
        self,
        m: Module,
        going_on: Value,
        tick: Value,
        opening: Value,
        loaded: Value,
        held: dict[str, Signal],
        tile: dict[str, Signal],
    ) -> None:
        design, b = self.design, self.b
        row = Signal(index_bits(design.rows), reset_less=True)
        word = Signal.like(b.word, name="b_word", reset_less=True)
        first, step = (design.rows - 1, -1) if design.weight_stationary else (0, 1)
        stride = register(m, "b_stride", Mux(going_on, held["b_jump"], held["b_pitch"]))
        with m.If(tick | b.step & ~loaded):
            m.d.sync += word.eq(Mux(tick & opening, self.instruction.b, word + stride))
            m.d.sync += row.eq(Mux(tick, first, row + step))
        m.d.sync += b.step.eq(tick | b.step & ~loaded), b.first.eq(tick)
        m.d.comb += [
            b.word.eq(word),
            b.valid.eq(b.step & (row <= tile["last_step"])),
            b.constant.eq(tile["constant_b"]),
            b.last_lane.eq(tile["last_column"]),
        ]

    def _read_a(self, m: Module, start: Value, tile: dict[str, Signal] | dict[str, Value]) -> None:
        a = self.a
        word = Signal.like(a.word, name="a_word", reset_less=True)
        pitch = register(m, "row_pitch", tile["a_pitch"], enable=start)
        with m.If(start | a.valid):
            m.d.sync += word.eq(Mux(start, tile["a_word"], word + pitch))
        m.d.sync += a.step.eq(start)
        m.d.comb += [
            a.word.eq(word),
            a.valid.eq(~countdown(m, "rows", start, tile["last_row"])[-1]),
            a.constant.eq(register(m, "constant_a", tile["constant_a"], enable=start)),
            a.last_lane.eq(register(m, "last_lane", tile["last_step"], enable=start)),
        ]

    def _sum(self, m: Module, start: Value, writing: Value, tile: dict[str, Signal]) -> None:
        sums = self.sums
        word = Signal.like(sums.word, name="sum_word", reset_less=True)
        with m.If(start | writing):
            m.d.sync += word.eq(Mux(start, tile["sum"], word + 1))
        flags = {x: register(m, x, tile[x], enable=start) for x in ("add", "subtract", "finish")}
        m.d.comb += [
            sums.word.eq(word),
            sums.write.eq(writing),
            sums.add.eq(writing & flags["add"]),
            sums.subtract.eq(flags["subtract"]),
            sums.finish.eq(flags["finish"]),
        ]
