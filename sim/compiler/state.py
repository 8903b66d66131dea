"""The registers and memories of a module, and the code that takes them over a clock edge."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ..netlist.graph import Module, Op, Word
from .activity import Event, Toggles
from .code import I64, Value, i64
from .layout import Role
from .words import Evaluator, Lanes


class State:
    """`rows` × `cols` instances of `module`, worked on `lanes` at a time.

    A place is the number of the first of those lanes within a register's slot.
    """

    def __init__(
        self, lanes: Lanes, block: str, module: Module, rows: int = 1, cols: int = 1, staircase: bool = False
    ) -> None:
        self.lanes, self.code, self.module = lanes, lanes.code, module
        layout = self.code.layout
        self.slots = {
            name: layout.add(f"{block}.{name}", Role.REGISTER, r.word.width, rows, cols, lanes.count, staircase)
            for name, r in module.registers.items()
        }
        layout.inits |= {f"{block}.{n}": r.init for n, r in module.registers.items() if r.init}
        for name, memory in module.memories.items():
            # So that a place times the depth is where that cell's memory starts.
            addresses = (rows + 1) * memory.depth - 1
            self.slots[name] = layout.add(
                f"{block}.{name}", Role.MEMORY, memory.width, addresses, cols, lanes.count
            )
        self._toggles = Toggles(self.code, block)
        self._events = {event: Event(self.code, event) for event, _ in module.probes}

    def evaluator(self, place: Value, inputs: Callable[[Word], Value]) -> Evaluator:
        """For the instances at `place`, before the clock edge."""

        def source(word: Word) -> Value:
            if word.op is Op.REGISTER:
                return self.lanes.load(self.slots[word.name], place)
            return self._read(word, place, evaluate) if word.op is Op.READ else inputs(word)

        evaluate = Evaluator(self.lanes, source)
        return evaluate

    def clock(self, place: Value, evaluate: Evaluator, present: Value | None = None) -> None:
        """Take the instances at `place` over the edge. Only lanes that are `present` count."""
        lanes, code, module = self.lanes, self.code, self.module

        def where_present(flag: Word) -> Value:
            return evaluate(flag) if present is None else code.and_(evaluate(flag), present)

        # Everything is evaluated from the old state before any of it is overwritten.
        changes = {
            name: (evaluate(register.word), evaluate(register.next))
            for name, register in module.registers.items()
        }
        writes = [
            (name, write.address, evaluate(write.data), where_present(write.enable))
            for name, memory in module.memories.items()
            for write in memory.writes
        ]
        for _, address, _, _ in writes:
            evaluate(address)
        for event, flag in module.probes:
            self._events[event].count(where_present(flag))

        for name, (old, new) in changes.items():
            self._toggles.count(lanes, old, new, self.slots[name].width, present)
            lanes.store(new, self.slots[name], place)
        for name, address, data, enable in writes:
            width = self.slots[name].width
            words = code.variable(lanes.spread(data, width))
            with self._accesses(name, place, address, enable, evaluate) as (lane, word):
                kind = self._word_type(width)
                old, new = code.get(word, kind), code.get(code.offset(words, lane, kind), kind)
                self._toggles.count(Lanes(code, 1), old, new, max(width, 2))
                code.put(new, word)

    def close(self) -> None:
        """Call once all instances have been clocked."""
        self._toggles.close()
        for event in self._events.values():
            event.close()

    def _word_type(self, width: int) -> Value:
        return Lanes(self.code, 1).spread_type(width)

    def _read(self, read: Word, place: Value, evaluate: Evaluator) -> Value:
        code, (address, enable) = self.code, read.args
        spread, kind = self.lanes.spread_type(read.width), self._word_type(read.width)
        words = code.variable(spread(None))
        with self._accesses(read.name, place, address, evaluate(enable), evaluate) as (lane, word):
            code.put(code.get(word, kind), code.offset(words, lane, kind))
        return self.lanes.narrow(code.get(words, spread), read.width)

    @contextmanager
    def _accesses(
        self, name: str, place: Value, address: Word, enable: Value, evaluate: Evaluator
    ) -> Iterator[tuple[Value, Value]]:
        """A loop over the enabled lanes, with the address of each one's word in memory `name`.

        Lanes of a skewed memory each use another row, and a plain loop beats gather instructions.
        """
        lanes, code, depth = self.lanes, self.code, self.module.memories[name].depth
        rows = lanes.spread(lanes.clean(evaluate(address), address.width), address.width)
        if depth < 1 << address.width:
            inside = code.icmp_unsigned("<", rows, rows.type(depth))
            enable = code.and_(enable, lanes.flags(inside))
        rows, kind = code.variable(rows), self._word_type(address.width)
        start = code.mul(place, i64(depth))
        with code.set_bits(enable) as lane:
            row = code.resize(code.get(code.offset(rows, lane, kind), kind), I64)
            index = code.add(code.add(start, lane), code.mul(row, i64(lanes.count)))
            yield lane, code.address(self.slots[name], index)
