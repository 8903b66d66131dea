"""Reduces one iteration of a program's loop to the few steps that decide its timing."""

from enum import IntEnum
from typing import NamedTuple

from ..compiler.assembler import Loop, Word
from ..hdl.design import Design
from ..hdl.engine import latencies
from ..hdl.engine.instructions import Op, StoreMode, Unit, control_cycles, fields

# Looking up an enum's member is slow, and these are used for every word.
_SET, _RUN, _WAIT, _COMPUTE = Op.SET, Op.RUN, Op.WAIT, Unit.COMPUTE
_NEVER = -(2**62)

# The effect of some compute words on two clocks: that of the sequencer, t, and that on which the
# array is next free. With (a, b, c, d) they become max(t + a, free + b) and max(t + c, free + d).
Effect = tuple[int, int, int, int]
_NO_EFFECT: Effect = 0, _NEVER, _NEVER, 0


class Action(IntEnum):
    PASS = 0
    REPEAT = 1
    WAIT = 2
    SIGNAL = 3
    LOAD = 4
    STORE = 5


Step = tuple[Action, tuple]


class Ends(NamedTuple):
    """Masks of the loops on their first iteration, and on their last. Bit 0 is innermost."""

    firsts: int = 0
    lasts: int = 0


def _then(first: Effect, delay: int, second: Effect) -> Effect:
    """The effect of `first`, then `delay` cycles of the sequencer, then `second`."""
    (a, b, c, d), (e, f, g, h) = first, second
    if first is _NO_EFFECT:
        return e + delay, f, g + delay, h
    a, b = a + delay, b + delay
    return max(e + a, f + c), max(e + b, f + d), max(g + a, h + c), max(g + b, h + d)


def _repeated(once: Effect, times: int) -> Effect:
    if times == 1:
        return once
    most = _repeated(_then(once, 0, once), times // 2)
    return _then(most, 0, once) if times % 2 else most


class Steps:
    """Finds the steps of a design's loops. A size must be set in the iteration that uses it."""

    def __init__(self, design: Design) -> None:
        self._design, self._control = design, control_cycles(design)
        self._names = [list(fields(design, unit)) for unit in Unit]
        self._values: list[dict[str, int]] = [{} for _ in Unit]
        self._word_bytes = list(latencies.word_bytes(design).values())
        self._tile_cycles = latencies.shortest_tile_cycles(design)
        self._is_weight_stationary = design.weight_stationary
        self._watched: dict[Loop, Ends] = {}
        self._stores: dict[bool, tuple[int, int]] = {}

    def watched(self, loop: Loop) -> Ends:
        """The ends of this loop, and of those around it, that make a difference inside it."""
        if loop not in self._watched:
            masks = [0, 0]
            for item in loop.body:
                if isinstance(item, Loop):
                    masks = [x | y >> 1 for x, y in zip(masks, self.watched(item), strict=True)]
                for word in item.counts if isinstance(item, Loop) else (item,):
                    masks[word.last] |= word.loops
            self._watched[loop] = Ends(*masks)
        return self._watched[loop]

    def runs(self, loop: Loop, count: int, firsts: int, lasts: int) -> list[tuple[int, int, int]]:
        """The loop's runs of like iterations: the two masks of each, and how many there are."""
        some_firsts, some_lasts = self.watched(loop)
        firsts, lasts = 2 * firsts & some_firsts, 2 * lasts & some_lasts
        first, last = some_firsts & 1, some_lasts & 1
        if count <= 1:
            return [(firsts + first, lasts + last, 1)]
        runs = (
            (firsts + 1, lasts, first),
            (firsts, lasts, count - first - last),
            (firsts, lasts + 1, last),
        )
        return [run for run in runs if run[2]]

    def of(self, loop: Loop, firsts: int, lasts: int) -> list[Step]:
        """An iteration's steps. Each has the cycles that its sequencer spends before it."""
        steps: list[Step] = []
        delays, effect, control, unmet = [0, 0, 0], _NO_EFFECT, self._control, (~firsts, ~lasts)
        for item in loop.body:
            if isinstance(item, Word):
                unit, op, operand, value, last, loops, _ = item
                if op is _SET and not loops & unmet[last]:
                    self._values[unit][self._names[unit][operand]] = value
                if op < _RUN or loops & unmet[last]:
                    delays[unit] += 1
                    continue
                if unit is _COMPUTE and op is _RUN:
                    cycles = self._compute_cycles()
                    effect = _then(effect, delays[unit], (control, control, cycles, cycles))
                else:
                    if unit is _COMPUTE and effect is not _NO_EFFECT:
                        steps.append((Action.PASS, (effect, 0, 0, 0)))
                        effect = _NO_EFFECT
                    steps.append(self._step(item, delays[unit]))
                delays[unit] = 0
                continue
            count = [x.value + 2 for x in item.counts if not x.loops & unmet[x.last]][-1]
            runs = self.runs(item, count, firsts, lasts)
            for unit in item.units:
                delays[unit] += len(item.counts) + control
            if item.units == {_COMPUTE} and (whole := self._folded(item, runs)):
                effect, delays[_COMPUTE] = _then(effect, delays[_COMPUTE], whole), 0
            else:
                steps += (Action.PASS, (effect, *delays)), (Action.REPEAT, (item, runs))
                delays, effect = [0, 0, 0], _NO_EFFECT
        for unit in loop.units:
            delays[unit] += control
        return [*steps, (Action.PASS, (effect, *delays))]

    def _folded(self, loop: Loop, runs: list[tuple[int, int, int]]) -> Effect | None:
        """A whole loop's effect, if it only runs the array."""
        whole = _NO_EFFECT
        for firsts, lasts, times in runs:
            (_, arguments), *others = self.of(loop, firsts, lasts)
            if others:
                return None
            (a, b, c, d), _, delay, _ = arguments
            whole = _then(whole, 0, _repeated((a + delay, b + delay, c, d), times))
        return whole

    def _compute_cycles(self) -> int:
        values = self._values[_COMPUTE]
        if self._is_weight_stationary:
            return (values["last_tile"] + 1) * max(values["last_row"] + 1, self._tile_cycles)
        return max(values["last_tile"] + 1, 2) * self._tile_cycles

    def _step(self, word: Word, delay: int) -> Step:
        unit, peer, values = int(word.unit), int(word.operand), self._values[word.unit]
        if word.op is _WAIT:
            return Action.WAIT, (delay, unit, peer, word.value)
        if word.op is not _RUN:
            return Action.SIGNAL, (delay, unit, peer)
        rows, size = values["last_row"] + 1, values["last_byte"] + 1
        if word.unit is Unit.LOAD:
            return Action.LOAD, (delay, rows, size, self._word_bytes[peer])
        design, scaled = self._design, bool(values["mode"] & StoreMode.REQUANTIZE.value)
        if scaled not in self._stores:
            size_bytes = design.shell.output_lanes * (
                1 if scaled else design.result.container_bytes
            )
            self._stores[scaled] = (
                size_bytes,
                latencies.store_drain_cycles(design, requantize=scaled),
            )
        return Action.STORE, (delay, rows, size, *self._stores[scaled])
