"""Products of matrices that are stored row by row, as the C driver and `compile` take them."""

from collections.abc import Mapping
from typing import NamedTuple

from ..hdl.design import Design
from ..hdl.engine.instructions import Buffer, count_bits
from .arithmetic import Number
from .assembler import Program
from .blocking import best_blocking
from .product import Product, compile_product, matrices, plain_strides, span_bytes


class PlainJob(NamedTuple):
    """A program, and the bytes of each buffer that it uses. Both must be below 2³²."""

    program: Program
    span_bytes: dict[Buffer, Number]
    result_rows_overlap: Number


def most_size(design: Design) -> int:
    """The largest M, K or N for which every loop is sure to fit its counter."""
    return 1 << count_bits(design) - 1


def compile_plain(
    design: Design, product: Product, row_strides: Mapping[Buffer, Number]
) -> PlainJob:
    """A matrix is dense if its stride is 0, or is not given."""
    blocking = best_blocking(design, product.m, product.k, product.n)
    strides, spans, dense = {}, {}, {}
    for buffer, matrix in matrices(design, product, blocking).items():
        stride = row_strides.get(buffer, 0)
        strides[buffer] = plain_strides(matrix, stride)
        # Segments do not change a plain matrix's span, so C can check that before any blocking.
        uncut = matrix._replace(segment=1)
        spans[buffer] = span_bytes(uncut, plain_strides(uncut, stride))
        dense[buffer] = plain_strides(uncut)
    program = compile_product(design, product, blocking, strides)
    return PlainJob(program, spans, strides[Buffer.C].row < dense[Buffer.C].row)


def packed_buffers(job: PlainJob, start: int, grain_bytes: int) -> dict[Buffer, range]:
    """The buffers that a job uses, in order from `start`, each a multiple of a grain after it."""
    buffers = {}
    for buffer, size in job.span_bytes.items():
        if size:
            buffers[buffer] = range(start, start + size)
            start += size + -size % grain_bytes
    return buffers
