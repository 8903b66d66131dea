"""Runs a job's streams through the compiled core."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from .driver import Job
from .hdl.errors import InputError
from .sim.machine import Machine

# Python looks in this often, for progress and Ctrl-C. Longer than any design's latency.
_CELL_CYCLES_PER_CALL = 2**26
_MIN_CYCLES_PER_CALL = 2048


@dataclass(frozen=True)
class Pauses:
    """The share of cycles on which each input has nothing to offer, and the output is not taken."""

    input_gaps: float = 0
    output_stalls: float = 0
    seed: int = 0

    def __post_init__(self) -> None:
        for name, share in ("input-gaps", self.input_gaps), ("output-stalls", self.output_stalls):
            if not 0 <= share <= 0.99:
                raise InputError(f"--{name} must be from 0 to 0.99, not {share}")
        if self.seed < 0:
            raise InputError(f"--seed must not be negative, and is {self.seed}")


def load(machine: Machine, job: Job, pauses: Pauses) -> None:
    """Put the job on the machine's streams."""
    machine.feed("a", job.a.beats, job.a.runs)
    machine.feed("b", job.b.beats, job.b.runs)
    machine.collect("c", job.c)
    shares = pauses.input_gaps, pauses.input_gaps, pauses.output_stalls
    for index, (stream, share) in enumerate(zip("abc", shares, strict=True)):
        if share:
            machine.pause(stream, share, seed=3 * pauses.seed + index)


def finish(
    machine: Machine,
    job: Job,
    *,
    watchers: Sequence[Callable[[], None]] = (),
    progress: Callable[[int], None] = lambda macs: None,
) -> None:
    """Run until the last result is out. Watchers are called after every cycle."""
    cycles = max(_CELL_CYCLES_PER_CALL // (job.design.cells + 256), _MIN_CYCLES_PER_CALL)
    while not machine.collected("c"):
        before = machine.beats_moved
        if watchers:
            for _ in range(_MIN_CYCLES_PER_CALL):
                machine.run(1)
                for watch in watchers:
                    watch()
                if machine.collected("c"):
                    break
        else:
            machine.run(cycles)
        if machine.beats_moved == before:
            raise RuntimeError(f"the core has hung, at cycle {machine.cycle:,}, on {job.design}")
        progress(machine.event("macs").count)
