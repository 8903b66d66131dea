"""A job for an engine with main memory: its program, its buffers, and the writes that start it."""

from dataclasses import dataclass, replace

import numpy as np

from ..hdl.design import Design
from ..hdl.engine.instructions import PROGRAM_WORDS, Buffer, Unit, design_key
from ..hdl.engine.registers import OFFSETS
from ..hdl.errors import InputError
from ..hdl.integers import INT8, IntType, ceil_div
from ..sim.golden import Finish
from ..sim.integers import from_bytes, to_bytes
from .assembler import Program
from .blocking import Blocking, best_blocking
from .product import Matrix, Product, Strides, compile_product, matrices, span_bytes

_PAGE_BYTES = 4096

# The offset of a register, and the value to write to it.
Write = tuple[int, int]


def beat_bytes(row_bytes: int, bus_bytes: int) -> int:
    """A row within one beat gets a beat no wider than it needs."""
    return min(bus_bytes, 1 << (row_bytes - 1).bit_length())


def aligned_strides(matrix: Matrix, bus_bytes: int) -> Strides:
    """Pad each segment of a row so that it starts on a beat, or else lies within one."""
    size = matrix.segment * matrix.element_bytes
    grain = beat_bytes(size, bus_bytes)
    segment = ceil_div(size, grain) * grain
    row = span_bytes(matrix._replace(rows=1), Strides(0, segment))
    return Strides(ceil_div(row, grain) * grain, segment)


def program_writes(program: Program) -> list[Write]:
    """The register writes, as (offset, value), that put a program in the engine."""
    writes = []
    for unit in Unit:
        writes.append((OFFSETS["program_address"], unit * PROGRAM_WORDS))
        for word in program.words(unit):
            writes.append((OFFSETS["program_value"], word.value % 2**32))
            writes.append((OFFSETS["program_control"], word.control))
    return writes


def start_writes(design: Design, buffers: dict[Buffer, range]) -> list[Write]:
    """The writes that declare a job's buffers, enable the interrupt and start its program."""
    values = {}
    for buffer in Buffer:
        name, area = buffer.name.lower(), buffers.get(buffer, range(0))
        values[f"{name}_address_high"], values[f"{name}_address"] = divmod(area.start, 2**32)
        values[f"{name}_bytes"] = len(area)
    values |= {"done": 0, "error": 0, "interrupt": 1, "start": design_key(design)}
    return [(OFFSETS[name], value) for name, value in values.items()]


def require_sums_fit(design: Design, k: int, *, has_zero_points: bool) -> None:
    design.require_k(k)
    if has_zero_points and k > design.max_k_with_zero_points:
        raise InputError(
            f"with zero points, K = {k:,} could overflow {design.result}: this design holds "
            f"{design.max_k_with_zero_points:,}, and a larger --max-k widens its results"
        )


@dataclass(frozen=True)
class Job:
    """A compiled product, and the main memory that holds its `buffers`."""

    program: Program
    product: Product
    blocking: Blocking
    matrices: dict[Buffer, Matrix]
    strides: dict[Buffer, Strides]
    buffers: dict[Buffer, range]
    memory: np.ndarray

    @property
    def writes(self) -> list[Write]:
        return program_writes(self.program) + start_writes(self.program.design, self.buffers)

    @property
    def passes(self) -> int:
        """How many times the array multiplies each pair: a zero point doubles it."""
        return (1 + bool(self.product.a_zero)) * (1 + bool(self.product.b_zero))

    @property
    def result_type(self) -> IntType:
        return INT8 if self.product.requantize else self.program.design.result

    def _segments(self, buffer: Buffer) -> list[tuple[np.ndarray, slice]]:
        """Views of a matrix's whole segments and of its last, and which bytes of a row each is."""
        matrix, strides = self.matrices[buffer], self.strides[buffer]
        size, whole = matrix.segment * matrix.element_bytes, matrix.columns // matrix.segment
        rest = matrix.columns * matrix.element_bytes - whole * size
        views = []
        for first, count, length in (0, whole, size), (whole, int(rest > 0), rest):
            region = self.memory[self.buffers[buffer].start + first * strides.segment :]
            shape = matrix.rows, count, length
            view = np.lib.stride_tricks.as_strided(region, shape, (*strides, 1))
            views.append((view, slice(first * size, first * size + count * length)))
        return views

    def put(self, buffer: Buffer, raw: np.ndarray) -> None:
        """Store a matrix that has its elements' bytes on its last axis."""
        rows = raw.reshape(self.matrices[buffer].rows, -1)
        for view, part in self._segments(buffer):
            view[:] = rows[:, part].reshape(view.shape)

    def result(self) -> np.ndarray:
        m, n = self.product.m, self.product.n
        rows = np.empty((m, n * self.result_type.container_bytes), np.uint8)
        for view, part in self._segments(Buffer.C):
            rows[:, part] = view.reshape(m, -1)
        return from_bytes(rows.reshape(m, n, -1), self.result_type)


def plan_job(
    design: Design, a: np.ndarray, b: np.ndarray, finish: Finish, *, overlap: bool = True
) -> Job:
    require_sums_fit(design, len(b), has_zero_points=bool(finish.a_zero or finish.b_zero))
    finish = fold_a_zero(design, b, finish)
    product = Product(
        m=len(a),
        k=len(b),
        n=b.shape[1],
        a_zero=finish.a_zero,
        b_zero=finish.b_zero,
        c_zero=finish.c_zero,
        bias=finish.bias is not None,
        requantize=finish.scale is not None,
        relu=finish.relu,
        serial=not overlap,
    )
    blocking = best_blocking(design, product.m, product.k, product.n)
    held = matrices(design, product, blocking)
    strides = {x: aligned_strides(matrix, design.shell.bus_bytes) for x, matrix in held.items()}
    buffers, end = {}, 0
    for buffer, matrix in held.items():
        buffers[buffer] = area = range(end, end + span_bytes(matrix, strides[buffer]))
        end = ceil_div(area.stop, _PAGE_BYTES) * _PAGE_BYTES
    if end >= 2**32:
        raise InputError(f"the job takes {end:,} bytes, and a simulated main memory has 4 GiB")

    program = compile_product(design, product, blocking, strides)
    job = Job(program, product, blocking, held, strides, buffers, np.zeros(end, np.uint8))
    job.put(Buffer.A, to_bytes(a, design.a))
    job.put(Buffer.B, to_bytes(b, design.b))
    if finish.bias is not None:
        job.put(Buffer.BIAS, to_bytes(finish.bias, design.result))
    if finish.scale is not None:
        job.put(Buffer.SCALE, finish.scale.astype("<f4").view(np.uint8))
    return job


def fold_a_zero(design: Design, b: np.ndarray, finish: Finish) -> Finish:
    """Put A's zero point in the biases, if they can hold it, so that it costs the array nothing."""
    if not finish.a_zero:
        return finish
    b_sums = b.sum(axis=0, dtype=np.int64).astype(object) - len(b) * finish.b_zero
    bias = (0 if finish.bias is None else finish.bias.astype(object)) - finish.a_zero * b_sums
    if design.result.min <= bias.min() and bias.max() <= design.result.max:
        return replace(finish, a_zero=0, bias=bias)
    return finish
