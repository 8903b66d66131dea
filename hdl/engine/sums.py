"""The engine's accumulators: a memory and an adder under each column of the array."""

from amaranth import Module, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ..design import Design
from ..direction import Direction
from ..grid import Grid
from ..hop import Hop, HopEnds, hop
from ..pipeline import Bundle, add, delay, register, shape_of
from ..primitives import Ram
from ..shells import EngineShell
from .walk import sum_steps


class _Column(wiring.Component):
    """One column's sums, read, added to and written back as `step` passes eastwards."""

    step: HopEnds
    top: HopEnds
    fetch: Signal
    fetched_word: Signal

    def __init__(self, design: Design[EngineShell]) -> None:
        self.design, steps = design, sum_steps(design)
        partial = design.partial_sum if design.weight_stationary else design.sum
        top = Hop(Direction.SOUTH, {"value": shape_of(partial)}, {"sum": shape_of(design.result)})
        members = {"step": Out(Hop(Direction.EAST, {**steps})), "top": Out(top)}
        if design.shell.has_main_memory:
            members |= {"fetch": In(1), "fetched_word": In(steps["word"])}
        super().__init__(members)

    def elaborate(self, platform: object) -> Module:
        m, shell, shape = Module(), self.design.shell, shape_of(self.design.centred_sum)
        cycles, step = shell.read_cycles, hop(m, "step", self.step)
        m.submodules.sums = sums = Ram(shape.width, shell.sum_rows, cycles, one_address=False)
        earlier = sums.word & delay(m, "add", step.add, cycles).as_signed()
        earlier = register(m, "earlier", earlier, shape=shape)
        subtract = delay(m, "subtract", step.subtract, cycles + 1)
        total = add(earlier, self.top.i.value ^ subtract.as_signed(), subtract)
        total = register(m, "total", total, shape=shape)
        write, word = (delay(m, x, getattr(step, x), cycles + 2) for x in ("write", "word"))
        m.d.comb += sums.read.eq(step.add), sums.address.eq(step.word)

        found: Value = earlier
        writes = {sums: write}
        if shell.has_main_memory:
            results = Ram(shape.width, shell.result_rows, cycles, one_address=False)
            m.submodules.results = results
            m.d.comb += results.read.eq(self.fetch), results.address.eq(self.fetched_word)
            finish = delay(m, "finish", step.finish, cycles + 2)
            found, writes = (
                results.word.as_signed(),
                {sums: write & ~finish, results: write & finish},
            )
        for ram, enable in writes.items():
            m.d.comb += ram.write.eq(enable), ram.write_address.eq(word), ram.data.eq(total)
        m.d.comb += self.top.o.sum.eq(found)
        return m


class Sums(wiring.Component):
    """A `step` with `write` stores the row whose column 0 is on `partial` `read_cycles` + 2 later.

    The same word must not come again within `read_cycles` + 3. Each row stays skewed as it is
    written, so reading a whole `row` at once de-skews it.

    With main memory, a step with `finish` writes to a second memory, of results. The store unit can
    `fetch` a row of that, with a latency of `read_cycles`, while the next sums are being made.
    Without, the sums stay where they are. A step with `add` but no `write` that is held for
    `read_cycles` + `cols` + 1 cycles then leaves its word on `row`.
    """

    step: Bundle
    partial: Signal
    fetch: Signal
    fetched_word: Signal
    row: Signal

    def __init__(self, design: Design[EngineShell]) -> None:
        self.design = design
        self._columns = columns = Grid("accumulators", lambda: _Column(design), 1, design.cols)
        super().__init__(
            {
                "step": Out(columns.step.i.signature),
                "partial": In(len(columns.top.i.value)),
                "fetch": In(1),
                "fetched_word": In(len(columns.step.i.word)),
                "row": Out(len(columns.top.o.sum)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.columns = columns = self._columns
        wiring.connect(m, wiring.flipped(self.step), columns.step.i)
        m.d.comb += columns.top.i.value.eq(self.partial), self.row.eq(columns.top.o.sum)
        if self.design.shell.has_main_memory:
            m.d.comb += columns.fetch.eq(self.fetch), columns.fetched_word.eq(self.fetched_word)
        return m
