"""The parameters of the array, and every width and latency that follows from them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any, Self

from .errors import InputError, require_range
from .integers import INT8, Coding, IntType

MAX_SIDE = 256
MAX_K = 2**32 - 1
# The cycles from a beat's handshake until its lane 0 is in cell (0, 0).
ENTRY_CYCLES = 3


class Dataflow(StrEnum):
    OUTPUT_STATIONARY = "os"
    WEIGHT_STATIONARY = "ws"


class MultiplierKind(StrEnum):
    PLAIN = "plain"
    LUT = "lut"
    DSP = "dsp"
    LOW_POWER = "low-power"
    CUSTOM = "custom"


@dataclass(frozen=True, kw_only=True)
class Custom:
    """A user's multiplier, with a latency of `cycles`. `digest` is a hash of its logic.

    `make()` creates the multiplier or, if this `is_cell`, `make(design)` creates the whole cell.
    """

    name: str
    digest: str
    cycles: int
    is_approximate: bool
    is_cell: bool = False
    make: Callable[..., Any] = field(compare=False, repr=False)


@dataclass(frozen=True, kw_only=True)
class ArrayParameters:
    """An array of `rows` × `cols` multipliers of `a` by `b`, for sums of up to `max_k` products.

    In a weight-stationary array, `cell_rows` rows can share one cell, and so one adder of partial
    sums. A `lut` multiplier then leaves `cell_dsps` of the cell's products to DSP blocks, whose
    latency is `dsp_cycles`.
    """

    rows: int = 16
    cols: int = 16
    dataflow: Dataflow = Dataflow.OUTPUT_STATIONARY
    a: IntType = INT8
    b: IntType = INT8
    max_k: int = 65_536
    multiplier: MultiplierKind = MultiplierKind.PLAIN
    cell_rows: int = 1
    cell_dsps: int = 0
    dsp_cycles: int = 1
    custom: Custom | None = None

    def __post_init__(self) -> None:
        require_range("the number of rows", self.rows, 1, MAX_SIDE)
        require_range("the number of columns", self.cols, 1, MAX_SIDE)
        require_range("the bits in A's type", self.a.bits, 2, 32)
        require_range("the bits in B's type", self.b.bits, 2, 32)
        require_range("max-k", self.max_k, 1, MAX_K)
        for name, choices in ("dataflow", Dataflow), ("multiplier", MultiplierKind):
            if (value := getattr(self, name)) not in list(choices):
                listed = " or ".join(choices).replace("custom", "FILE.py:Class or FILE.v:module")
                raise InputError(f"{name} must be {listed}, not {value!r}")
            object.__setattr__(self, name, choices(value))
        if (self.custom is None) == (self.multiplier is MultiplierKind.CUSTOM):
            raise InputError("a custom multiplier is given as FILE.py:Class or FILE.v:module")
        most_rows = self.rows if self.weight_stationary and not self.custom else 1
        require_range("cell_rows", self.cell_rows, 1, most_rows)
        require_range("cell_dsps", self.cell_dsps, 0, self.cell_rows - 1)
        require_range("dsp_cycles", self.dsp_cycles, 1, 4)
        if self.rows % self.cell_rows:
            raise InputError(f"cell_rows must divide {self.rows} rows, and is {self.cell_rows}")

    @property
    def cells(self) -> int:
        """The number of multipliers, however many of them share a cell."""
        return self.rows * self.cols

    @property
    def grid_rows(self) -> int:
        return self.rows // self.cell_rows

    @property
    def dsp_products(self) -> int:
        """How many of a cell's products, counted from its first row, are made in DSP blocks."""
        shares = {MultiplierKind.DSP: self.cell_rows, MultiplierKind.LUT: self.cell_dsps}
        return shares.get(self.multiplier, 0)

    @property
    def weight_stationary(self) -> bool:
        return self.dataflow is Dataflow.WEIGHT_STATIONARY

    @property
    def is_low_power(self) -> bool:
        return self.multiplier is MultiplierKind.LOW_POWER

    @property
    def is_approximate(self) -> bool:
        return self.custom is not None and self.custom.is_approximate

    def corners(self, products: int) -> list[int]:
        """The extreme sums of `products` products. They include the minimum and the maximum."""
        a, b = self.a, self.b
        ends = [x * y for x in (a.min, a.max) for y in (b.min, b.max)]
        if self.is_approximate:
            ends = [(kind := IntType.holding(*ends)).min, kind.max]
        return [end * products for end in ends]

    def sum_of(self, products: int) -> IntType:
        """The narrowest type that holds every sum of that many products."""
        return IntType.holding(*self.corners(products))

    @property
    def sum(self) -> IntType:
        """The type of an accumulator and of a result."""
        return self.sum_of(self.max_k)

    @property
    def partial_sum(self) -> IntType:
        """The type of the sums that move down a weight-stationary column."""
        return self.sum_of(min(self.rows, self.max_k))

    @property
    def b_digits(self) -> int:
        """The radix-4 digits into which the LUT multiplier splits B."""
        return (self.b.bits - self.b.signed) // 2 + 1

    @property
    def b_bias(self) -> int:
        """The offset that recodes B for LUTs: 2 in each digit but the top one."""
        if self.multiplier is not MultiplierKind.LUT:
            return 0
        return sum(2 * 4**digit for digit in range(self.b_digits - 1))

    @property
    def a_coding(self) -> Coding:
        """The number format in which A crosses the array."""
        return Coding(self.a, is_magnitude=self.is_low_power)

    @property
    def b_coding(self) -> Coding:
        return Coding(self.b, self.b_bias, self.is_low_power)

    @property
    def multiplier_cycles(self) -> int:
        if self.multiplier not in (MultiplierKind.LUT, MultiplierKind.DSP):
            return self.custom.cycles if self.custom else 0
        # Each level of the adder tree halves the terms, so one that is a cycle late counts twice.
        rows = (self.cell_rows - self.dsp_products) * self.b_digits
        return max(rows + (self.dsp_products << self.dsp_cycles) - 1, 1).bit_length()

    @property
    def result(self) -> IntType:
        """The type in which an engine stores raw sums, and reads biases."""
        return IntType(max(32, IntType(self.sum.bits + (not self.sum.signed)).container_bits))

    @property
    def centred_sum(self) -> IntType:
        """The type of an engine's accumulators. Zero points make sums up to four times as large."""
        return IntType(min(self.result.bits, self.sum.bits + 2 + self.is_approximate))

    @property
    def max_k_with_zero_points(self) -> int:
        """The largest K with zero points, which can make an operand as large as its type's span."""
        spans = (self.a.max - self.a.min) * (self.b.max - self.b.min)
        return min(self.max_k, self.result.max // (spans * (1 + self.is_approximate)))

    def require_k(self, k: int) -> None:
        """Refuse a job whose sums could overflow."""
        if k > self.max_k:
            raise InputError(
                f"this job sums K = {k:,} products, and the design is built for at most "
                f"{self.max_k:,}: it needs --max-k {k} ({self.sum_of(k).bits}-bit accumulators)"
            )

    def rounded_up(self) -> Self:
        """A copy with the largest `max_k` of the same widths, so that jobs share compiled code."""
        widths = self.sum, self.partial_sum
        low, high = self.max_k, MAX_K
        while low < high:
            middle = (low + high + 1) // 2
            same = (self.sum_of(middle), self.sum_of(min(self.rows, middle))) == widths
            low, high = (middle, high) if same else (low, middle - 1)
        return replace(self, max_k=low)
