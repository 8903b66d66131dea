"""A job as a testbench holds it: the words on the core's streams, or in the engine's memory."""

from dataclasses import dataclass

import numpy as np

from ..backends.simulation import Simulation
from ..backends.streams import run_streams
from ..backends.surroundings import Surroundings
from ..compiler.job import Write, plan_job, program_writes, start_writes
from ..compiler.plain import compile_plain, packed_buffers
from ..compiler.product import Product
from ..compiler.tiling import plan_streams
from ..hdl.axi import FLAG_SIGNALS, JOB_BITS
from ..hdl.design import Design
from ..hdl.engine.instructions import Buffer
from ..hdl.integers import INT8, IntType, ceil_div
from ..hdl.shells import LONG_BURST_BYTES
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
    """Random operands with ragged tiles in every direction, and the largest sums in one corner.

    An engine's rows of A are long enough for long bursts.
    """
    long_row = LONG_BURST_BYTES // design.a.container_bytes * design.is_engine
    m, k, n = design.rows + 1, min(design.max_k, 2 * design.rows + 1 + long_row), design.cols + 1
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


def engine_jobs(design: Design, a: np.ndarray, b: np.ndarray) -> dict[str, object]:
    """The template's values for two jobs on dense matrices. The second adds biases and requantises.

    The testbench lists only the words of main memory that are not zero.
    """
    (m, k), n, sums = a.shape, b.shape[1], _expected(design, a, b)
    # These biases centre the last row, and so cannot make any sum overflow.
    bias = np.where(np.abs(sums).max(axis=0) < design.result.max // 2, -sums[-1], 0)
    scale = (100 / np.maximum(np.abs(sums + bias)[-2:].max(axis=0), 1).astype(float)).astype("<f4")
    scaled = golden.finished_sums(sums, golden.Finish(bias=bias, scale=scale))
    inputs = {Buffer.A: to_bytes(a, design.a), Buffer.B: to_bytes(b, design.b)}
    inputs |= {Buffer.BIAS: to_bytes(bias, design.result), Buffer.SCALE: scale}

    writes, before, after = [], bytearray(), bytearray()
    for is_scaled, result in (False, to_bytes(sums, design.result)), (True, to_bytes(scaled, INT8)):
        product = Product(m=m, k=k, n=n, bias=is_scaled, requantize=is_scaled)
        job = compile_plain(design, product, {})
        buffers = packed_buffers(job, len(before), grain_bytes=1)
        writes.append(program_writes(job.program) + start_writes(design, buffers))
        given = b"".join(inputs[buffer].tobytes() for buffer in buffers if buffer in inputs)
        before += given + bytes(result.size)
        after += given + result.tobytes()

    def words(memory: bytearray) -> dict[int, int]:
        size = design.shell.bus_bytes
        starts = enumerate(range(0, len(memory), size))
        return {n: x for n, at in starts if (x := int.from_bytes(memory[at : at + size], "little"))}

    return {
        "writes": writes,
        "words": ceil_div(len(before), design.shell.bus_bytes),
        "before": words(before),
        "after": words(after),
        # These are far more cycles than the buses can rest for, and than the jobs can take.
        "quiet_cycles": 2000 + 100 * k,
        "patience": 100_000 + 500 * len(before),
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
