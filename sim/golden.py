"""The golden model: what the machine must compute, and when. It shares no logic with the RTL."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from ..hdl.design import Design
from ..hdl.integers import INT8, IntType, ceil_div
from .integers import array_type

_FLOAT32_BITS, _FLOAT64_BITS = 24, 53


def product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The exact product of integer matrices: int64, or Python's integers if it could be wider.

    Floating point is exact while every sum stays below 2⁵³, and BLAS is a hundred times as fast as
    numpy's integer loop. So the operands are cut into limbs that are small enough for that.
    """
    a_bits, b_bits = _bits(a), _bits(b)
    sum_bits = a_bits + b_bits + len(b).bit_length()
    room = _FLOAT64_BITS - len(b).bit_length()
    if a_bits + b_bits <= room:
        return np.asarray(a.astype(np.float64) @ b.astype(np.float64), np.int64)
    step = room // 2
    total = np.zeros((len(a), b.shape[1]), array_type(IntType(sum_bits + 1)))
    b_limbs = _limbs(b, b_bits, step)
    for a_shift, a_limb in _limbs(a, a_bits, step):
        for b_shift, b_limb in b_limbs:
            total += (a_limb @ b_limb).astype(np.int64).astype(total.dtype) << a_shift + b_shift
    return total


def _limbs(matrix: np.ndarray, bits: int, step: int) -> list[tuple[int, np.ndarray]]:
    wide = matrix.astype(np.int64)
    sign, magnitude = np.sign(wide).astype(np.float64), np.abs(wide)
    return [(low, sign * (magnitude >> low & (1 << step) - 1)) for low in range(0, bits, step)]


@dataclass(frozen=True, kw_only=True)
class Finish:
    """What an engine's output stage does to a product. The defaults do nothing.

    `bias` (integers) and `scale` (float32) have a value for each column. With a scale, each sum is
    multiplied by it exactly, rounded with ties to even, moved by `c_zero` and saturated to int8.
    """

    a_zero: int = 0
    b_zero: int = 0
    bias: np.ndarray | None = None
    scale: np.ndarray | None = None
    c_zero: int = 0
    relu: bool = False


def finished_product(a: np.ndarray, b: np.ndarray, finish: Finish) -> np.ndarray:
    a, b = (x.astype(np.int64) - z if z else x for x, z in ((a, finish.a_zero), (b, finish.b_zero)))
    return finished_sums(product(a, b), finish)


def finished_sums(sums: np.ndarray, finish: Finish) -> np.ndarray:
    """Finish sums from which the zero points of A and B have already been taken."""
    if finish.bias is not None:
        sums = sums.astype(array_type(IntType(_bits(sums, finish.bias) + 2))) + finish.bias
    if finish.scale is not None:
        sums = _scaled(sums, finish.scale)
    if finish.relu:
        sums = np.maximum(sums, 0)
    return sums if finish.scale is None else np.clip(sums + finish.c_zero, INT8.min, INT8.max)


def _scaled(sums: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Scale the sums exactly and round ties to even. Clip at ±512, well beyond int8's range."""
    if _bits(sums) + _FLOAT32_BITS <= _FLOAT64_BITS:
        return np.asarray(np.rint(np.clip(sums.astype(np.float64) * scale, -512, 512)), np.int64)
    exact = sums.astype(object) * np.array([Fraction(float(factor)) for factor in scale])
    return np.asarray(np.frompyfunc(round, 1, 1)(np.clip(exact, -512, 512)), np.int64)


def _bits(*arrays: np.ndarray) -> int:
    """Return the bit length of the largest magnitude in the arrays."""
    return max(max(-int(x.min()), int(x.max()), 1).bit_length() for x in arrays)


@dataclass(frozen=True)
class Schedule:
    """Where and when A[i][k] meets B[k][j]: each array is indexed [i, k, j].

    Cycle 0 is the first multiply. The inputs are always offered, and the output always taken.
    """

    cycle: np.ndarray
    row: np.ndarray
    col: np.ndarray


def schedule(design: Design, m: int, k: int, n: int) -> Schedule:
    rows, cols = design.rows, design.cols
    i, step, j = np.indices((m, k, n))
    if design.weight_stationary:
        # A tile lasts for its rows of A, or as long as the next weights take to load.
        bounds = np.array(design.row_blocks(m))
        periods, tiles = np.maximum(np.diff(bounds), rows), ceil_div(k, rows)
        block = np.searchsorted(bounds, i, side="right") - 1
        earlier_blocks = j // cols * periods.sum() + (np.cumsum(periods) - periods)[block]
        sent = earlier_blocks * tiles + step // rows * periods[block] + i - bounds[block]
        row = step % rows
    else:
        # A tile starts as the one before ends. Only its last beat waits for that one to drain.
        tile, period = i // rows * ceil_div(n, cols) + j // cols, max(k, 2 * rows)
        early = (tile > 0) & (step < k - 1)
        sent = tile * period + step - early * (period - k)
        row = i % rows
    return Schedule(sent + row + j % cols, row, j % cols)
