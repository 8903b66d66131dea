"""The multiply-accumulate cell of each dataflow.

A cell has no reset and never stalls. Its flags arrive with its operands, so whatever a reset
leaves in the array moves out ahead of the next job.
"""

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import Out

from .design import Design
from .direction import Direction
from .hop import Fields, Hop, HopEnds, hop
from .integers import IntType
from .low_power import LowPowerMultiplier
from .multiplier import Multiplier
from .pipeline import add, delay, named, probe, register, shape_of
from .primitives import Dsps


def element(kind: IntType, *flags: str, count: int = 1) -> Fields:
    """The fields of a hop that carries `count` numbers: values, a valid bit each, and `flags`."""
    value = shape_of(kind) if count == 1 else count * kind.bits
    return {"value": value, "valid": count, **dict.fromkeys(flags, 1)}


def _multiply(
    m: Module,
    design: Design,
    a: HopEnds,
    b: list[Value],
    b_valid: Value,
    next_b: list[Value],
    take: Value,
) -> tuple[Multiplier | LowPowerMultiplier, Value]:
    """Add the multiplier to `m`. Returns it, and whether its output includes a valid product.

    A product is valid if both operands are. DSP blocks have their own input registers, so they take
    A as it arrives at the cell, and load `next_b` when `take` is high.
    """
    multiplier = LowPowerMultiplier(design) if design.is_low_power else Multiplier(design)
    m.submodules.multiplier = multiplier
    count = design.dsp_products
    if count and isinstance(multiplier, Multiplier):
        m.submodules.dsps = dsps = Dsps(design)
        m.d.comb += Cat(dsps.a).eq(a.i.value), dsps.take_b.eq(take)
        m.d.comb += [port.eq(value) for port, value in zip(dsps.b, next_b[:count], strict=True)]
        m.d.comb += Cat(multiplier.from_dsps).eq(Cat(dsps.products))
    m.d.comb += Cat(multiplier.a).eq(a.o.value[count * design.a.bits :])
    m.d.comb += Cat(multiplier.b).eq(Cat(b))

    multiplying = named(m, "multiplying", a.o.valid & b_valid)
    if isinstance(multiplier, LowPowerMultiplier):
        m.d.comb += multiplier.wanted.eq(multiplying)
    for arriving, mac in zip(a.o.valid, multiplying, strict=True):
        probe(m, "a_arrivals", arriving)
        probe(m, "macs", mac)
    return multiplier, delay(m, "multiplying", multiplying.any(), design.multiplier_cycles)


class OutputStationaryCell(wiring.Component):
    """Sums the products of A, passing east, and B, passing south.

    `a.first` starts a sum and `a.last` ends it. If the last pair of operands is in the cell on
    cycle t, the sum is on `result.o` at t + `multiplier_cycles` + 2. At other times `result`
    forwards the sums of the cells below northwards, so that a column drains while it computes the
    next tile.
    """

    a: HopEnds
    b: HopEnds
    result: HopEnds

    def __init__(self, design: Design) -> None:
        self.design = design
        super().__init__(
            {
                "a": Out(Hop(Direction.EAST, element(design.a_coding.type, "first", "last"))),
                "b": Out(Hop(Direction.SOUTH, element(design.b_coding.type))),
                "result": Out(Hop(Direction.NORTH, element(design.sum))),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        saving = self.design.is_low_power
        a, b = hop(m, "a", self.a, holds=saving), hop(m, "b", self.b, holds=saving)
        probe(m, "b_arrivals", b.valid)
        multiplier, valid = _multiply(
            m, self.design, self.a, [b.value], b.valid, [self.b.i.value], Const(1)
        )
        first = delay(m, "first", a.first, self.design.multiplier_cycles)
        done = delay(m, "last", a.last, self.design.multiplier_cycles + 1)

        total = Signal(shape_of(self.design.sum), name="sum", reset_less=True)
        product = multiplier.product
        addend = product if saving else named(m, "addend", Mux(valid, product, 0))
        carry = (multiplier.carry & valid)[: len(multiplier.carry)]
        following = add(Mux(first, 0, total), addend, carry)
        m.d.sync += total.eq(Mux(valid | first, following, total) if saving else following)

        below, above = self.result.i, self.result.o
        moves = done | below.valid | above.valid if saving else None
        # Only a valid sum moves on if `saving`, and an engine's last steps of K may be empty.
        held = valid | first if saving and self.design.is_engine else None
        sum_valid = register(m, "sum_valid", valid, enable=held)
        result = register(m, "result_value", Mux(done, total, below.value), enable=moves)
        m.d.comb += above.value.eq(result)
        m.d.comb += above.valid.eq(register(m, "result_valid", Mux(done, sum_valid, below.valid)))
        return m


class WeightStationaryCell(wiring.Component):
    """Adds A, passing east, times the weight that it holds to the partial sum passing south.

    If A is in the cell on cycle t, the sum is on `partial.o` at t + `multiplier_cycles` + 1. The
    weight is double-buffered. The next one waits in `b`, which loads from the cell above on the
    cycle after `load` arrives, and becomes the active weight when an A marked `first` enters.

    A cell of several `cell_rows` takes that many elements of A at once, and has a weight for each.
    The next weights shift through it one place at a time, entering at its top row.
    """

    a: HopEnds
    b: HopEnds
    load: HopEnds
    partial: HopEnds

    def __init__(self, design: Design) -> None:
        self.design = design
        a = element(design.a_coding.type, "first", count=design.cell_rows)
        super().__init__(
            {
                "a": Out(Hop(Direction.EAST, a)),
                "b": Out(Hop(Direction.SOUTH, element(design.b_coding.type))),
                "load": Out(Hop(Direction.EAST, {"now": 1})),
                "partial": Out(Hop(Direction.SOUTH, element(design.partial_sum))),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        hop(m, "a", self.a, holds=self.design.is_low_power)
        load, design = hop(m, "load", self.load), self.design
        value, valid, swap = self.b.i.value, self.b.i.valid, self.a.i.first
        waiting: list[Value] = []
        weights_valid = []
        for _ in range(design.cell_rows):
            probe(m, "b_arrivals", load.now & valid)
            value = register(m, "b_value", value, enable=load.now)
            valid = register(m, "b_valid", valid, enable=load.now)
            waiting.append(value)
            weights_valid.append(register(m, "weight_valid", valid, enable=swap))
        m.d.comb += self.b.o.value.eq(value), self.b.o.valid.eq(valid)
        weights: list[Value] = [
            register(m, "weight_value", value, enable=swap)
            for value in waiting[design.dsp_products :]
        ]
        multiplier, adds = _multiply(m, design, self.a, weights, Cat(weights_valid), waiting, swap)

        # An operand that is not kept is zero. Only an approximate product then needs masking.
        above, below = self.partial.i, self.partial.o
        product = Mux(adds, multiplier.product, 0) if design.is_approximate else multiplier.product
        total = add(above.value, product, multiplier.carry)
        # The register is enabled for one cycle after the last valid sum, so that it rests at zero.
        moves = above.valid | adds | below.valid if design.is_low_power else None
        held = register(m, "partial_value", total, shape=below.value.shape(), enable=moves)
        m.d.comb += below.value.eq(held)
        m.d.comb += below.valid.eq(register(m, "partial_valid", above.valid | adds))
        return m
