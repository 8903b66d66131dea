"""The cycles that a program takes on the engine, from its words and the gateware's fixed delays.

The program's nest of loops is followed in the order of the work, with a clock for each part of each
unit. A loop stops being followed once its iterations all move those clocks alike.
"""

from collections.abc import Sequence
from operator import sub

from ..compiler.assembler import Loop, Program, Word
from ..hdl.engine import latencies
from ..hdl.engine.instructions import LOADED, Op, StoreMode, Unit, control_cycles, fields
from ..hdl.engine.latencies import WRITE_QUEUE_BEATS
from .transfers import Channel

_LOAD, _COMPUTE, _STORE = map(int, Unit)
# The clocks. Each unit's sequencer and its instructions are at its own number, and 3 after that.
_FREE, _DATA_IN, _READ, _WRITTEN, _MARKS = 3, 6, 7, 8, 9
_NEVER = -(2**62)
# A loop that has not settled after this many iterations goes on as its last `_SPAN` did.
_MOST_ITERATIONS, _SPAN = 15, 12

# From a unit's taking an instruction until it is free of its first row, and until that row is on
# the bus, and until it can leave the queue of rows, which takes longer if that is deep.
_ROW_CYCLES, _REQUEST_CYCLES, _QUEUE_CYCLES, _DEEP_CYCLES = 4, 9, 8, 2

# (a, b, c, d) takes the compute unit's clocks (t, free) to (max(t + a, free + b), max(t + c, free + d)).
_Map = tuple[int, int, int, int]
_STILL: _Map = 0, _NEVER, _NEVER, 0


def _then(first: _Map, second: _Map) -> _Map:
    (a, b, c, d), (e, f, g, h) = first, second
    return max(e + a, f + c), max(e + b, f + d), max(g + a, h + c), max(g + b, h + d)


def _repeated(step: _Map, times: int) -> _Map:
    if times <= 1:
        return step if times else _STILL
    return _then(_repeated(_then(step, step), times // 2), _repeated(step, times % 2))


class Timing:
    """Follows one program. Every row in main memory must start on a beat, or lie within one."""

    def __init__(self, program: Program, bandwidth: int, latency: int) -> None:
        design = self._design = program.design
        self._root, self._latency, self._control = program.root, latency, control_cycles(design)
        self._reads, self._writes = (Channel(design.shell.bus_bytes, bandwidth) for _ in "rw")
        self._names = [list(fields(design, unit)) for unit in Unit]
        self._values: list[dict[str, int]] = [{} for _ in Unit]
        self._plans: dict[tuple[Loop, int, int], list] = {}
        self._clocks = [0] * (_MARKS + len(Unit) ** 2)
        self._signals: list[list[int]] = [[] for _ in range(len(Unit) ** 2)]
        self._started: int | None = None
        self._word_bytes = [latencies.word_bytes(design)[buffer] for buffer in LOADED]
        self._tile_cycles = latencies.shortest_tile_cycles(design)
        self._queue_cycles = _QUEUE_CYCLES + _DEEP_CYCLES * latencies.is_deep(
            design.shell.rows_in_flight
        )
        self._signal_cycles = {
            _LOAD: latencies.operands_read_cycles(design),
            _STORE: latencies.sums_written_cycles(design),
        }

    def cycles(self) -> int:
        """From the first read request to the last beat that is written."""
        self._follow(self._root, 0, 0)
        assert self._started is not None
        return self._clocks[_WRITTEN] - self._started + 1

    def _plan(self, loop: Loop, firsts: int, lasts: int) -> list:
        """One iteration, as (action, *arguments). The masks say which loops are at an end."""
        plan: list[tuple] = []
        delays, compute, control = [0] * len(Unit), _STILL, self._control
        for item in loop.body:
            if isinstance(item, Loop):
                count = next(
                    x.value + 2
                    for x in item.counts[::-1]
                    if not x.loops & ~(lasts if x.last else firsts)
                )
                for unit in item.units:
                    delays[unit] += len(item.counts) + control
                if item.units == {Unit.COMPUTE} and (
                    folded := self._folded(item, count, firsts, lasts)
                ):
                    compute = _then(_then(compute, (delays[_COMPUTE], _NEVER, _NEVER, 0)), folded)
                    delays[_COMPUTE] = 0
                else:
                    plan += (
                        (self._pass, compute, *delays),
                        (self._repeat, item, count, firsts, lasts),
                    )
                    delays, compute = [0] * len(Unit), _STILL
                continue
            unit, op, operand, value, last, loops, _ = item
            if op < Op.RUN or loops & ~(lasts if last else firsts):
                delays[unit] += 1
                if op is Op.SET and not loops & ~(lasts if last else firsts):
                    self._values[unit][self._names[unit][operand]] = value
            elif op is Op.RUN and unit is Unit.COMPUTE:
                t, cycles = delays[_COMPUTE], self._compute_cycles()
                compute = _then(compute, (t + control, control, t + cycles, cycles))
                delays[_COMPUTE] = 0
            else:
                if unit is Unit.COMPUTE and compute is not _STILL:
                    plan.append((self._pass, compute, 0, 0, 0))
                    compute = _STILL
                plan.append(self._action(item, delays[unit]))
                delays[unit] = 0
        for unit in loop.units:
            delays[unit] += control
        return [*plan, (self._pass, compute, *delays)]

    def _folded(self, loop: Loop, count: int, firsts: int, lasts: int) -> _Map | None:
        """A whole loop as one map, if it only runs the array."""
        whole = _STILL
        for is_first, is_last, times in (
            (1, count == 1, 1),
            (0, 0, count - 2),
            (0, 1, int(count > 1)),
        ):
            if times > 0:
                (_, step, _, t, _), *rest = self._plan(
                    loop, 2 * firsts + is_first, 2 * lasts + is_last
                )
                if rest:
                    return None
                whole = _then(whole, _repeated(_then(step, (t, _NEVER, _NEVER, 0)), times))
        return whole

    def _compute_cycles(self) -> int:
        values = self._values[_COMPUTE]
        if self._design.weight_stationary:
            return (values["last_tile"] + 1) * max(values["last_row"] + 1, self._tile_cycles)
        return max(values["last_tile"] + 1, 2) * self._tile_cycles

    def _action(self, word: Word, delay: int) -> tuple:
        unit, peer, values = int(word.unit), int(word.operand), self._values[word.unit]
        if word.op is Op.WAIT:
            return self._wait, delay, unit, self._signals[3 * peer + unit], word.value
        if word.op is Op.SIGNAL:
            return self._signal, delay, unit, peer
        rows, size = values["last_row"] + 1, values["last_byte"] + 1
        if unit == _LOAD:
            return self._load, delay, rows, size, self._word_bytes[peer]
        design, scaled = self._design, bool(values["mode"] & StoreMode.REQUANTIZE)
        group_bytes = design.shell.output_lanes * (1 if scaled else design.result.container_bytes)
        return (
            self._store,
            delay,
            rows,
            size,
            group_bytes,
            latencies.store_drain_cycles(design, requantize=scaled),
        )

    def _follow(self, loop: Loop, firsts: int, lasts: int) -> None:
        if (plan := self._plans.get(key := (loop, firsts, lasts))) is None:
            plan = self._plans[key] = [(x[0], x[1:]) for x in self._plan(loop, firsts, lasts)]
        for action, arguments in plan:
            action(*arguments)

    def _repeat(self, loop: Loop, count: int, firsts: int, lasts: int) -> None:
        firsts, lasts = 2 * firsts, 2 * lasts
        self._follow(loop, firsts + 1, lasts + (count == 1))
        left, states = count - 2, [self._state()] if count > 3 else []
        while left > 0:
            self._follow(loop, firsts, lasts)
            if (left := left - 1) and states:
                states.append(self._state())
                left -= self._skip(states, left)
        if count > 1:
            self._follow(loop, firsts, lasts + 1)

    def _state(self) -> list[int]:
        state = [self._reads.credit, self._writes.credit, *self._clocks]
        for times in self._signals:
            state += times
        return state

    def _skip(self, states: list[list[int]], left: int) -> int:
        """Move the clocks on by as many of the iterations that are left as can be foreseen."""
        now = states[-1]
        for span in range(1, min(len(states), 7)):
            moves = list(map(sub, now, states[-1 - span]))
            if moves[:2] == [0, 0] and len(set(moves)) <= 2 and min(moves) >= 0:
                times = left // span
                self._advance(moves[2:], times * max(moves))
                break
        else:
            if len(states) <= _MOST_ITERATIONS:
                return 0
            moves, span, times = list(map(sub, now, states[-1 - _SPAN])), 1, left
            self._advance(moves[2:], left * max(moves[2:]) // _SPAN)
        states.clear()
        return times * span

    def _advance(self, moves: Sequence[int], cycles: int) -> None:
        moving = iter(moves)
        for times in self._clocks, *self._signals:
            times[:] = [
                time + cycles * bool(move) for time, move in zip(times, moving, strict=False)
            ]

    def _pass(self, compute: _Map, load: int, later: int, store: int) -> None:
        clocks, (a, b, c, d) = self._clocks, compute
        t, free = clocks[_COMPUTE], clocks[_FREE + _COMPUTE]
        clocks[_COMPUTE], clocks[_FREE + _COMPUTE] = (
            max(t + a, free + b) + later,
            max(t + c, free + d),
        )
        clocks[_LOAD] += load
        clocks[_STORE] += store

    def _wait(self, delay: int, unit: int, signals: list[int], value: int) -> None:
        now = self._clocks[unit] + delay
        if value < 0:
            now = max(now, signals.pop(0))
        else:
            signals[:0] = [0] * value
        self._clocks[unit] = now + 1 + self._control

    def _signal(self, delay: int, unit: int, peer: int) -> None:
        clocks, link = self._clocks, 3 * unit + peer
        now = max(clocks[unit] + delay, clocks[_MARKS + link] + 1)
        clocks[unit] = now + self._control
        clocks[_MARKS + link] = marked = max(now + 1, clocks[_FREE + unit])
        if unit == _LOAD:
            # The mark follows the rows through their queue.
            passed = max(marked + self._queue_cycles - _ROW_CYCLES, clocks[_DATA_IN])
            clocks[_DATA_IN], signalled = passed + 1, passed + 2
        else:
            signalled = marked + (self._signal_cycles[peer] if unit == _COMPUTE else 1)
        self._signals[link].append(signalled)

    def _load(self, delay: int, rows: int, size: int, word_bytes: int) -> None:
        clocks = self._clocks
        taken = max(clocks[_LOAD] + delay + 1, clocks[_FREE + _LOAD])
        clocks[_LOAD], clocks[_FREE + _LOAD] = taken + self._control, taken + _ROW_CYCLES + rows
        requested = taken + _REQUEST_CYCLES
        if self._started is None:
            self._started = requested
        first = max(taken + self._queue_cycles, clocks[_DATA_IN], requested + self._latency) + 1
        cycles = self._reads.read(first - clocks[_READ], rows, size, word_bytes)
        clocks[_DATA_IN] = clocks[_READ] = first + cycles - 1

    def _store(self, delay: int, rows: int, size: int, group_bytes: int, drain: int) -> None:
        clocks = self._clocks
        taken = max(clocks[_STORE] + delay, clocks[_FREE + _STORE])
        clocks[_STORE], first = taken + self._control, taken + _QUEUE_CYCLES + 1
        # A piece is on the bus this long after it has gone.
        way = drain + 5
        pieces, last, backlog = self._writes.write(
            first + way - clocks[_WRITTEN], rows, size, group_bytes
        )
        clocks[_WRITTEN] = first + way + last
        # The last piece cannot go until the queue has a place for its beat.
        gone = max(first + pieces - 1, clocks[_WRITTEN] - backlog(WRITE_QUEUE_BEATS - 1) + 2)
        clocks[_FREE + _STORE] = gone + 4 + drain
