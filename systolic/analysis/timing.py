"""The cycles that a program takes on the engine, from its words and the gateware's fixed delays.

The program's nest of loops is followed in the order of the work, with a clock for each part of each
unit. A loop stops being followed once its iterations all move those clocks alike.
"""

from collections.abc import Callable, Sequence
from operator import sub

from ..compiler.assembler import Loop, Program
from ..hdl.engine import latencies
from ..hdl.engine.instructions import Unit, control_cycles
from ..hdl.engine.latencies import WRITE_QUEUE_BEATS
from .steps import Action, Effect, Steps
from .transfers import Channel

_LOAD, _COMPUTE, _STORE = map(int, Unit)
# The clocks. Each unit's sequencer and its instructions are at its own number, and 3 after that.
_FREE, _DATA_IN, _READ, _WRITTEN, _MARKS = 3, 6, 7, 8, 9
# A loop that has not settled after this many iterations goes on as its last `_SPAN` did.
_MOST_ITERATIONS, _SPAN = 15, 12

# From a unit's taking an instruction until it is free of its first row, and until that row is on
# the bus, and until it can leave the queue of rows, which takes longer if that is deep.
_ROW_CYCLES, _REQUEST_CYCLES, _QUEUE_CYCLES, _DEEP_CYCLES = 4, 9, 8, 2


class Timing:
    """Follows one program. Every row in main memory must start on a beat, or lie within one."""

    def __init__(self, program: Program, bandwidth: int, latency: int) -> None:
        design = self._design = program.design
        self._root, self._latency, self._control = program.root, latency, control_cycles(design)
        self._reads, self._writes = (Channel(design.shell.bus_bytes, bandwidth) for _ in "rw")
        self._steps = Steps(design)
        self._methods: list[Callable] = [getattr(self, f"_{x.name.lower()}") for x in Action]
        self._actions: dict[tuple[Loop, int, int], list[tuple[Callable, tuple]]] = {}
        self._clocks = [0] * (_MARKS + len(Unit) ** 2)
        self._signals: list[list[int]] = [[] for _ in range(len(Unit) ** 2)]
        self._started: int | None = None
        self._queue_cycles = _QUEUE_CYCLES + _DEEP_CYCLES * latencies.is_deep(
            design.shell.rows_in_flight
        )
        self._signal_cycles = {
            _LOAD: latencies.operands_read_cycles(design),
            _STORE: latencies.sums_written_cycles(design),
        }

    def cycles(self) -> int:
        """From the first read request to the last beat that is written."""
        self._repeat(self._root, [(0, 0, 1)])
        assert self._started is not None
        return self._clocks[_WRITTEN] - self._started + 1

    def _repeat(self, loop: Loop, runs: list[tuple[int, int, int]]) -> None:
        for firsts, lasts, left in runs:
            if (actions := self._actions.get(key := (loop, firsts, lasts))) is None:
                steps = self._steps.of(loop, firsts, lasts)
                actions = self._actions[key] = [(self._methods[x], given) for x, given in steps]
            states = [self._state()] if left > 2 else []
            while left:
                for action, arguments in actions:
                    action(*arguments)
                if (left := left - 1) and states:
                    states.append(self._state())
                    left -= self._skip(states, left)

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

    def _pass(self, compute: Effect, load: int, later: int, store: int) -> None:
        clocks, (a, b, c, d) = self._clocks, compute
        t, free = clocks[_COMPUTE], clocks[_FREE + _COMPUTE]
        clocks[_COMPUTE], clocks[_FREE + _COMPUTE] = (
            max(t + a, free + b) + later,
            max(t + c, free + d),
        )
        clocks[_LOAD] += load
        clocks[_STORE] += store

    def _wait(self, delay: int, unit: int, peer: int, value: int) -> None:
        now, signals = self._clocks[unit] + delay, self._signals[3 * peer + unit]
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
        gone = max(first + pieces - 1, clocks[_WRITTEN] - backlog(WRITE_QUEUE_BEATS - 2) + 3)
        clocks[_FREE + _STORE] = gone + 4 + drain
