"""Generates the code for a design's scalar logic: everything that is not in a grid."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import reduce

from ...hdl.integers import IntType
from ..netlist.graph import Module, Op, Word, is_const
from .activity import Event, Toggles
from .code import I64, Code, Value, i64
from .layout import CACHE_LINE, CONTROL, Arrangement, Role, Slot
from .memories import Memories
from .sleep import Wakes, sleepers
from .wide import Limbs, ScalarEvaluator

_LEAST_VECTOR_BYTES = 16


class Control:
    """Scalar logic, whose registers are double-buffered in two contiguous blocks of memory.

    A module is evaluated only if something that it reads has changed, and within it, logic behind
    an enable runs only while the enable is high. One vector pass over the module's part of the two
    blocks then counts its toggles, commits its next values, and finds whom they wake.
    """

    def __init__(
        self,
        code: Code,
        top: Module,
        read_input: Callable[[Word], Value],
        locate_input: Callable[[Word], Value | None],
    ) -> None:
        self.code, self._top, self._sleepers = code, top, sleepers(top)
        self._read_input, self._locate_input = read_input, locate_input
        self._now, self._next = self._add(CONTROL, Role.REGISTER), self._add("next", Role.SCRATCH)
        self._memories = Memories(code, CONTROL, top.memories, Arrangement())
        self.evaluate = ScalarEvaluator(code, self._source, self._locate)
        # Masks of modules. All are awake at first, because these start at zero.
        self._asleep, self._nudged, self._enabled = (
            code.counter(f"modules.{name}") for name in ("asleep", "nudged", "enabled")
        )

    def _add(self, block: str, role: Role) -> dict[str, Slot]:
        layout, registers, slots = self.code.layout, self._top.registers, {}
        layout.align()
        for names in self._sleepers.modules:
            # Widest first, so that they pack with no gaps.
            for name in sorted(names, key=lambda name: -registers[name].word.width):
                width = registers[name].word.width
                slots[name] = layout.add(f"{block}.{name}", role, width, Arrangement())
                if registers[name].init:
                    layout.inits[f"{block}.{name}"] = registers[name].init
            *_, (start, size) = _vectors([slots[name] for name in names])
            layout.size_bytes = start + size
        layout.align()
        return slots

    def _source(self, word: Word) -> Value:
        if word.op is Op.REGISTER:
            return self.evaluate.lanes.load(self._now[word.name])
        if word.op is Op.READ:
            return self._memories.read(word, i64(0), self.evaluate)
        return self._read_input(word)

    def _locate(self, word: Word) -> Value | None:
        if word.op is Op.REGISTER:
            return self.code.address(self._now[word.name])
        if word.op is Op.INPUT:
            return self._locate_input(word)
        if self._memories.can_miss(word.name, word.args[0]):
            return None
        return self._memories.row(word.name, i64(0), word.args[0], self.evaluate)

    def prepare(self) -> None:
        """Emit the probes, and the next values of the modules that are awake."""
        code, evaluate, top = self.code, self.evaluate, self._top
        events = {event: Event(code, event) for event, _ in top.probes}
        for event, count in top.probes:
            is_gated = count.op is Op.MUX and is_const(count.args[2], 0)
            with evaluate.only_if(evaluate(count.args[0]) if is_gated else None):
                events[event].add(evaluate.lanes.clean(evaluate(count), count.width))
        for counter in events.values():
            counter.close()

        self._awake = self._wake()
        enabled = code.variable(code.and_(code.get(self._enabled), code.not_(self._awake)))
        for index, names in enumerate(self._sleepers.modules):
            groups = defaultdict(list)
            for name in names:
                groups[top.registers[name].enables].append(name)
            with evaluate.only_if(self._is_awake(index)):
                # Registers with no enable come first, so that the others can reuse their logic.
                for enables, group in sorted(groups.items(), key=lambda group: bool(group[0])):
                    is_enabled = reduce(code.or_, map(evaluate, enables)) if enables else None
                    with evaluate.only_if(is_enabled):
                        for name in group:
                            slot, following = self._next[name], top.registers[name].next
                            evaluate.holder(slot.width).store(evaluate(following), slot)
                        if enables:
                            code.put(code.or_(code.get(enabled), i64(1 << index)), enabled)
        code.put(code.get(enabled), self._enabled)

    def _is_awake(self, index: int) -> Value:
        return self.code.any(self.code.and_(self._awake, i64(1 << index)))

    def _wake(self) -> Value:
        """Return the mask of modules to evaluate, given the last cycle and this one's inputs."""
        code, evaluate = self.code, self.evaluate
        awake, nudged = code.not_(code.get(self._asleep)), code.get(self._nudged)
        for word, wakes in self._sleepers.inputs.items():
            # Data is taken to change on every cycle, which costs less than finding out.
            nudged, woken = code.or_(nudged, i64(wakes.if_enabled)), i64(wakes.always)
            if wakes.always and word.width <= I64.width:
                value, earlier = evaluate(word), code.scratch(8)
                differs = code.icmp_unsigned("!=", value, code.get(earlier, value.type))
                code.put(value, earlier)
                woken = code.select(differs, woken, i64(0))
            awake = code.or_(awake, woken)
        return code.or_(awake, code.and_(nudged, code.get(self._enabled)))

    def clock(self) -> None:
        """Emit the clock edge. No word may be evaluated afterwards."""
        code, evaluate, top = self.code, self.evaluate, self._top
        self._woken = [code.variable(i64(0)) for _ in Wakes._fields]
        writes = []
        for name, memory in top.memories.items():
            for address, data, enable in memory.writes:
                kind = evaluate.holder(memory.width).type(memory.width)
                held = code.variable(kind(None))
                evaluate(address)
                with evaluate.only_if(evaluate(enable)):
                    code.put(evaluate(data), held)
                    self._note(self._sleepers.memories[name])
                writes.append((name, address, code.get(held, kind), evaluate(enable)))
        toggles = Toggles(code, CONTROL)
        for name, address, data, enabled in writes:
            self._memories.write(name, i64(0), address, data, enabled, evaluate, toggles)
        for index, names in enumerate(self._sleepers.modules):
            with code.if_then(self._is_awake(index)):
                self._commit(names, toggles)
        toggles.close()
        code.put(code.not_(code.get(self._woken[0])), self._asleep)
        code.put(code.get(self._woken[1]), self._nudged)

    def _note(self, wakes: Wakes, has_changed: Value | None = None) -> None:
        code = self.code
        for woken, mask in zip(self._woken, map(i64, wakes), strict=True):
            more = mask if has_changed is None else code.select(has_changed, mask, i64(0))
            code.put(code.or_(code.get(woken), more), woken)

    def _commit(self, names: list[str], toggles: Toggles) -> None:
        code, limbs = self.code, Limbs(self.code)
        apart = self._next[names[0]].offset - self._now[names[0]].offset
        # The bits of the state that wake each set of modules.
        waking: dict[Wakes, int] = defaultdict(int)
        first = min(self._now[name].offset for name in names)
        for name in names:
            slot = self._now[name]
            waking[self._sleepers.registers[name]] |= (1 << slot.width) - 1 << 8 * (
                slot.offset - first
            )
        for start, size in _vectors([self._now[name] for name in names]):
            bits, now = 8 * size, code.offset(code.state, i64(start))
            parts = {x: mask >> 8 * (start - first) & (1 << bits) - 1 for x, mask in waking.items()}
            old, new = (code.get(code.offset(now, i64(x)), limbs.type(bits)) for x in (0, apart))
            changed = code.and_(code.xor(old, new), limbs.const(bits, sum(parts.values())))
            toggles.count(limbs, changed, limbs.const(bits, 0), bits)
            code.put(new, now)
            for wakes, mask in parts.items():
                if mask and any(wakes):
                    among = code.and_(changed, limbs.const(bits, mask))
                    self._note(wakes, code.any_in(among))


def _vectors(slots: list[Slot]) -> Iterator[tuple[int, int]]:
    """The offset and size of each machine vector that it takes to cover the slots."""
    end = max(slot.offset + slot.size_bytes for slot in slots)
    for start in range(min(slot.offset for slot in slots), end, CACHE_LINE):
        rest = IntType(8 * (end - start)).container_bytes
        yield start, min(max(rest, _LEAST_VECTOR_BYTES), CACHE_LINE)
