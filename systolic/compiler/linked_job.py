"""One job of a linked engine: where its operands lie in the scratchpad, and its program.

The host writes a lane at a time, so each array here has a row for each lane.
"""

from typing import NamedTuple

import numpy as np

from ..hdl.design import Design
from ..hdl.engine.instructions import Unit, value_bits
from ..hdl.engine.link_addresses import word_bytes
from ..hdl.integers import ceil_div
from . import block
from .assembler import ALWAYS, Program, Ragged


class LinkedJob(NamedTuple):
    """An `m` × `k` × `n` product of A, from word 0, and B, whose rows are `b_pitch` words apart.

    Result (i, j) is in lane j mod C of the sums, in row i + `m` × (j div C).
    """

    m: int
    k: int
    n: int
    b_start: int = 0
    b_pitch: int = 1
    b_zero: int = 0
    accumulates: bool = False


def _parts(design: Design, k: int) -> list[range]:
    """The steps of K in whole tiles, and then those of a last tile that is short.

    Each part is a block of its own, so that the host sends no padding for the short tile.
    """
    whole = k - k % design.rows
    return [part for part in (range(whole), range(whole, k)) if part]


def a_lanes(design: Design, a: np.ndarray) -> list[np.ndarray]:
    """Each part has a word for each tile, row after row. Lanes that it leaves out end sooner."""
    parts = [a[:, part] for part in _parts(design, a.shape[1])]
    return [
        np.concatenate([part[:, lane :: design.rows].ravel() for part in parts])
        for lane in range(design.rows)
    ]


def b_lanes(design: Design, b: np.ndarray) -> np.ndarray:
    """A word for each band, row after row. Zeros fill the last band, unless it is the only one."""
    cols = min(design.cols, b.shape[1])
    return np.pad(b, [(0, 0), (0, -b.shape[1] % cols)]).reshape(-1, cols).T


def compile_job(design: Design, job: LinkedJob) -> Program:
    program, a_start = Program(design), 0
    program.set(Unit.COMPUTE, sum=0)
    if job.b_zero:
        program.set(Unit.COMPUTE, b_zero=job.b_zero)
    for part in _parts(design, job.k):
        tiles = ceil_div(len(part), design.rows)
        b_start = job.b_start + part.start * job.b_pitch + block.b_lead(program, job.b_pitch)
        program.set(Unit.COMPUTE, a=a_start, b=b_start)
        block.set_pitches(program, tiles, job.b_pitch)
        m, k, n = (Ragged(size, size, ALWAYS) for size in (job.m, len(part), job.n))
        block.multiply(
            program,
            block.Block(m=m, k=k, n=n, a_pitch=tiles),
            (0, job.b_zero),
            starts=None if job.accumulates or part.start else ALWAYS,
        )
        a_start += job.m * tiles
    return program


def program_bytes(program: Program) -> bytes:
    """The program as the link writes it."""
    bits, size = value_bits(program.design), word_bytes(program.design)
    numbers = (word.control << bits | word.value % 2**bits for word in program.words(Unit.COMPUTE))
    return b"".join(number.to_bytes(size, "little") for number in numbers)


def self_test_program(design: Design) -> bytes:
    # Imported here, because it loads Amaranth.
    from ..boards.self_test import tested_shape

    return program_bytes(compile_job(design, LinkedJob(*tested_shape(design))))
