"""What a machine is built from, and every width and latency that follows from it."""

from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any, Self

from .errors import InputError, require_range

MAX_SIDE = 256
MAX_K = 2**32


@dataclass(frozen=True)
class IntType:
    """A two's complement or unsigned integer of any width."""

    bits: int
    signed: bool = True

    @classmethod
    def holding(cls, *values: int) -> Self:
        """The narrowest type that holds all the values."""
        signed = min(values) < 0
        magnitude = max((~value if value < 0 else value).bit_length() for value in values)
        return cls(max(magnitude + signed, 1), signed)

    @property
    def min(self) -> int:
        return -(1 << self.bits - 1) if self.signed else 0

    @property
    def max(self) -> int:
        return (1 << self.bits - self.signed) - 1

    @property
    def container_bits(self) -> int:
        """The room that one value takes on a bus or in memory: 1, 2, 4, 8… bytes."""
        return max(8, 1 << (self.bits - 1).bit_length())

    def plus(self, bias: int) -> Self:
        """The narrowest type that holds any value of this one with `bias` added."""
        return self.holding(self.min + bias, self.max + bias)

    def wrap(self, bits: Any) -> Any:
        """The value of this type whose bits are the low ones of `bits`."""
        return (bits - self.min) % (1 << self.bits) + self.min

    def __str__(self) -> str:
        return f"{'' if self.signed else 'u'}int{self.bits}"


INT8 = IntType(8)


class Dataflow(StrEnum):
    OUTPUT_STATIONARY = "os"
    WEIGHT_STATIONARY = "ws"


class MultiplierKind(StrEnum):
    PLAIN = "plain"
    LUT = "lut"


@dataclass(frozen=True, kw_only=True)
class Design:
    """An array of `rows` × `cols` cells that multiplies `a` by `b` and sums `max_k` products.

    `accumulator_rows` is how many rows of A a weight-stationary core streams past one tile of B.
    It is raised to `rows`. Left at 0 it is 256, or twice `rows` if that is more, so that any
    M ≥ `rows` splits into blocks of at least `rows`.
    """

    rows: int = 16
    cols: int = 16
    dataflow: Dataflow = Dataflow.OUTPUT_STATIONARY
    a: IntType = INT8
    b: IntType = INT8
    max_k: int = 65_536
    multiplier: MultiplierKind = MultiplierKind.PLAIN
    accumulator_rows: int = 0

    def __post_init__(self) -> None:
        require_range("the number of rows", self.rows, 1, MAX_SIDE)
        require_range("the number of columns", self.cols, 1, MAX_SIDE)
        require_range("the bits in A's type", self.a.bits, 2, 32)
        require_range("the bits in B's type", self.b.bits, 2, 32)
        require_range("max-k", self.max_k, 1, MAX_K)
        require_range("accumulator_rows", self.accumulator_rows, 0, 4096)
        for field, choices in ("dataflow", Dataflow), ("multiplier", MultiplierKind):
            if (value := getattr(self, field)) not in list(choices):
                raise InputError(f"{field} must be {' or '.join(choices)}, not {value!r}")
            object.__setattr__(self, field, choices(value))

    @property
    def cells(self) -> int:
        return self.rows * self.cols

    @property
    def weight_stationary(self) -> bool:
        return self.dataflow is Dataflow.WEIGHT_STATIONARY

    @property
    def block_rows(self) -> int:
        """The most rows of C that are summed at a time."""
        if not self.weight_stationary:
            return self.rows
        return max(self.accumulator_rows or max(256, 2 * self.rows), self.rows)

    def row_blocks(self, m: int) -> list[int]:
        """Where a weight-stationary job's `m` rows are cut: evenly, so no block is left short."""
        blocks = -(-m // self.block_rows)
        return [block * m // blocks for block in range(blocks + 1)]

    def sum_of(self, products: int) -> IntType:
        """The narrowest type that holds every sum of that many products."""
        a, b = self.a, self.b
        return IntType.holding(*(x * y * products for x in (a.min, a.max) for y in (b.min, b.max)))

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
        """What the feeder adds to B for the LUT multiplier: 2 in each digit but the top one."""
        if self.multiplier is MultiplierKind.PLAIN:
            return 0
        return sum(2 * 4**digit for digit in range(self.b_digits - 1))

    @property
    def biased_b(self) -> IntType:
        """The type in which B crosses the array."""
        return self.b.plus(self.b_bias)

    @property
    def multiplier_cycles(self) -> int:
        if self.multiplier is MultiplierKind.PLAIN:
            return 0
        return 1 + (self.b_digits - 1).bit_length()

    def __str__(self) -> str:
        dataflow = self.dataflow.name.lower().replace("_", "-")
        return (
            f"{self.rows}×{self.cols} {dataflow}, {self.a} × {self.b} → {self.sum}, "
            f"{self.multiplier} multiplier"
        )

    def to_dict(self) -> dict[str, object]:
        return {
            "rows": self.rows,
            "cols": self.cols,
            "dataflow": self.dataflow,
            "dtype": f"{self.a},{self.b}",
            "sum_dtype": str(self.sum),
            "max_k": self.max_k,
            "multiplier": self.multiplier,
            "block_rows": self.block_rows,
            "scratchpad": 0,
        }

    def require_k(self, k: int) -> None:
        """Refuse a job whose sums could overflow."""
        if k > self.max_k:
            raise InputError(
                f"this job sums K = {k:,} products, and the design is built for at most "
                f"{self.max_k:,}: it needs --max-k {k} ({self.sum_of(k).bits}-bit accumulators)"
            )

    def canonical(self) -> Self:
        """The one design that stands for all those with this gateware: `max_k` only sets widths."""
        widths = self.sum, self.partial_sum
        low, high = 1, self.max_k
        while low < high:
            middle = (low + high) // 2
            trial = replace(self, max_k=middle)
            same = (trial.sum, trial.partial_sum) == widths
            low, high = (low, middle) if same else (middle + 1, high)
        return replace(self, max_k=low)
