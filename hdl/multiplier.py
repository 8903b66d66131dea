"""A cell's multiplier: the sum of its products, from `*`, LUTs, DSP blocks or a user's logic."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from .array_parameters import MultiplierKind
from .design import Design
from .integers import Coding, IntType
from .pipeline import add, append_below, named, register, shape_of

_NO_CARRY = Const(0, 0)


def recoded(b: Any, bias: Any) -> Any:
    """Recode B's radix-4 digits to −2…1: add 2 to each, and flip its top bit to make it signed."""
    return b + bias ^ bias


def encoded(coding: Coding, value: Value) -> Value:
    if coding.has_sign_bit:
        return Cat(Mux(value[-1], -value, value)[: len(value)], value[-1])
    biased: Value = recoded(value, coding.bias) if coding.bias else value
    return biased


@dataclass(frozen=True)
class _Term:
    """An adder tree's term: (`value` + `carry`) × 2**`shift`, with `low` ≤ `value` ≤ `high`."""

    value: Value
    carry: Value
    shift: int
    low: int
    high: int


class Multiplier(wiring.Component):
    """`product` + `carry` is the sum of a cell's products, `design.multiplier_cycles` later.

    It accepts new operands on `a` and `b` every cycle. The matching products of the DSP blocks must
    be on `from_dsps` after `design.dsp_cycles`. `carry` is left to the carry input of the cell's
    adder, where it costs nothing.

    `plain` is a combinational `*`, which the synthesis tool implements. `lut` and `dsp` feed one
    adder tree, with a register after each level. For LUTs, `b` arrives `recoded`, so that each pair
    of its bits is a digit from −2 to 1. Each bit of a partial product is then one LUT4, of two bits
    of A and two of B. Only the top digit can also be 2. A negative digit inverts A, and the +1 that
    completes the negation is the carry into a later adder.
    """

    a: list[Signal]
    b: list[Signal]
    from_dsps: list[Signal]
    product: Signal
    carry: Signal

    def __init__(self, design: Design) -> None:
        self.design, corners = design, design.corners(design.cell_rows)
        carry_bits = int(design.multiplier is MultiplierKind.LUT)
        total = IntType.holding(min(corners) - carry_bits, max(corners))
        pairs = design.cell_rows - design.dsp_products
        super().__init__(
            {
                "a": In(shape_of(design.a)).array(pairs),
                "b": In(shape_of(design.b_coding.type)).array(pairs),
                "from_dsps": In(shape_of(design.sum_of(1))).array(design.dsp_products),
                "product": Out(shape_of(total)),
                "carry": Out(carry_bits),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, design = Module(), self.design
        if design.custom and not design.custom.is_cell:
            m.submodules.custom = custom = design.custom.make()
            m.d.comb += custom.a.eq(self.a[0]), custom.b.eq(self.b[0])
            bits, is_signed = custom.product, self.product.shape().signed
            m.d.comb += self.product.eq(bits.as_signed() if is_signed else bits.as_unsigned())
            return m
        if design.multiplier in (MultiplierKind.PLAIN, MultiplierKind.CUSTOM):
            first, *others = (a * b for a, b in zip(self.a, self.b, strict=True))
            m.d.comb += self.product.eq(sum(others, first))
            return m

        terms = list(self._partial_products(m))
        for cycle in range(1, design.multiplier_cycles + 1):
            terms = [
                self._register(m, f"sum{cycle}_{index // 2}", _sum(*terms[index : index + 2]))
                for index in range(0, len(terms), 2)
            ]
            if cycle == design.dsp_cycles:
                low, high = min(design.corners(1)), max(design.corners(1))
                terms += (_Term(value, _NO_CARRY, 0, low, high) for value in self.from_dsps)
            terms.sort(key=lambda term: (term.shift, len(term.value)))
        (total,) = terms
        m.d.comb += self.product.eq(total.value), self.carry.eq(total.carry)
        return m

    def _partial_products(self, m: Module) -> Iterator[_Term]:
        digits = self.design.b_digits
        places = product(range(digits), range(len(self.a)))
        # Adding terms of equal shift makes the narrowest adders. But an ECP5 adder can invert only
        # one operand for free, and each top digit needs that, so it is paired with the digit below.
        for digit, row in sorted(places, key=lambda place: (min(place[0], digits - 2), place[1])):
            name = f"row{row}_digit{digit}"
            yield self._partial_product(m, name, self.a[row], self.b[row], digit)

    def _partial_product(self, m: Module, name: str, a: Value, b: Value, digit: int) -> _Term:
        design, shift = self.design, 2 * digit
        if digit < design.b_digits - 1:
            low, high = -2, 1
            code = b[shift : shift + 2]
            once, twice, negative = code[0], ~code[0] & code[1], code[1]
        else:
            low, high = (bound + design.b_bias >> shift for bound in (design.b.min, design.b.max))
            top = Cat(b[shift:], b[-1].replicate(2) if low < 0 else Const(0, 2))
            once, twice, negative = top[0], ~top[0] & top[1], top[2]

        def where(flag: Value) -> Value:
            # Yosys would turn a Mux into a synchronous reset, and one per row ruins placement.
            return flag.as_signed()

        multiple = where(once) & a | where(twice) & a.shift_left(1)
        if high - low > 3:
            # Five inputs do not fit one LUT4, so make synthesis split the logic at this wire.
            multiple = named(m, f"{name}_multiple", multiple, keep=1)
        row = named(m, f"{name}_next", multiple ^ where(negative))
        ends = [x * y - (y < 0) for x in (design.a.min, design.a.max) for y in (low, high)]
        return _Term(row, negative, shift, min(*ends, -1), max(ends))

    def _register(self, m: Module, name: str, term: _Term) -> _Term:
        # Truncate to the product's width, because higher bits cannot affect the product.
        kind = IntType.holding(term.low, term.high)
        kind = replace(kind, bits=min(kind.bits, len(self.product)))
        value = register(m, name, term.value, shape=shape_of(kind))
        carry = register(m, f"{name}_carry", term.carry) if len(term.carry) else _NO_CARRY
        return replace(term, value=value, carry=carry)


def _sum(first: _Term, second: _Term | None = None) -> _Term:
    if second is None:
        return first
    if second.shift < first.shift:
        first, second = second, first
    gap, used, kept = second.shift - first.shift, second.carry, first.carry
    if gap == 0 and len(used) == 0:
        used, kept = kept, used
    # The bits of `first` below `second` need no adder, which frees the carry input for `second`.
    below = Cat(first.value.shift_right(bit)[0] for bit in range(gap))
    above = add(first.value.shift_right(gap), second.value, used)
    low, high = first.low + (second.low << gap), first.high + (second.high + len(used) << gap)
    return _Term(append_below(below, above), kept, first.shift, low, high)
