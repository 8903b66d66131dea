"""The registers and memories of a module, and the code that takes them over a clock edge."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Self

from ..netlist.graph import Memory, Module, Op, Register, Word, cone
from .activity import Event, Toggles
from .code import I64, Code, Value, i64
from .layout import Arrangement, Role
from .words import Evaluator, Lanes


@dataclass(frozen=True)
class Part:
    """Some of what a module does on a clock edge."""

    registers: dict[str, Register]
    probes: list[tuple[str, Word]]
    memories: dict[str, Memory]

    @classmethod
    def of(cls, module: Module) -> Self:
        return cls(module.registers, module.probes, module.memories)

    def without(self, other: Self) -> Self:
        registers = {n: r for n, r in self.registers.items() if n not in other.registers}
        probes = [probe for probe in self.probes if probe not in other.probes]
        return replace(self, registers=registers, probes=probes)

    def roots(self) -> list[Word]:
        words = [word for r in self.registers.values() for word in (r.word, r.next)]
        words += [word for memory in self.memories.values() for w in memory.writes for word in w]
        return words + [flag for _, flag in self.probes]

    def inputs(self) -> set[str]:
        return {word.name for word in cone(self.roots()) if word.op is Op.INPUT}


class State:
    """Instances of `module`, arranged as `cells`. A place is the number of the first lane."""

    def __init__(self, code: Code, block: str, module: Module, cells: Arrangement) -> None:
        self.code, self.module, self._scalar = code, module, Lanes(code, 1)
        layout = code.layout
        self.slots = {
            name: layout.add(f"{block}.{name}", Role.REGISTER, register.word.width, cells)
            for name, register in module.registers.items()
        }
        layout.inits |= {f"{block}.{n}": r.init for n, r in module.registers.items() if r.init}
        for name, memory in module.memories.items():
            # So that a place times the depth is where that cell's memory starts.
            depth = memory.depth
            rows = replace(cells, rows=cells.rows * depth, spare_rows=cells.spare_rows * depth)
            self.slots[name] = layout.add(f"{block}.{name}", Role.MEMORY, memory.width, rows)
        self._toggles = Toggles(code, block)
        self._events = {event: Event(code, event) for event, _ in module.probes}

    def evaluator(self, lanes: Lanes, place: Value, inputs: Callable[[Word], Value]) -> Evaluator:
        """For the instances at `place`, before the clock edge."""

        def source(word: Word) -> Value:
            if word.op is Op.REGISTER:
                return lanes.load(self.slots[word.name], place)
            return self._read(word, place, evaluate) if word.op is Op.READ else inputs(word)

        evaluate = Evaluator(lanes, source)
        return evaluate

    def clock(
        self, part: Part, place: Value, evaluate: Evaluator, present: Value | None = None
    ) -> None:
        """Take the instances at `place` over the edge. Only lanes that are `present` count."""
        lanes, code = evaluate.lanes, self.code

        def where_present(flag: Word) -> Value:
            return evaluate(flag) if present is None else code.and_(evaluate(flag), present)

        # Everything is evaluated from the old state before any of it is overwritten.
        for word in part.roots():
            evaluate(word)
        for event, flag in part.probes:
            self._events[event].count(where_present(flag))
        for name, register in part.registers.items():
            old, new = evaluate(register.word), evaluate(register.next)
            self._toggles.count(lanes, old, new, register.word.width, present)
            lanes.store(new, self.slots[name], place)
        for name, memory in part.memories.items():
            kind = self._scalar.spread_type(memory.width)
            for address, data, enable in memory.writes:
                words = code.variable(lanes.spread(evaluate(data), memory.width))
                with self._accesses(
                    name, place, address, where_present(enable), evaluate
                ) as access:
                    lane, word = access
                    old, new = code.get(word, kind), code.get(code.offset(words, lane, kind), kind)
                    self._toggles.count(self._scalar, old, new, memory.width)
                    code.put(new, word)

    def close(self) -> None:
        """Call once all instances have been clocked."""
        self._toggles.close()
        for event in self._events.values():
            event.close()

    def _read(self, read: Word, place: Value, evaluate: Evaluator) -> Value:
        code, lanes, (address, enable) = self.code, evaluate.lanes, read.args
        spread, kind = lanes.spread_type(read.width), self._scalar.spread_type(read.width)
        words = code.variable(spread(None))
        with self._accesses(read.name, place, address, evaluate(enable), evaluate) as (lane, word):
            code.put(code.get(word, kind), code.offset(words, lane, kind))
        return lanes.narrow(code.get(words, spread), read.width)

    @contextmanager
    def _accesses(
        self, name: str, place: Value, address: Word, enable: Value, evaluate: Evaluator
    ) -> Iterator[tuple[Value, Value]]:
        """A loop over the enabled lanes, with the address of each one's word in memory `name`."""
        lanes, code, depth = evaluate.lanes, self.code, self.module.memories[name].depth
        rows = lanes.spread(lanes.clean(evaluate(address), address.width), address.width)
        if depth < 1 << address.width:
            inside = code.icmp_unsigned("<", rows, rows.type(depth))
            enable = code.and_(enable, lanes.flags(inside))
        rows, kind = code.variable(rows), self._scalar.spread_type(address.width)
        start = code.mul(place, i64(depth))
        with code.set_bits(enable) as lane:
            row = code.resize(code.get(code.offset(rows, lane, kind), kind), I64)
            index = code.add(code.add(start, lane), code.mul(row, i64(lanes.count)))
            yield lane, code.address(self.slots[name], index)
