"""Integer types, and the encodings in which operands cross the array."""

from dataclasses import dataclass
from typing import Any, Self

# A pipelined multiplexer uses this many bits of its index in each cycle.
SELECT_BITS = 2


def ceil_div(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)


def select_cycles(choices: int) -> int:
    return ceil_div((choices - 1).bit_length(), SELECT_BITS)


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
        """The bits that one value occupies on a bus or in memory: 1, 2, 4, 8… whole bytes."""
        return max(8, 1 << (self.bits - 1).bit_length())

    @property
    def container_bytes(self) -> int:
        return self.container_bits // 8

    def plus(self, bias: int) -> Self:
        """The narrowest type that holds any value of this one with `bias` added."""
        return self.holding(self.min + bias, self.max + bias)

    def wrap(self, bits: Any) -> Any:
        """Truncate `bits` to this type's width, and interpret the result as this type."""
        return (bits - self.min) % (1 << self.bits) + self.min

    def __str__(self) -> str:
        return f"{'' if self.signed else 'u'}int{self.bits}"


INT8 = IntType(8)


@dataclass(frozen=True)
class Coding:
    """How an operand of type `kind` is encoded: unchanged, biased, or as sign and magnitude.

    `bias` has a 2 in some radix-4 digits. Each of those digits of the encoded operand then ranges
    from −2 to 1, in two's complement. A signed operand's magnitude has the sign bit above it.
    """

    kind: IntType
    bias: int = 0
    is_magnitude: bool = False

    @property
    def has_sign_bit(self) -> bool:
        return self.is_magnitude and self.kind.signed

    @property
    def type(self) -> IntType:
        if self.has_sign_bit:
            return IntType(self.kind.bits + 1, signed=False)
        return self.kind.plus(self.bias)

    def decoded(self, bits: Any) -> Any:
        if self.has_sign_bit:
            negative, magnitude = divmod(bits, 1 << self.kind.bits)
            return magnitude * (1 - 2 * negative)
        return self.type.wrap(bits ^ self.bias) - self.bias
