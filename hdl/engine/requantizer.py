"""The pipelined requantiser: a sum times a float32, exactly, rounded and saturated to int8."""

from collections.abc import Iterator

from amaranth import Cat, Const, Module, Mux, Signal, Value, signed
from amaranth.hdl import ValueLike
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ..design import Design
from ..direction import Direction
from ..hop import Fields, Hop, HopEnds
from ..integers import INT8, ceil_div
from ..pipeline import register
from ..primitives import LIMB_BITS, LimbProduct
from ..shells import EngineShell
from .latencies import LIMB_PRODUCT_CYCLES, requantize_cycles, shift_bits

# A float32 is its 24-bit significand over 2 to the power of this, less its exponent field.
_FLOAT_SHIFT = 150
# A quotient that needs more bits than this saturates, whatever `c_zero` is.
_KEPT_BITS = 10


def _limbs(value: Value) -> Iterator[tuple[int, Value]]:
    """The shift and value of each part of a signed number. Only the highest has a sign."""
    for low in range(0, len(value) - 1, LIMB_BITS - 1):
        is_highest = low + LIMB_BITS >= len(value)
        yield low, value[low:].as_signed() if is_highest else value[low:][: LIMB_BITS - 1]


def _any_by_byte(bits: Value) -> Value:
    """The first half of a wide OR, which would not fit in one cycle."""
    return Cat(bits[low : low + 8].any() for low in range(0, len(bits), 8))


class Requantizer(wiring.Component):
    """`result` is `biased` × `scale`, with ties to even, after any ReLU, + `c_zero`, saturated.

    Stage n loads while bit n of `enable` is high. `scale` comes for stage 0, `biased` for stage 1,
    and `result` is the last stage. `relu` and `c_zero` must hold while a value is inside.
    """

    enable: Signal
    lane: HopEnds
    relu: Signal
    c_zero: Signal

    def __init__(self, design: Design[EngineShell]) -> None:
        self.design = design
        given: Fields = {"scale": 32, "biased": signed(design.result.bits + 1)}
        super().__init__(
            {
                "enable": In(requantize_cycles(design)),
                "lane": Out(Hop(Direction.SOUTH, given, {"result": 8})),
                "relu": In(1),
                "c_zero": In(signed(8)),
            }
        )

    def _stage(self, m: Module, stage: int, **values: ValueLike) -> list[Value]:
        enable = self.enable[stage]
        return [register(m, f"{name}{stage}", x, enable=enable) for name, x in values.items()]

    def elaborate(self, platform: object) -> Module:
        m, scale, bits = Module(), self.lane.i.scale, shift_bits(self.design)
        exponent = scale[23:31]
        significand, negative, wanted = self._stage(
            m,
            0,
            significand=Cat(scale[:23], exponent != 0),
            negative=scale[31],
            wanted=_FLOAT_SHIFT - 1 - (exponent | (exponent == 0)),
        )
        # The shift keeps a bit for a half. Below 0, every result but zero saturates, and it still
        # does with a shift of 0. Above the shifter's range every result is zero, as at its top.
        biased, factor, shift = self._stage(
            m,
            1,
            biased=self.lane.i.biased,
            factor=Mux(negative, -significand, significand),
            shift=Mux(wanted[-1], 0, Mux(wanted[bits:].any(), -1, wanted))[:bits],
        )
        value, stage = self._multiply(m, biased, factor), 4 + LIMB_PRODUCT_CYCLES
        for waiting in range(2, stage):
            (shift,) = self._stage(m, waiting, shift=shift)

        # Each step of the shift drops the bits that can no longer reach the quotient.
        inexact: Value = Const(0)
        negative, large = value[-1], inexact
        for bit in reversed(range(bits)):
            width, by = _KEPT_BITS + (1 << bit), 1 << bit
            shifted = Mux(shift[bit], value.shift_right(by), value)
            kept = shifted[:width].as_signed() if len(shifted) > width else shifted
            excess = shifted[width - 1 :]
            value, negative, inexact, large, shift = self._stage(
                m,
                stage,
                value=kept,
                negative=negative,
                inexact=Cat(
                    inexact.any(),
                    _any_by_byte(value[:by]) & shift[bit].replicate(ceil_div(len(value[:by]), 8)),
                ),
                large=Cat(large.any(), _any_by_byte(excess ^ negative.replicate(len(excess)))),
                shift=shift[: max(bit, 1)],
            )
            stage += 1

        floored, large = negative & self.relu, large.any()
        up = value[0] & (inexact.any() | value[1]) & ~floored
        quotient = Mux(floored, 0, value[1:].as_signed())
        quotient, up, large, negative = self._stage(
            m, stage, quotient=quotient, up=up, large=large & ~floored, negative=negative
        )
        moved = (Cat(1, quotient).as_signed() + Cat(up, self.c_zero).as_signed()).shift_right(1)
        moved, large, negative = self._stage(
            m, stage + 1, moved=moved, large=large, negative=negative
        )
        outside = large | moved[7:].any() & ~moved[7:].all()
        below = Mux(large, negative, moved[-1])
        byte, outside, below = self._stage(
            m, stage + 2, byte=moved[:8], outside=outside, below=below
        )
        (result,) = self._stage(
            m, stage + 3, result=Mux(outside, Mux(below, INT8.min, INT8.max), byte)[:8]
        )
        m.d.comb += self.lane.o.result.eq(result)
        return m

    def _multiply(self, m: Module, biased: Value, factor: Value) -> Value:
        """Multiply limb by limb, so that each product fits a DSP block, and add them up."""
        stage, terms = 2 + LIMB_PRODUCT_CYCLES, []
        for low, x in _limbs(biased):
            parts = []
            for shift, y in _limbs(factor):
                m.submodules[f"limb{low}_{shift}"] = limb = LimbProduct(x.shape(), y.shape())
                m.d.comb += limb.x.eq(x), limb.y.eq(y), limb.enable.eq(self.enable[2:])
                parts.append(limb.product.shift_left(shift))
            (term,) = self._stage(m, stage, **{f"term{low}_": sum(parts[1:], parts[0])})
            terms.append(term.shift_left(low))
        whole = sum(terms[1:], terms[0])[: len(biased) + len(factor)].as_signed()
        return self._stage(m, stage + 1, product=whole)[0]
