"""The compute unit: the scratchpad, the array and the accumulators, and the walk that runs them."""

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out, connect, flipped

from ..activity import watched
from ..array import Array
from ..design import Design
from ..feeder import Feeder
from ..pipeline import Bundle, countdown, delay, probe, register
from ..shells import EngineShell
from . import latencies
from .instructions import Unit, index_bits
from .scratchpad import Scratchpad, write_port
from .sequencer import instruction_port
from .sums import Sums
from .tile_buffer import TileBuffer
from .walk import Walk


def results_port(design: Design[EngineShell]) -> wiring.Signature:
    """Fetches a `row` of sums, each as wide as a raw result. `Sums` gives the timing."""
    word, row = index_bits(design.shell.result_rows), design.cols * design.result.bits
    return wiring.Signature({"fetch": Out(1), "word": Out(word), "row": In(row)})


class Compute(wiring.Component):
    """Multiplies rows of A by a band of B, both in the scratchpad, into rows of sums.

    It signals to the load unit once the operands of all earlier instructions have been read, and to
    the store unit once their sums are written. It is `idle` when nothing is left in it. `beat` is
    high on each cycle in which operands enter the array. With no main memory, `results` and
    `write` may be used only while it is idle, and a fetch takes one cycle more than in `Sums`.
    """

    instruction: Bundle
    halt: Signal
    write: Bundle
    results: Bundle
    signals: Signal
    idle: Signal
    beat: Signal
    fault: Signal

    def __init__(self, design: Design[EngineShell]) -> None:
        self.design, self._array = design, Array(design)
        self.watched = watched(design, self._array)
        super().__init__(
            {
                "instruction": In(instruction_port(design, Unit.COMPUTE)),
                "halt": In(1),
                "write": In(write_port(design)),
                "results": In(results_port(design)),
                "signals": Out(len(Unit)),
                "idle": Out(1),
                "beat": Out(1),
                "fault": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, design, instruction = Module(), self.design, self.instruction
        m.submodules.walk = walk = Walk(design)
        m.submodules.scratchpad = scratchpad = Scratchpad(design)
        m.submodules.array = array = self._array
        connect(m, flipped(instruction), walk.instruction)
        connect(m, flipped(self.write), scratchpad.write)
        m.d.comb += walk.halt.eq(self.halt), self.fault.eq(scratchpad.fault)
        m.d.sync += self.beat.eq((walk.a if design.weight_stationary else walk.b).valid)
        self._feed(m, walk, scratchpad)
        self._sum(m, walk, (array.partial if design.weight_stationary else array.result).o.value)

        marks = Mux(instruction.ready, instruction.marks, 0)
        settled = latencies.sums_written_cycles(design)
        waits = {Unit.LOAD: latencies.operands_read_cycles(design), Unit.STORE: settled}
        for unit, cycles in waits.items() if design.shell.has_main_memory else ():
            late = delay(m, f"to_{unit.name.lower()}", marks[unit], cycles, reset=True)
            m.d.comb += self.signals[unit].eq(late)
        working = ~instruction.ready | instruction.valid | instruction.marks.any()
        settling = countdown(m, "settling", register(m, "working", working, reset=True), settled)
        m.d.comb += self.idle.eq(settling[-1])
        return m

    def _feed(self, m: Module, walk: Walk, scratchpad: Scratchpad) -> None:
        design, array, cycles = self.design, self._array, latencies.scratchpad_cycles(self.design)

        def late(name: str, value: Value) -> Value:
            return delay(m, name, value, cycles)

        a: Feeder | TileBuffer
        if design.weight_stationary:
            a = Feeder(
                "a", design.rows, design.a_coding, together=design.cell_rows, flags=("first",)
            )
        else:
            a = TileBuffer(design)
            m.d.comb += [
                a.flags.take.eq(late("a_take", walk.a.step)),
                a.flags.last.eq(late("a_last", walk.a.last)),
                a.last_lane.eq(late("a_last_lane", walk.a.last_lane)),
            ]
        b = Feeder("b", design.cols, design.b_coding)
        m.d.comb += a.flags.first.eq(late("a_first", walk.a.first))

        for name, kind, feeder in ("a", design.a, a), ("b", design.b, b):
            m.submodules[f"{name}_feeder"] = feeder
            reads, port, lanes = getattr(walk, name), getattr(scratchpad, name), len(feeder.keep)
            m.d.comb += port.read.eq(reads.valid & ~reads.constant), port.word.eq(reads.word)
            probe(m, f"{name}_sram_reads", Mux(port.read, reads.last_lane + 1, 0))
            row = port.row
            if kind.bits != kind.container_bits:
                row = Cat(
                    row.word_select(n, kind.container_bits)[: kind.bits] for n in range(lanes)
                )
            constant = getattr(self.instruction, f"{name}_zero").replicate(lanes)
            last_lane = delay(m, f"{name}_lane", reads.last_lane, cycles - 1)
            valid = delay(m, f"{name}_valid", reads.valid, cycles - 1, reset=True)
            keep = ~(Const(-2) << last_lane)[:lanes] if lanes > 1 else 1
            m.d.comb += [
                feeder.values.eq(Mux(late(f"{name}_constant", reads.constant), constant, row)),
                feeder.keep.eq(register(m, f"{name}_keep", Mux(valid, keep, 0))),
                feeder.send.eq(register(m, f"{name}_send", valid, reset=True)),
            ]
            connect(m, feeder.skewed, getattr(array, name).i)
        if isinstance(a, Feeder):
            m.d.comb += a.offered.eq(a.send)
            step = delay(m, "b_step", walk.b.step, cycles, reset=True)
            self._load_weights(m, b, step, late("b_first", walk.b.first))
        else:
            m.d.comb += b.offered.eq(b.send)

    def _load_weights(self, m: Module, feeder: Feeder, step: Value, first: Value) -> None:
        """Shift a tile's weights down the columns. Rows past the edge of B go in as zeros."""
        design = self.design
        # Row r of cells starts r cycles late: the wave of the last swap has not left it until then.
        shifting = Signal(design.grid_rows, reset_less=True)
        m.d.sync += shifting.eq(Cat(step, shifting & (step & ~first).as_signed()))
        m.d.comb += self._array.load.i.now.eq(shifting), feeder.offered.eq(step)
        if design.dsp_products:
            # Weights come bottom row first, and a cell's top rows are its DSP blocks.
            rows = design.cell_rows
            for_dsps = Signal(rows, init=(1 << rows) - (1 << rows - design.dsp_products))
            with m.If(step):
                m.d.sync += for_dsps.eq(for_dsps.rotate_right(1))
            m.d.comb += feeder.plain.eq(for_dsps[0])

    def _sum(self, m: Module, walk: Walk, partial: Value) -> None:
        m.submodules.sums = sums = Sums(self.design)
        results, cycles = self.results, latencies.sum_step_cycles(self.design)
        fetching = {} if self.design.shell.has_main_memory else {"word": results.word, "add": 1}
        for name in sums.step.signature.members:
            early = delay(m, f"sum_{name}", getattr(walk.sums, name), cycles - 1)
            chosen = Mux(results.fetch, fetching[name], early) if name in fetching else early
            m.d.comb += getattr(sums.step, name).eq(register(m, f"step_{name}", chosen))
        m.d.comb += [
            sums.partial.eq(partial),
            sums.fetch.eq(results.fetch),
            sums.fetched_word.eq(results.word),
            results.row.eq(sums.row),
        ]
