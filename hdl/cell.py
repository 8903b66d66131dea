"""The multiply-accumulate cell of each dataflow.

A cell has no reset and never stalls. Its flags arrive with its operands, so whatever a reset
leaves in the array moves out ahead of the next job.
"""

from typing import Any

from amaranth import Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import Out

from .design import Design, IntType
from .hop import Direction, Fields, Hop, hop
from .multiplier import make_multiplier
from .pipeline import add, delay, named, probe, register, shape_of


def element(kind: IntType, *flags: str) -> Fields:
    """The fields of a number in motion: its value, whether it is one, and any other flags."""
    return {"value": shape_of(kind), "valid": 1, **dict.fromkeys(flags, 1)}


def _multiply(m: Module, design: Design, a: Any, b: Value, b_valid: Value) -> tuple[Any, Value]:
    """The multiplier, fed, and whether what it puts out is the product of two valid operands."""
    m.submodules.multiplier = multiplier = make_multiplier(design)
    m.d.comb += multiplier.a.eq(a.value), multiplier.b.eq(b)
    probe(m, "a_arrivals", a.valid)
    multiplying = named(m, "multiplying", a.valid & b_valid)
    probe(m, "macs", multiplying)
    return multiplier, delay(m, "multiplying", multiplying, design.multiplier_cycles)


class OutputStationaryCell(wiring.Component):
    """Sums the products of A, passing east, and B, passing south.

    `a.first` starts a sum and `a.last` ends it. With the last pair in the cell on cycle t, the sum
    is on `result.o` at t + `multiplier_cycles` + 2. At other times `result` passes on the sums of
    the cells below, northwards, so that a column drains while it works on the next tile.
    """

    a: Any
    b: Any
    result: Any

    def __init__(self, design: Design) -> None:
        self.design = design
        super().__init__(
            {
                "a": Out(Hop(Direction.EAST, element(design.a, "first", "last"))),
                "b": Out(Hop(Direction.SOUTH, element(design.biased_b))),
                "result": Out(Hop(Direction.NORTH, element(design.sum))),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        a, b = hop(m, "a", self.a), hop(m, "b", self.b)
        probe(m, "b_arrivals", b.valid)
        multiplier, valid = _multiply(m, self.design, a, b.value, b.valid)
        first = delay(m, "first", a.first, self.design.multiplier_cycles)
        done = delay(m, "last", a.last, self.design.multiplier_cycles + 1)

        total = Signal(shape_of(self.design.sum), name="sum", reset_less=True)
        product = named(m, "addend", Mux(valid, multiplier.product, 0))
        carry = (multiplier.carry & valid)[: len(multiplier.carry)]
        m.d.sync += total.eq(add(Mux(first, 0, total), product, carry))

        for field, own in ("value", total), ("valid", register(m, "sum_valid", valid)):
            result = register(m, f"result_{field}", Mux(done, own, getattr(self.result.i, field)))
            m.d.comb += getattr(self.result.o, field).eq(result)
        return m


class WeightStationaryCell(wiring.Component):
    """Adds A, passing east, times the weight that it holds to the partial sum passing south.

    With A in the cell on cycle t, the sum is on `partial.o` at t + `multiplier_cycles` + 1.
    The next weight waits in `b`, which takes the one above on the cycle after `load` arrives.
    It becomes the weight in use as an A marked `first` comes in.
    """

    a: Any
    b: Any
    load: Any
    partial: Any

    def __init__(self, design: Design) -> None:
        self.design = design
        super().__init__(
            {
                "a": Out(Hop(Direction.EAST, element(design.a, "first"))),
                "b": Out(Hop(Direction.SOUTH, element(design.biased_b))),
                "load": Out(Hop(Direction.EAST, {"now": 1})),
                "partial": Out(Hop(Direction.SOUTH, element(design.partial_sum))),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        a, load = hop(m, "a", self.a), hop(m, "load", self.load)
        b = hop(m, "b", self.b, enable=load.now)
        probe(m, "b_arrivals", load.now & self.b.i.valid)
        weight = register(m, "weight_value", b.value, enable=self.a.i.first)
        weight_valid = register(m, "weight_valid", b.valid, enable=self.a.i.first)
        multiplier, valid = _multiply(m, self.design, a, weight, weight_valid)

        # No gating: an element that is not kept is zero, and nobody reads an idle cycle's sum.
        above, below = self.partial.i, self.partial.o
        total = add(above.value, multiplier.product, multiplier.carry)
        m.d.comb += [
            below.value.eq(register(m, "partial_value", total, shape=below.value.shape())),
            below.valid.eq(register(m, "partial_valid", above.valid | valid)),
        ]
        return m
