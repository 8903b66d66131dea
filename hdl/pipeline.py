"""Registers for data that flows, which have no reset unless they ask for one."""

from amaranth import Cat, Module, Mux, Shape, Signal, Value
from amaranth.hdl import ValueLike

from .design import IntType


def shape_of(kind: IntType) -> Shape:
    return Shape(kind.bits, kind.signed)


def named(m: Module, name: str, value: ValueLike) -> Signal:
    """`value` on a wire of its own, so that it is built once and can be read in the Verilog."""
    wire = Signal(Value.cast(value).shape(), name=name)
    m.d.comb += wire.eq(value)
    return wire


def register(
    m: Module,
    name: str,
    value: ValueLike,
    *,
    shape: Shape | None = None,
    enable: ValueLike | None = None,
    reset: bool = False,
) -> Signal:
    """`value` one cycle later. While `enable` is low, the register holds."""
    held = Signal(shape or Value.cast(value).shape(), name=name, reset_less=not reset)
    m.d.sync += held.eq(value if enable is None else Mux(enable, value, held))
    return held


def delay(m: Module, name: str, value: ValueLike, cycles: int, *, reset: bool = False) -> Value:
    """The bits of `value`, `cycles` later."""
    value = Value.cast(value)
    if cycles == 0:
        return value
    line = Signal(cycles * len(value), name=f"{name}_delay", reset_less=not reset)
    m.d.sync += line.eq(Cat(value, line))
    return line[-len(value) :]


def probe(m: Module, event: str, flag: ValueLike) -> None:
    """Have the simulator count one `event` on each cycle that `flag` is high. It costs no logic."""
    named(m, f"probe__{event}", flag)
