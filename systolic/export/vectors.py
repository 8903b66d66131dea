"""A job as a testbench holds it: the words on the core's streams, or in the engine's memory."""

from dataclasses import dataclass

import numpy as np

from ..backends.simulation import Simulation
from ..backends.streams import run_streams
from ..backends.surroundings import Surroundings
from ..compiler.job import Write, plan_job
from ..compiler.tiling import plan_streams
from ..hdl.axi import FLAG_SIGNALS, JOB_BITS
from ..hdl.design import Design
from ..hdl.engine.instructions import Buffer
from ..hdl.integers import IntType
from ..sim import golden
from ..sim.compiled import compiled
from ..sim.integers import to_bytes
from ..sim.machine import Machine


@dataclass(frozen=True)
class Stream:
    """A stream's beats. Each word packs the `fields` of one beat, with the first field lowest."""

    name: str
    port: str
    fields: dict[str, int]
    words: list[int]

    @property
    def width(self) -> int:
        return sum(self.fields.values())


def testing_operands(design: Design) -> tuple[np.ndarray, np.ndarray]:
    """Random operands with ragged tiles in every direction, and the largest sums in one corner."""
    m, k, n = design.rows + 1, min(design.max_k, 2 * design.rows + 1), design.cols + 1
    rng = np.random.default_rng(0)
    a = rng.integers(design.a.min, design.a.max, (m, k), endpoint=True)
    b = rng.integers(design.b.min, design.b.max, (k, n), endpoint=True)
    a[0], a[1], b[:, 0], b[:, 1] = design.a.min, design.a.max, design.b.min, design.b.max
    return a, b


def _expected(design: Design, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The exact product or, for an approximate multiplier, the simulated one."""
    if not design.is_approximate:
        return golden.product(a, b)
    core = design.core()
    job = plan_streams(core, a, b)
    run_streams(Simulation(Machine(compiled(core)), core), job, Surroundings())
    return job.product()


def engine_run(
    design: Design, a: np.ndarray, b: np.ndarray
) -> tuple[list[Write], np.ndarray, np.ndarray]:
    """Return a job's register writes, and main memory before and after it."""
    job = plan_job(design, a, b, golden.Finish())
    before = job.memory.copy()
    job.put(Buffer.C, to_bytes(_expected(design, a, b), design.result))
    return job.writes, before, job.memory


def engine_job(design: Design, a: np.ndarray, b: np.ndarray) -> dict[str, object]:
    """The template's values for the engine's testbench, which lists only non-zero words."""

    def words(memory: np.ndarray) -> dict[int, int]:
        rows = memory.reshape(-1, design.shell.bus_bytes)
        return {int(n): int.from_bytes(rows[n], "little") for n in np.flatnonzero(rows.any(axis=1))}

    writes, before, after = engine_run(design, a, b)
    result_bytes = len(a) * b.shape[1] * design.result.container_bytes
    return {
        "writes": writes,
        "words": before.size // design.shell.bus_bytes,
        "before": words(before),
        "after": words(after),
        # Far more cycles than two jobs take, even at a byte a cycle.
        "patience": 4000 + 40 * (result_bytes + 4 * (a.size + b.size)),
    }


def streams(design: Design, a: np.ndarray, b: np.ndarray) -> list[Stream]:
    """The core's streams for one job: A, B, the expected C and, for the torus, its commands."""
    job = plan_streams(design, a, b)
    found = [
        _stream("a", "s_axis_a", job.feeds["a"].in_order(), design.a),
        _stream("b", "s_axis_b", job.feeds["b"].in_order(), design.b),
        _stream("c", "m_axis_c", job.beats_of(_expected(design, a, b)), design.sum),
    ]
    if "job" in job.feeds:
        words = [int.from_bytes(beat.tobytes(), "little") for beat in job.feeds["job"].in_order()]
        found.append(Stream("job", "s_axis_job", {"tdata": JOB_BITS}, words))
    return found


def _stream(name: str, port: str, beats: np.ndarray, kind: IntType) -> Stream:
    element_bytes = kind.container_bytes
    lanes = beats["values"].shape[1] // element_bytes
    keep = np.unpackbits(beats["keep"], axis=1, count=lanes, bitorder="little")
    fields = {
        "tdata": np.unpackbits(beats["values"], axis=1, bitorder="little"),
        "tkeep": keep.repeat(element_bytes, axis=1),
    }
    fields |= {FLAG_SIGNALS[flag]: beats[flag] for flag in (beats.dtype.names or ())[2:]}
    packed = np.packbits(np.hstack(list(fields.values())), axis=1, bitorder="little")
    widths = {field: bits.shape[1] for field, bits in fields.items()}
    return Stream(name, port, widths, [int.from_bytes(row, "little") for row in packed])
