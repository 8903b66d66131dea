"""Checks the options of the engine's output stage."""

from collections.abc import Sequence
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from ..hdl.design import Design
from ..hdl.errors import InputError, require_range
from ..hdl.integers import INT8
from ..sim.golden import Finish
from .operands import Operand


def three_zero_points(given: Sequence[int]) -> tuple[int, ...]:
    """Return the zero points of A, B and C. C's defaults to 0."""
    if np.shape(given) not in ((2,), (3,)) or not all(isinstance(z, Integral) for z in given):
        raise InputError(f"--zero-points takes integers for A, B and perhaps C, not {given!r}")
    return (*map(int, given), 0)[:3]


def require_zero_points_fit(design: Design, zeros: tuple[int, ...]) -> None:
    for name, zero, kind in zip("ABC", zeros, (design.a, design.b, INT8), strict=True):
        require_range(f"the zero point of {name}, which is {kind},", zero, kind.min, kind.max)


def checked_finish(
    design: Design,
    n: int,
    bias: ArrayLike | Operand | None,
    scale: ArrayLike | Operand | None,
    zeros: tuple[int, ...],
    relu: bool,
) -> Finish:
    """Check the zero points, bias and scale for a product of `n` columns."""
    a_zero, b_zero, c_zero = zeros
    require_zero_points_fit(design, zeros)
    if c_zero and scale is None:
        raise InputError("the result has a zero point only when --scale requantises it")
    biases = scales = None
    if bias is not None:
        biases = _per_column("the bias", bias, n).as_integers(design.result)[0]
    if scale is not None:
        with np.errstate(over="ignore"):
            scales = _per_column("the scale", scale, n).values.astype(np.float32)
        if not np.isfinite(scales).all():
            raise InputError("a scale is too large for float32")
    biases, scales = (None if x is None else np.resize(x, n) for x in (biases, scales))
    return Finish(a_zero=a_zero, b_zero=b_zero, bias=biases, scale=scales, c_zero=c_zero, relu=relu)


def _per_column(name: str, values: ArrayLike | Operand, n: int) -> Operand:
    operand = (
        values if isinstance(values, Operand) else Operand.checked(name, np.atleast_2d(values))
    )
    if operand.values.shape not in ((1, 1), (1, n), (n, 1)):
        shape = "×".join(map(str, operand.values.shape))
        raise InputError(
            f"{operand.name} is {shape}: it needs one value, or one for each of {n} columns"
        )
    return operand
