"""Records a run's progress over time and, on a small array, its first cycles for replay."""

from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import dropwhile

import numpy as np
from numpy.ma import MaskedArray

from ..backends.dispatch import drive, expected_cycles, plan_for
from ..backends.simulation import Simulation
from ..backends.surroundings import Surroundings
from ..hdl.design import Design
from ..hdl.engine.instructions import index_bits
from ..hdl.errors import InputError
from ..hdl.shells import TorusShell
from ..problem.request import Problem
from ..sim.compiled import compiled
from ..sim.machine import Machine

MAX_REPLAY_SIDE = 16
# The replay's window is about this many cell-cycles long, within these bounds in cycles.
_CELL_CYCLES, _LEAST_CYCLES, _MOST_CYCLES = 24_000, 96, 400
_SAMPLES = 200

_Registers = dict[str, np.ndarray]


@dataclass(frozen=True, kw_only=True)
class Frame:
    """The array on one cycle, where cycle 0 is the first multiply. Invalid numbers are masked.

    The dictionaries have the keys "a" and "b". A queue has a row for each lane, which ends with
    the operand that enters next. `sums` include this cycle's products.
    """

    cycle: int
    operands: dict[str, MaskedArray]
    queues: dict[str, MaskedArray]
    busy: np.ndarray
    sums: MaskedArray
    # These are running totals.
    reads: dict[str, int]
    sram_reads: dict[str, int]
    hops: dict[str, int]


def can_replay(design: Design) -> bool:
    """Whether the array is small, has feeders, and holds its operands in visible registers."""
    is_hidden = (
        design.cell_rows > 1 or design.dsp_products or (design.custom and design.custom.is_cell)
    )
    return max(design.rows, design.cols) <= MAX_REPLAY_SIDE and not (design.is_linked or is_hidden)


class _WindowIsFull(Exception):
    pass


class Trace:
    """The simulation calls it as it runs, and it returns the most cycles until its next call.

    `rerun(a, b)` traces the same design on other operands of the same shapes.
    """

    def __init__(
        self,
        machine: Machine,
        design: Design,
        expected_cycles: int,
        rerun: Callable[[np.ndarray, np.ndarray], "Trace"] | None = None,
    ) -> None:
        self._machine, self._design, self._rerun = machine, design, rerun
        self._samples = [self._counts()]
        self._stride = max(1, expected_cycles // _SAMPLES)
        self._window = int(np.clip(_CELL_CYCLES // design.cells, _LEAST_CYCLES, _MOST_CYCLES))
        # The cycles kept from before the first multiply. A torus loads and aligns for many.
        self._lead = self._window // 2 if isinstance(design.shell, TorusShell) else design.rows + 4
        self._seen: deque[tuple[int, _Registers]] = deque()
        self._hops = {"a": 0, "b": 0}
        self._is_recording = can_replay(design)
        self.is_cut = False

    def __call__(self) -> int:
        machine = self._machine
        macs = machine.event("macs")
        if machine.cycle >= self._samples[-1][0] + self._stride:
            self._samples.append(self._counts())
            if len(self._samples) > 2 * _SAMPLES:
                self._samples, self._stride = self._samples[::2], 2 * self._stride
        if not self._is_recording:
            return self._stride
        self._seen.append((machine.cycle, self._registers()))
        if not macs.count and len(self._seen) > self._lead:
            self._seen.popleft()
        if len(self._seen) >= self._window:
            self._is_recording = False
            if self._rerun is None:
                raise _WindowIsFull
        return 1

    def _counts(self) -> list[int]:
        a, b, macs, c = map(self._machine.event, ("a", "b", "macs", "c"))
        return [self._machine.cycle, a.count + b.count, macs.count, c.count, macs.cycles]

    @property
    def timeline(self) -> np.ndarray:
        """Rows of a cycle and the total reads, multiplies, writes and busy cycles by then."""
        rows = np.unique([*self._samples, self._counts()], axis=0)
        # The commands before the first read are no part of the job.
        return rows[np.count_nonzero(rows[:, 1] == 0) - 1 :]

    def _registers(self) -> _Registers:
        machine, design = self._machine, self._design
        names = (x for x in machine.layout.record if x.startswith(("array.", "a_skew.", "b_skew.")))
        now = {
            name.removeprefix("array."): machine[name].reshape(-1, design.cols)
            if name.startswith("array.")
            else machine[name]
            for name in names
            if name in machine.slots
        }
        for side in "ab":
            self._hops[side] += int(_hopping(design, now, side).sum())
            counts = [machine.event(x).count for x in (side, f"{side}_sram_reads")]
            now[f"{side}_counts"] = np.array([*counts, self._hops[side]])
        return now

    def frames(self) -> list[Frame]:
        """The frames from the first visible operand to the last multiply or the window's end."""
        return self._frames(self._machine)

    def _frames(self, finished: Machine) -> list[Frame]:
        """The last multiply comes from a `finished` run, because a rerun may stop in a stall."""
        design, macs = self._design, finished.event("macs")
        lag = isinstance(design.shell, TorusShell)
        first, last = macs.first - lag, macs.last - lag
        seen = [registers for _, registers in self._seen]
        ahead = design.multiplier_cycles + 1 + lag
        frames = [
            _frame(design, cycle - first, now, seen[index + lag], seen[index + ahead])
            for index, (cycle, now) in enumerate(list(self._seen)[:-ahead])
            if cycle <= last
        ]
        self.is_cut = bool(frames) and frames[-1].cycle < last - first
        return list(dropwhile(lambda x: not any(y.count() for y in places(x).values()), frames))

    def identities(self, shapes: dict[str, tuple[int, int]]) -> list[dict[str, np.ndarray]]:
        """For each frame, the index in its matrix of every operand in the cells and queues.

        Timing never depends on data, so the design runs again with the indices as its operands, one
        digit at a time. The keys are "a", "b", "a_queue" and "b_queue", and −1 is an empty place.
        """
        assert self._rerun
        bases = {"a": self._design.a.max + 1, "b": self._design.b.max + 1}
        numbers = {x: np.arange(np.prod(shape)).reshape(shape) for x, shape in shapes.items()}
        found: list[dict[str, np.ndarray]] = []
        weights = dict.fromkeys(bases, 1)
        while not found or any(weights[x] < numbers[x].size for x in bases):
            digits = (numbers[x] // min(weights[x], numbers[x].size) % bases[x] for x in "ab")
            frames = self._rerun(*digits)._frames(self._machine)
            found = found or [{} for _ in frames]
            for frame, so_far in zip(frames, found, strict=True):
                for name, values in places(frame).items():
                    worth = min(weights[name[0]], numbers[name[0]].size)
                    digit = values.filled(-1).astype(np.int64)
                    so_far[name] = np.where(digit < 0, -1, so_far.get(name, 0) + digit * worth)
            weights = {x: weights[x] * bases[x] for x in bases}
        return found


def start_trace(
    design: Design, surroundings: Surroundings, machine: Machine, problem: Problem
) -> Trace:
    def rerun(a: np.ndarray, b: np.ndarray) -> Trace:
        plan = plan_for(design, replace(problem, a=a, b=b), surroundings)
        trace = Trace(again := Machine(compiled(design)), design, cycles)
        # A trace with no `rerun` stops its run once its window is full. The product is not needed.
        with suppress(_WindowIsFull, InputError):
            drive(Simulation(again, design, tracer=trace), plan, surroundings)
        return trace

    cycles = expected_cycles(design, problem)
    return Trace(machine, design, cycles, rerun)


def places(frame: Frame) -> dict[str, MaskedArray]:
    return frame.operands | {f"{side}_queue": queue for side, queue in frame.queues.items()}


def _hopping(design: Design, now: _Registers, side: str) -> np.ndarray:
    """A mask of the operands that arrive from a neighbouring cell on this cycle."""
    if isinstance(design.shell, TorusShell):
        return np.asarray(now[f"{side}_moves"] & now[f"{side}_valid"])
    if not design.is_systolic:
        return np.zeros(0)
    if side == "a":
        return now["a_valid"][:, 1:]
    if design.weight_stationary:
        return np.asarray(now["load_now"][1:] & now["b_valid"][:-1])
    return now["b_valid"][1:]


def _frame(
    design: Design, cycle: int, now: _Registers, using: _Registers, later: _Registers
) -> Frame:
    codings, mac = {"a": design.a_coding, "b": design.b_coding}, "mac_" * (not design.is_systolic)
    held = {"a": f"{mac}a", "b": "weight" if design.weight_stationary else f"{mac}b"}
    shown = {"a": "a", "b": "b"} if isinstance(design.shell, TorusShell) else held

    def numbers(side: str, name: str) -> MaskedArray:
        values = codings[side].decoded(now[f"{name}_value"].astype(object))
        return MaskedArray(values, now[f"{name}_valid"] == 0)

    queues = {}
    if "a_skew.left" in now:
        # The engine's tile buffer holds a whole row for each lane.
        places = [now[f"a_skew.value{place}"][0] for place in range(design.rows)]
        count = (now["a_skew.left"][0] + 1) % (2 << index_bits(design.rows))
        is_empty = np.arange(design.rows) >= count[:, None]
        values = codings["a"].decoded(np.transpose(places).astype(object))
        queues["a"] = MaskedArray(values, is_empty)[:, ::-1]
    for side in ("b" if queues else "ab") * design.is_systolic:
        lines = numbers(side, f"{side}_skew.lane").T
        # The delay lines are a staircase, so the rest of their square is masked.
        queues[side] = MaskedArray(lines, np.tri(len(lines))[:, ::-1] == 0)
    busy = (using[f"{held['a']}_valid"] & using[f"{held['b']}_valid"]).astype(bool)
    kind = design.partial_sum if design.weight_stationary else design.sum
    total = "partial_value" if design.weight_stationary else f"{mac}sum"
    sums: MaskedArray = MaskedArray(
        kind.wrap(later[total].astype(object)), ~busy & design.weight_stationary
    )
    reads, sram_reads, hops = ({x: int(now[f"{x}_counts"][n]) for x in "ab"} for n in range(3))
    operands = {side: numbers(side, name) for side, name in shown.items()}
    return Frame(
        cycle=cycle,
        operands=operands,
        queues=queues,
        busy=busy,
        sums=sums,
        reads=reads,
        sram_reads=sram_reads,
        hops=hops,
    )
