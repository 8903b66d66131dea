"""Scales a sum to int8, a bit at a time: a cable leaves ample time, and a chip has no room."""

from amaranth import Cat, Module, Mux, Signal, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ..integers import INT8
from ..pipeline import delay, register
from .link_addresses import FACTOR_BITS

# Of the quotient. One that needs more saturates, whatever `c_zero` is.
_KEPT_BITS = 10
# From `index` to that byte of the sum.
_BYTE_CYCLES = 2


def requantizer_cycles(sum_bits: int) -> int:
    """From `start` to `done`."""
    return sum_bits + FACTOR_BITS + _KEPT_BITS + 13


class SerialRequantizer(wiring.Component):
    """`result` is the sum × `factor` ÷ 2 to the `shift`, ties to even, + `c_zero`, saturated.

    From `start` it asks for each byte of the sum by `index`. Other inputs must hold until `done`.
    """

    start: Signal
    index: Signal
    byte: Signal
    factor: Signal
    shift: Signal
    c_zero: Signal
    relu: Signal
    done: Signal
    result: Signal

    def __init__(self, sum_bits: int) -> None:
        self._sum_bits = sum_bits
        super().__init__(
            {
                "start": In(1),
                "index": Out(range(sum_bits // 8)),
                "byte": In(8),
                "factor": In(signed(FACTOR_BITS)),
                "shift": In(range(sum_bits + FACTOR_BITS + 1)),
                "c_zero": In(signed(8)),
                "relu": In(1),
                "done": Out(1),
                "result": Out(8),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, last = Module(), requantizer_cycles(self._sum_bits) - 3
        running, step = Signal(), Signal(range(last + 2), reset_less=True)
        finished = register(m, "finished", step == last)
        m.d.sync += [
            running.eq(self.start | running & ~finished),
            step.eq(Mux(running, step + 1, 0)),
            self.done.eq(running & finished),
        ]

        # The sum's bits, lowest first, and then its sign for ever. Bit n is there on step n + 3.
        m.d.comb += self.index.eq(step[3:])
        place = delay(m, "place", step[:3], _BYTE_CYCLES)
        in_sum = delay(m, "in_sum", running & (step < self._sum_bits), _BYTE_CYCLES)
        bit = register(m, "bit", self.byte.bit_select(place, 1), enable=in_sum)
        addend = register(m, "addend", self.factor & bit.as_signed())
        # Bit n of the product is the lowest of `high` on step n + 5.
        high = Signal(signed(FACTOR_BITS + 1), reset_less=True)
        adding = delay(m, "adding", running, 4)
        m.d.sync += high.eq(Mux(adding, (high >> 1) + addend, 0))

        # The bits pass through `kept` until it holds the quotient, above the bit for a half.
        kept, any_below, overflow = Signal(_KEPT_BITS + 1), Signal(), Signal()
        passing, negative = Signal(), register(m, "negative", high[0])
        with m.If(~running):
            m.d.sync += kept.eq(0), any_below.eq(0), overflow.eq(0), passing.eq(1)
        with m.Elif(passing):
            m.d.sync += kept.eq(Cat(kept[1:], high[0])), any_below.eq(any_below | kept[0])
            with m.If(delay(m, "reached", running & (step == self.shift), _KEPT_BITS + 4)):
                m.d.sync += passing.eq(0)
        with m.Else():
            m.d.sync += overflow.eq(overflow | (high[0] != kept[-1]))

        up = register(m, "up", kept[0] & (any_below | kept[1]))
        floored = register(m, "floored", negative & self.relu)
        rounded = register(m, "rounded", Mux(floored, 0, kept[1:].as_signed() + up))
        moved = register(m, "moved", rounded + self.c_zero)
        too_large = overflow & ~floored
        outside = register(m, "outside", too_large | moved[7:].any() & ~moved[7:].all())
        limit = Mux(negative, INT8.min, INT8.max)
        m.d.comb += self.result.eq(Mux(outside, limit, moved))
        return m
