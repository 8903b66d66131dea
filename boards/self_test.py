"""A test that runs on the chip: full-rate pseudo-random work, checked against numpy's answer."""

import math
import operator
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np
from amaranth import (
    Cat,
    ClockDomain,
    ClockSignal,
    Const,
    DomainRenamer,
    Module,
    Mux,
    ResetSignal,
    Signal,
    Value,
)
from amaranth.lib import wiring
from amaranth.lib.wiring import Out

from ..hdl.core import Core
from ..hdl.design import Design, IntType
from ..hdl.pipeline import register

_SUMS_PER_ROUND = 4


def _scramble(state: Any, bits: int) -> Any:
    """An invertible step that costs one XOR a bit, on a Python integer or on a signal."""
    mask = (1 << bits) - 1
    mixed = (state ^ state << 3) & mask
    return (mixed << 1 | mixed >> bits - 1) & mask


def _fold(value: Any, bits: int) -> Any:
    """The XOR of the four quarters of a number's bits, which any one wrong bit changes."""
    quarter = -(-bits // 4)
    parts = ((value & (1 << bits) - 1) >> n * quarter & (1 << quarter) - 1 for n in range(4))
    return reduce(operator.xor, parts)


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
        state, numbers = self.start, []
        for _ in range(math.prod(self.periods)):
            numbers += [self.kind.wrap(state >> n * self.kind.bits) for n in range(self.lanes)]
            state = _scramble(state, self.bits)
        return np.array(numbers, dtype=object).reshape(*self.periods[::-1], self.lanes)

    def drive(self, m: Module, name: str, sink: Any) -> None:
        """Offer a new beat on every cycle, from the second after reset.

        It ignores `ready`, so a core that stalls loses a beat and fails the test.
        """
        restart = Signal(name=f"{name}_restart", init=1)
        m.d.sync += restart.eq(_count(m, f"{name}_round", math.prod(self.periods), Const(1)))
        state = Signal(self.bits, name=f"{name}_state", reset_less=True)
        m.d.sync += state.eq(Mux(restart, self.start, _scramble(state, self.bits)))
        m.d.comb += sink.valid.eq(1), sink.payload["values"].eq(state), sink.payload.keep.eq(-1)


def _count(m: Module, name: str, period: int, step: Value) -> Value:
    """Counts steps, round and round. Returns whether it is on its last count."""
    # Downwards to −1, so that the answer is the sign bit.
    left = Signal(range(-1, period), name=f"{name}_left", init=period - 2)
    with m.If(step):
        m.d.sync += left.eq(left + (~left[-1].as_signed() | period - 1))
    return left[-1]


def tile_beats(design: Design) -> int:
    """The shortest tile that leaves no bubble. The design must be able to sum that many."""
    return design.rows if design.weight_stationary else 2 * design.rows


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
        beats = tile_beats(design)
        tiles = min(design.max_k // beats, 3) if design.weight_stationary else 1
        periods = beats, tiles, _SUMS_PER_ROUND
        self._a = _Pattern(design.a, design.rows, periods, seed=1)
        self._b = _Pattern(design.b, design.cols, (math.prod(periods),), seed=2)
        self._folded_bits = -(-design.sum.bits // 4)
        self._signature_bits = max(design.cols * self._folded_bits, 31)
        super().__init__({"passed": Out(1), "failed": Out(1)})

    def _expected_signature(self) -> int:
        design, a = self.design, self._a.values()
        b = self._b.values().reshape(*a.shape[:2], -1, design.cols)
        if design.weight_stationary:
            # A's first tile goes by while the first weights load.
            tiles = np.roll(a, -a[0, 0].size) @ b[:, :, ::-1]
        else:
            tiles = a.swapaxes(2, 3) @ b
        signature = 0
        for row in tiles.sum(axis=1).reshape(-1, design.cols):
            word = sum(
                _fold(x, design.sum.bits) << n * self._folded_bits for n, x in enumerate(row)
            )
            signature = _scramble(signature, self._signature_bits) ^ word
        return int(signature)

    def elaborate(self, platform: Any) -> Module:
        m, core = Module(), Core(self.design)
        self._a.drive(m, "a", core.a)
        self._b.drive(m, "b", core.b)
        # The patterns are too wide for a reset of their own, and take a cycle to start. Holding
        # `valid` low for it would cost an enable as wide, so the rest stays in reset instead.
        m.domains.late = ClockDomain(local=True)
        waiting = Signal(init=1, reset_less=True)
        m.d.sync += waiting.eq(ResetSignal())
        m.d.comb += ClockSignal("late").eq(ClockSignal()), ResetSignal("late").eq(waiting)
        m.submodules.check = DomainRenamer("late")(self._check(core))
        return m

    def _check(self, core: Core) -> Module:
        m = Module()
        m.submodules.core = core
        beats, tiles, _ = self._a.periods
        last = _count(m, "beat", beats, core.a.ready)
        m.d.comb += core.a.payload.last.eq(last), core.c.ready.eq(1)
        if self.design.weight_stationary:
            m.d.comb += core.a.payload.final.eq(_count(m, "tile", tiles, core.a.ready & last))

        # Folded beside each column, so that the signature is small and its enable a short net.
        folds = (_fold(x, self.design.sum.bits) for x in core.c.payload["values"])
        word = register(m, "folded", Cat(fold[: self._folded_bits] for fold in folds))
        bits, valid = self._signature_bits, register(m, "folded_valid", core.c.valid, reset=True)
        ending = _count(m, "c", self.design.rows * _SUMS_PER_ROUND, valid)
        # A good round cancels its own signature, which also clears it for the next.
        signature = Signal(bits)
        expected = ending.as_signed() & self._expected_signature()
        with m.If(valid):
            m.d.sync += signature.eq(_scramble(signature, bits) ^ word ^ expected)

        # The test for zero is a tree with a register at each level, to keep up with the array.
        wrong: Value = signature
        complete = register(m, "complete", valid & ending, reset=True)
        while len(wrong) > 1:
            groups = Cat(wrong[low : low + 8].any() for low in range(0, len(wrong), 8))
            wrong = register(m, "wrong", groups)
            complete = register(m, "complete", complete, reset=True)
        with m.If(complete):
            m.d.sync += self.failed.eq(self.failed | wrong), self.passed.eq(~self.failed & ~wrong)
        return m
