"""A test that runs on the chip: full-rate pseudo-random work, checked against numpy's answer."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import Out

from ..hdl.core import Core
from ..hdl.design import Design, IntType
from ..hdl.pipeline import named, register

_SUMS_PER_ROUND = 4


def _scramble(state: Any, bits: int) -> Any:
    """An invertible step that costs one XOR a bit, on a Python integer or on a signal."""
    mask = (1 << bits) - 1
    mixed = (state ^ state << 3) & mask
    return (mixed << 1 | mixed >> bits - 1) & mask


@dataclass(frozen=True)
class _Pattern:
    """Vectors of `lanes` numbers, which repeat after the product of `periods` beats."""

    kind: IntType
    lanes: int
    periods: tuple[int, ...]
    seed: int

    @property
    def bits(self) -> int:
        return max(self.lanes * self.kind.bits, 31)

    @cached_property
    def start(self) -> int:
        noise = np.random.default_rng(self.seed).bytes(self.bits)
        return int.from_bytes(noise) % (1 << self.bits)

    def values(self) -> np.ndarray:
        """One round, with an axis for each period, slowest first, and then one for the lanes."""
        state, numbers, size = self.start, [], 1 << self.kind.bits
        for _ in range(np.prod(self.periods)):
            fields = (state >> lane * self.kind.bits for lane in range(self.lanes))
            numbers += [(field - self.kind.min) % size + self.kind.min for field in fields]
            state = _scramble(state, self.bits)
        return np.array(numbers, dtype=object).reshape(*self.periods[::-1], self.lanes)

    def drive(self, m: Module, name: str, sink: Any) -> list[Signal]:
        """Offer the pattern for ever. Returns, for each period, whether it is on its last count."""
        ends = _count(m, name, self.periods, sink.ready)
        state = Signal(self.bits, name=f"{name}_state", init=self.start)
        with m.If(sink.ready):
            m.d.sync += state.eq(Mux(Cat(ends).all(), self.start, _scramble(state, self.bits)))
        m.d.comb += sink.valid.eq(1), sink.payload["values"].eq(state), sink.payload.keep.eq(-1)
        return ends


def _count(m: Module, name: str, periods: tuple[int, ...], step: Signal) -> list[Signal]:
    """Nested counters, fastest first. Returns whether each is on its last count."""
    ends: list[Signal] = []
    for index, period in enumerate(periods):
        count = Signal(range(period), name=f"{name}_count{index}")
        end = Signal(name=f"{name}_end{index}", init=period == 1)
        with m.If(Cat(step, *ends).all()):
            m.d.sync += count.eq(Mux(end, 0, count + 1))
            m.d.sync += end.eq(1 if period == 1 else count == period - 2)
        ends.append(end)
    return ends


class SelfTest(wiring.Component):
    """Feeds a core the same round of tiles for ever, with every cell busy on every cycle.

    Every bit of every result goes into a signature, which must equal numpy's at the end of each
    round. `passed` rises after the first good round. One bad round clears it and sets `failed`,
    until reset. If neither rises, no results are coming.
    """

    passed: Signal
    failed: Signal

    def __init__(self, design: Design) -> None:
        self.design = design
        rows = design.rows
        if design.weight_stationary:
            if design.max_k < rows:
                design.require_k(rows)
            tiles = min(design.max_k // rows, 3)
            self._result_rows = min(design.block_rows, 2 * rows)
            a_periods = self._result_rows, tiles, _SUMS_PER_ROUND
            b_periods = (rows * tiles * _SUMS_PER_ROUND,)
        else:
            design.require_k(2 * rows)
            self._result_rows = rows
            a_periods, b_periods = (2 * rows, 1, _SUMS_PER_ROUND), (2 * rows * _SUMS_PER_ROUND,)
        self._a = _Pattern(design.a, rows, a_periods, seed=1)
        self._b = _Pattern(design.b, design.cols, b_periods, seed=2)
        self._signature_bits = max(design.cols * design.sum.bits, 31)
        super().__init__({"passed": Out(1), "failed": Out(1)})

    def _expected_signature(self) -> int:
        design, a = self.design, self._a.values()
        b = self._b.values().reshape(*a.shape[:2], -1, design.cols)
        tiles = a @ b[:, :, ::-1] if design.weight_stationary else a.swapaxes(2, 3) @ b
        signature, bits = 0, design.sum.bits
        for row in tiles.sum(axis=1).reshape(-1, design.cols):
            word = sum(value % (1 << bits) << lane * bits for lane, value in enumerate(row))
            signature = _scramble(signature, self._signature_bits) ^ word
        return int(signature)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.core = core = Core(self.design)
        last, final, _ = self._a.drive(m, "a", core.a)
        self._b.drive(m, "b", core.b)
        m.d.comb += core.a.payload.last.eq(last), core.c.ready.eq(1)
        if self.design.weight_stationary:
            m.d.comb += core.a.payload.final.eq(final)

        bits, valid = self._signature_bits, core.c.valid
        (ending,) = _count(m, "c", (self._result_rows * _SUMS_PER_ROUND,), valid)
        signature = Signal(bits, reset_less=True)
        fresh = Signal(init=1)
        with m.If(valid):
            earlier = named(m, "earlier", _scramble(signature, bits) & ~fresh.as_signed())
            m.d.sync += signature.eq(earlier ^ core.c.payload["values"].as_value())
            m.d.sync += fresh.eq(ending)

        # The comparison is a tree with a register at each level, to keep up with the array.
        wrong = signature ^ self._expected_signature()
        complete = register(m, "complete", valid & ending, reset=True)
        while len(wrong) > 1:
            groups = Cat(wrong[low : low + 8].any() for low in range(0, len(wrong), 8))
            wrong = register(m, "wrong", groups)
            complete = register(m, "complete", complete, reset=True)
        with m.If(complete):
            m.d.sync += self.failed.eq(self.failed | wrong), self.passed.eq(~self.failed & ~wrong)
        return m
