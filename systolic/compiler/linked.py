"""Plans a product for a linked engine: the size of its jobs, and its output lane's settings."""

import math
from dataclasses import dataclass

import numpy as np

from ..hdl.design import Design
from ..hdl.engine.link_addresses import FACTOR_BITS
from ..hdl.errors import InputError
from ..hdl.integers import IntType
from ..problem.zero_points import signedness_shift, zero_point_terms
from ..sim.golden import Finish
from .job_sizes import JobSizes, best_job_sizes


@dataclass(frozen=True)
class LinkedPlan:
    """`a`, `b` and `b_zero` are in the array's types. `columns` has each column's registers.

    A's zero point is in their biases. B's takes a second pass through the array, unless it is 0.
    """

    design: Design
    a: np.ndarray
    b: np.ndarray
    b_zero: int
    columns: list[dict[str, int]]
    sizes: JobSizes

    @property
    def passes(self) -> int:
        return 1 + bool(self.b_zero)


def plan_linked(design: Design, a: np.ndarray, b: np.ndarray, finish: Finish) -> LinkedPlan:
    design.require_k(len(b))
    a, a_zero = _shifted(a, finish.a_zero, design.a)
    b, b_zero = _shifted(b, finish.b_zero, design.b)
    bias = 0 if finish.bias is None else finish.bias.astype(object)
    a_most = max(int(a.max()) - a_zero, a_zero - int(a.min()))
    reach = a_most * np.abs(b - b_zero).sum(axis=0).astype(object)
    if (reach + bias).max() > design.result.max or (bias - reach).min() < design.result.min:
        raise InputError(f"with its zero points and bias, a sum could overflow {design.result}")

    _, column_terms = zero_point_terms(a, b, a_zero, b_zero, object)
    flags = {"relu": int(finish.relu), "requantize": int(finish.scale is not None)}
    columns = [{"bias": int(term), **flags} for term in bias + column_terms]
    if finish.scale is not None:
        for column, scale in zip(columns, finish.scale, strict=True):
            column |= _fixed_point(design, float(scale)) | {"c_zero": finish.c_zero}
    sizes = best_job_sizes(design, len(a), len(b), b.shape[1])
    return LinkedPlan(design, a, b, b_zero, columns, sizes)


def _shifted(values: np.ndarray, zero: int, kind: IntType) -> tuple[np.ndarray, int]:
    shift = signedness_shift(kind, min(int(values.min()), zero), max(int(values.max()), zero))
    return values.astype(np.int64) + shift, zero + shift


def _fixed_point(design: Design, scale: float) -> dict[str, int]:
    fraction, exponent = math.frexp(scale)
    bits = FACTOR_BITS - 1
    # Past these bounds, every result is zero, or every one but zero saturates.
    shift = min(max(bits - exponent, 1), design.result.bits + FACTOR_BITS)
    return {"factor": int(fraction * 2**bits), "shift": shift}
