"""The multipliers that a cell can be built with."""

from dataclasses import dataclass
from typing import Any

from amaranth import Cat, Const, Module, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from .design import Design, IntType, MultiplierKind
from .pipeline import add, named, register, shape_of


class Multiplier(wiring.Component):
    """`product` + `carry` is `a` × (`b` − `design.b_bias`), `design.multiplier_cycles` later.

    It takes a new pair on every cycle. `carry` is left for the cell's adder, where it is free.
    """

    a: Signal
    b: Signal
    product: Signal
    carry: Signal

    def __init__(self, design: Design, product: IntType, carry_bits: int) -> None:
        self.design = design
        super().__init__(
            {
                "a": In(shape_of(design.a)),
                "b": In(shape_of(design.biased_b)),
                "product": Out(shape_of(product)),
                "carry": Out(carry_bits),
            }
        )


class PlainMultiplier(Multiplier):
    """A combinational `*`, for tools that know best how to build one."""

    def __init__(self, design: Design) -> None:
        super().__init__(design, design.sum_of(1), carry_bits=0)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.d.comb += self.product.eq(self.a * self.b)
        return m


@dataclass(frozen=True)
class _Term:
    """`value` + `carry` is A times a number in `factors`, made of `digits` radix-4 digits."""

    value: Value
    carry: Value
    factors: range
    digits: int


class LutMultiplier(Multiplier):
    """Radix-4 partial products and an adder tree, with a register after each level.

    The bias makes each pair of B's bits a digit from −2 to 1, so that a bit of a partial product
    is one LUT4: two bits of A and two of B. Only the top digit can also be 2. A negative digit
    inverts A, and its missing +1 is the carry into a later adder.
    """

    def __init__(self, design: Design) -> None:
        product = _short_product(design.a, range(design.b.min, design.b.max + 1))
        super().__init__(design, product, carry_bits=1)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        terms = [self._partial_product(m, digit) for digit in range(self.design.b_digits)]
        for level in range(1, self.design.multiplier_cycles):
            terms = [
                self._add(m, f"sum{level}_{index // 2}", *terms[index : index + 2])
                for index in range(0, len(terms), 2)
            ]
        m.d.comb += self.product.eq(terms[0].value), self.carry.eq(terms[0].carry)
        return m

    def _partial_product(self, m: Module, digit: int) -> _Term:
        design, shift = self.design, 2 * digit
        if digit < design.b_digits - 1:
            factors = range(-2, 2)
            code = self.b[shift : shift + 2]
            once, twice, negative = code[0], ~code[0] & ~code[1], ~code[1]
        else:
            low, high = (bound + design.b_bias >> shift for bound in (design.b.min, design.b.max))
            factors = range(low, high + 1)
            top = Cat(self.b[shift:], self.b[-1].replicate(2) if low < 0 else Const(0, 2))
            once, twice, negative = top[0], ~top[0] & top[1], top[2]

        def where(flag: Value) -> Value:
            # Not a Mux, which Yosys makes a synchronous reset: one for each row ruins placement.
            return flag.as_signed()

        multiple = where(once) & self.a | where(twice) & self.a.shift_left(1)
        row = named(m, f"row{digit}_next", multiple ^ where(negative))
        return self._register(m, f"row{digit}", _Term(row, negative, factors, 1))

    def _add(self, m: Module, name: str, low: _Term, high: _Term | None = None) -> _Term:
        if high is None:
            return self._register(m, name, low)
        shift = 2 * low.digits
        # The bits of `low` below `high` need no adder, which frees the carry input for `high`.
        below = Cat(low.value.shift_right(bit)[0] for bit in range(shift))
        total = Cat(below, add(low.value.shift_right(shift), high.value, high.carry)).as_signed()
        first, last = (low.factors[end] + (high.factors[end] << shift) for end in (0, -1))
        digits = low.digits + high.digits
        return self._register(m, name, _Term(total, low.carry, range(first, last + 1), digits))

    def _register(self, m: Module, name: str, term: _Term) -> _Term:
        # Wider than the product is never needed: the dropped bits could not reach it.
        needed = _short_product(self.design.a, term.factors).bits
        bits = min(needed, len(term.value), len(self.product))
        value = register(m, name, term.value, shape=shape_of(IntType(bits)))
        return _Term(value, register(m, f"{name}_carry", term.carry), term.factors, term.digits)


def _short_product(a: IntType, factors: range) -> IntType:
    """The type of A times any of `factors`, short by a carry or not."""
    corners = [x * y for x in (a.min, a.max) for y in (factors[0], factors[-1])]
    return IntType.holding(min(corners) - 1, max(corners))


def make_multiplier(design: Design) -> Multiplier:
    lut = design.multiplier is MultiplierKind.LUT
    return LutMultiplier(design) if lut else PlainMultiplier(design)
