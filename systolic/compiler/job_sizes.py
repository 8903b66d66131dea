"""Cuts a product into jobs that fit a linked engine, so that few bytes cross the cable."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

from ..hdl.design import Design
from ..hdl.engine.latencies import shortest_tile_cycles
from ..hdl.errors import InputError
from ..hdl.integers import ceil_div

# A job's round trips take about as long as this many bytes.
_JOB_BYTES = 2000


@dataclass(frozen=True, kw_only=True, order=True)
class JobSizes:
    """A job takes up to `m` rows, `k` steps and `n` columns. All of K goes before the next results.

    With `keeps_b` the whole of B is on the chip. Otherwise an operand's block stays for as long as
    the jobs use it, and those of one block of rows, or else of columns, follow each other.
    """

    cost_bytes: int
    tile_cycles: int
    m: int
    k: int
    n: int
    keeps_b: bool
    by_rows: bool

    def results(self, m: int, n: int) -> Iterator[tuple[slice, slice]]:
        rows, cols = _cuts(m, self.m), _cuts(n, self.n)
        return product(rows, cols) if self.by_rows else ((r, c) for c in cols for r in rows)

    def steps(self, k: int) -> list[slice]:
        return _cuts(k, self.k)


def _cuts(size: int, most: int) -> list[slice]:
    return [slice(start, min(start + most, size)) for start in range(0, size, most)]


def _even_parts(size: int, most: int) -> set[int]:
    """The sizes, up to `most`, that cut `size` into some number of nearly equal parts."""
    return {ceil_div(size, ceil_div(size, part)) for part in range(1, min(size, most) + 1)}


def best_job_sizes(design: Design, m: int, k: int, n: int) -> JobSizes:
    """The cheapest on the cable, and of those the fastest on the chip."""
    shell, depth = design.shell, design.rows
    # An output-stationary array sums R rows at a time.
    height = 1 if design.weight_stationary else design.rows
    ms, ks, bands = ceil_div(m, height), ceil_div(k, depth), ceil_div(n, design.cols)
    a_bytes, b_bytes = m * k * design.a.container_bytes, k * n * design.b.container_bytes
    keeps_b = bands * k <= shell.b_words

    def choices() -> Iterator[JobSizes]:
        for job_ms in _even_parts(ms, min(shell.sum_rows, shell.a_words) // height):
            rows = min(job_ms * height, m)
            for job_bands in _even_parts(bands, shell.sum_rows // rows):
                b_tiles = ks if keeps_b else shell.b_words // (job_bands * min(depth, k))
                if most := min(shell.a_words // rows, b_tiles):
                    yield from orders(job_ms, ceil_div(ks, ceil_div(ks, most)), job_bands)

    def orders(job_ms: int, job_ks: int, job_bands: int) -> Iterator[JobSizes]:
        row_blocks = ceil_div(ms, job_ms)
        steps = ceil_div(ks, job_ks)
        col_blocks = ceil_div(bands, job_bands)
        beats, tiles = (job_ms, row_blocks * ks) if design.weight_stationary else (depth, ms * ks)
        for by_rows in True, False:
            a_loads = 1 if steps == 1 and by_rows else col_blocks
            b_loads = 1 if keeps_b or (steps == 1 and not by_rows) else row_blocks
            jobs = row_blocks * steps * col_blocks
            yield JobSizes(
                cost_bytes=a_loads * a_bytes + b_loads * b_bytes + jobs * _JOB_BYTES,
                tile_cycles=bands * tiles * max(beats, shortest_tile_cycles(design)),
                m=job_ms * height,
                k=job_ks * depth,
                n=job_bands * design.cols,
                keeps_b=keeps_b,
                by_rows=by_rows,
            )

    if (best := min(choices(), default=None)) is None:
        raise InputError(f"the memories of {design} cannot hold one tile of this job")
    return best
