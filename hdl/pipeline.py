"""Helpers for wires, registers and memories. Registers have no reset unless one is requested."""

from collections.abc import Sequence
from functools import reduce
from operator import or_
from typing import Protocol

from amaranth import Cat, Const, Module, Mux, Shape, Signal, Value, signed
from amaranth.hdl import ValueLike
from amaranth.lib import memory, wiring

from .integers import SELECT_BITS, IntType, select_cycles


class Bundle(Protocol):
    """The type of an interface, flipped or not, whose members are all plain signals."""

    signature: wiring.Signature

    def __getattr__(self, member: str) -> Signal: ...


def shape_of(kind: IntType) -> Shape:
    return Shape(kind.bits, kind.signed)


def named(m: Module, name: str, value: ValueLike, **attributes: int) -> Signal:
    """`value` on a wire of its own, so that it is built once and can be read in the Verilog."""
    wire = Signal(Value.cast(value).shape(), name=name, attrs=attributes)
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
    bits: Value = Value.cast(value)
    if cycles == 0:
        return bits
    line = Signal(cycles * len(bits), name=f"{name}_delay", reset_less=not reset)
    m.d.sync += line.eq(Cat(bits, line))
    return line[-len(bits) :]


def countdown(m: Module, name: str, start: ValueLike, last: ValueLike) -> Signal:
    """Is `last` on the cycle after `start`, and falls to −1, so that its sign says it is done."""
    left = Signal(signed(len(Value.cast(last)) + 1), name=f"{name}_left", init=-1)
    with m.If(start | ~left[-1]):
        m.d.sync += left.eq(Mux(start, last, left - 1))
    return left


def any_of(chosen: Value, words: Sequence[Value]) -> Value:
    """The word whose bit of the one-hot `chosen` is set, or else zero."""
    masked = (word & flag.as_signed() for flag, word in zip(chosen, words, strict=True))
    return reduce(or_, masked)[: max(map(len, words))]


def select(m: Module, name: str, words: Value, width: int, index: Value, *, enable: Value) -> Value:
    """`words.word_select(index, width)`, `select_cycles` after a cycle with `enable`."""
    for stage in reversed(range(select_cycles(len(words) // width))):
        low = SELECT_BITS * stage
        part = words.word_select(index[low : low + SELECT_BITS], width << low)
        words = register(m, f"{name}{stage}", part, enable=enable)
        if stage:
            index = register(m, f"{name}_index", index[:low])
            enable = register(m, f"{name}_enable", enable, reset=True)
    return words


def add_memory(m: Module, name: str, shape: Shape | int, depth: int) -> memory.Memory:
    words: memory.Memory = memory.Memory(shape=shape, depth=depth, init=[])
    m.submodules[name] = words
    return words


def append_below(low: Value, value: Value) -> Value:
    """Concatenate `value` above the bits of `low`, and keep its signedness."""
    return Cat(low, value).as_signed() if value.shape().signed else Cat(low, value)


def add(x: Value, y: Value, carry: Value) -> Value:
    """x + y + carry in one carry chain, where Yosys would build two. `carry` may have no bits."""
    if len(carry) == 0:
        return x + y
    return (append_below(Const(1), x) + append_below(carry, y)).shift_right(1)


def probe(m: Module, event: str, count: ValueLike) -> None:
    """Make the simulator add `count` to counter `event` each cycle. In a cell, it must be 1 bit."""
    named(m, f"probe__{event}", count)
