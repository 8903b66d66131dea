"""The driver of a linked engine. It is the same for a simulation and for a board on a cable."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np

from ...boards.link.bus import Burst, Bus
from ...compiler.linked import LinkedPlan
from ...compiler.linked_job import LinkedJob, a_lanes, b_lanes, compile_job, program_bytes
from ...hdl.engine.identity import IDENTITY_BYTES, Identity
from ...hdl.engine.link_addresses import (
    STATUS,
    Page,
    Window,
    address,
    pack,
    registers,
    unpack,
    word_bytes,
)
from ...hdl.engine.registers import ERRORS, Error
from ...hdl.integers import INT8, IntType, ceil_div
from ...sim.integers import array_type, from_bytes, to_bytes
from ..protocol import ChipReport
from .weights import Weights

_READ_STATUS = Burst.read(
    address(Window.CONTROL, Page.STATUS), sum(f.size for f in STATUS.values())
)
_REGISTERS = address(Window.CONTROL, Page.REGISTERS)
_MOST_POLLS = 300


def identify(bus: Bus) -> Identity:
    (page,) = bus.run([Burst.read(address(Window.CONTROL, Page.IDENTITY), IDENTITY_BYTES)])
    return Identity.from_bytes(page)


class Driver:
    """Runs a plan. It trusts nothing that an earlier program left, but for labelled weights."""

    def __init__(self, bus: Bus, plan: LinkedPlan) -> None:
        self._bus, self._design, self._plan = bus, plan.design, plan
        self._fields = registers(plan.design)
        self._held: dict[object, object] = {}
        self._program = b""
        counters = ["cycles", "busy_cycles", *["toggles"] * plan.design.shell.counts_toggles]
        self.report = ChipReport(counters=dict.fromkeys(counters, 0))

    def multiply(self, progress: Callable[[int], None] = lambda macs: None) -> np.ndarray:
        """`progress` is told the MACs done, after each job."""
        design, plan, sizes = self._design, self._plan, self._plan.sizes
        (m, k), n, macs = plan.a.shape, plan.b.shape[1], 0
        self._parity = self._when_idle()["parity"]
        kept_start = self._keep_weights()
        product = np.empty((m, n), array_type(design.result))
        for rows, cols in sizes.results(m, n):
            for steps in sizes.steps(k):
                a, b = plan.a[rows, steps], plan.b[steps, cols]
                loads: list[Burst] = []
                if self._is_new(Window.A, rows, steps):
                    loads += _fills(Window.A, design.a, a_lanes(design, a))
                if kept_start is None:
                    start, pitch = 0, ceil_div(b.shape[1], design.cols)
                    if self._is_new(Window.B, steps, cols):
                        loads += _fills(Window.B, design.b, b_lanes(design, b))
                else:
                    pitch = ceil_div(n, design.cols)
                    start = kept_start + steps.start * pitch + cols.start // design.cols
                job = LinkedJob(len(a), len(b), b.shape[1], start, pitch, plan.b_zero)
                self._run(loads, job._replace(accumulates=steps.start > 0))
                progress(macs := macs + a.size * b.shape[1])
            product[rows, cols] = self._results(rows, cols)
        return product

    def _is_new(self, memory: object, *contents: object) -> bool:
        is_new, self._held[memory] = self._held.get(memory) != contents, contents
        return is_new

    def _when_idle(self) -> dict[str, int]:
        for _ in range(_MOST_POLLS):
            if not (fields := unpack(STATUS, self._bus.run([_READ_STATUS])[0]))["busy"]:
                return fields
        raise RuntimeError(f"{self._design} has hung")

    def _keep_weights(self) -> int | None:
        """If all of B fits, make sure that it is on the chip, and return its first word."""
        design, weights = self._design, Weights(self._bus, self._design)
        if not self._plan.sizes.keeps_b:
            weights.make_room(design.shell.b_words)
            return None
        lanes = b_lanes(design, self._plan.b)
        image, words = to_bytes(lanes, design.b).tobytes(), lanes.shape[1]
        if (start := weights.find(image, words)) is None:
            start = weights.make_room(words)
            self._bus.run(list(_fills(Window.B, design.b, lanes, start)))
            weights.note(image, start, words)
        else:
            self.report.weights_were_on_chip = True
        return start

    def _program_writes(self, job: LinkedJob) -> list[Burst]:
        """Write the job's program, from the first word that differs from the chip's to the last."""
        program, size = program_bytes(compile_job(self._design, job)), word_bytes(self._design)
        held, self._program = self._program, program + self._program[len(program) :]
        places = range(0, len(program), size)
        if not (new := [x for x in places if program[x : x + size] != held[x : x + size]]):
            return []
        first, end = new[0], new[-1] + size
        return [Burst(address(Window.CONTROL, Page.PROGRAM, first), program[first:end])]

    def _run(self, loads: list[Burst], job: LinkedJob) -> None:
        """The start goes only once all that the job needs is known to have arrived."""
        if writes := loads + self._program_writes(job):
            self._bus.run(writes)
        self._bus.run([Burst(address(Window.CONTROL, Page.START, self._parity), b"\0")])
        self._bus.wait(self._design.least_cycles(job.m, job.k, job.n))
        status = self._when_idle()
        if self._design.shell.counts_toggles:
            # The count is still being added up when a job ends.
            status = self._when_idle()
        if error := Error(status["error"]):
            raise RuntimeError(f"the engine reports {error.name}: {ERRORS[error]}")
        self._parity ^= 1
        self.report.jobs += 1
        for name in self.report.counters:
            self.report.counters[name] += status[name]

    def _results(self, rows: slice, cols: slice) -> np.ndarray:
        design, plan = self._design, self._plan
        m, columns = rows.stop - rows.start, plan.columns[cols]
        kind = INT8 if columns[0]["requantize"] else design.result
        order = sorted(range(len(columns)), key=lambda column: column % design.cols)
        reads = []
        for column in order:
            band, lane = divmod(column, design.cols)
            place = address(Window.RESULTS, lane, band * m * kind.container_bytes)
            setup = Burst(_REGISTERS, pack(self._fields, **columns[column]))
            reads.append(Burst.read(place, m * kind.container_bytes, setup))
        data = b"".join(self._bus.run(_joined(reads)))
        values = from_bytes(np.frombuffer(data, np.uint8).reshape(len(columns), m, -1), kind)
        return values[np.argsort(order)].T


def _fills(
    window: Window, kind: IntType, lanes: Iterable[np.ndarray], start: int = 0
) -> Iterator[Burst]:
    for lane, words in enumerate(lanes):
        if words.size:
            place = address(window, lane, start * kind.container_bytes)
            yield Burst(place, to_bytes(words, kind).tobytes())


def _joined(reads: list[Burst]) -> list[Burst]:
    """Neighbours that have the same setup become one."""
    joined = reads[:1]
    for read in reads[1:]:
        last = joined[-1]
        if (last.address + len(last.data), last.setup) == (read.address, read.setup):
            joined[-1] = replace(last, data=last.data + read.data)
        else:
            joined.append(read)
    return joined
