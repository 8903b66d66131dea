"""A product as the user asked for it, and as integers that one design can multiply."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..hdl.design import Design
from ..hdl.errors import InputError
from ..hdl.integers import IntType
from ..sim import golden
from .finishing import checked_finish, three_zero_points
from .operands import Operand, check_elements
from .zero_points import signedness_shift


@dataclass(frozen=True, kw_only=True)
class Request:
    a: Operand
    b: Operand
    zeros: tuple[int, ...]
    bias: ArrayLike | Operand | None = None
    scale: ArrayLike | Operand | None = None
    relu: bool = False
    quantize: bool = False

    @classmethod
    def of(
        cls, a: ArrayLike | Operand, b: ArrayLike | Operand, zero_points: Sequence[int], **rest: Any
    ) -> Self:
        named = ("A", a), ("B", b)
        a, b = (x if isinstance(x, Operand) else Operand.checked(name, x) for name, x in named)
        (m, k), (inner, n) = a.values.shape, b.values.shape
        if k != inner:
            raise InputError(
                f"{a.name} is {m}×{k} and {b.name} is {inner}×{n}: "
                f"the first has {k} columns, so the second needs {k} rows"
            )
        check_elements("the product", m * n)
        return cls(a=a, b=b, zeros=three_zero_points(zero_points), **rest)

    @property
    def shape(self) -> tuple[int, int, int]:
        return *self.a.values.shape, self.b.values.shape[1]

    def needs(self) -> Design:
        """A default design with the operand types and the length of sum that this product needs."""
        a, b = self.a.narrowest_type(self.zeros[0]), self.b.narrowest_type(self.zeros[1])
        return Design(a=a, b=b, max_k=self.shape[1])

    def on(self, design: Design) -> "Problem":
        """Check the request against a design, and convert its operands to the design's types."""
        finishing = {"zero_points": any(self.zeros), "relu": self.relu}
        finishing |= {"bias": self.bias is not None, "scale": self.scale is not None}
        design.require_engine(**finishing)
        if design.is_linked and not self.quantize:
            a, b = map(_type_for, (self.a, self.b), self.zeros, (design.a, design.b))
            design = replace(design, a=a, b=b)
        if self.quantize and any(finishing.values()):
            raise InputError("--quantize cannot go with the output stage, which works on integers")
        finish = checked_finish(design, self.shape[2], self.bias, self.scale, self.zeros, self.relu)
        a_integers, a_scale = self.a.as_integers(design.a, quantize=self.quantize)
        b_integers, b_scale = self.b.as_integers(design.b, quantize=self.quantize)
        return Problem(self, a_integers, b_integers, finish, (a_scale, b_scale))


def _type_for(operand: Operand, zero_point: int, kind: IntType) -> IntType:
    """A linked engine also takes operands of the other signedness, which its compiler shifts."""
    low, high = min(operand.values.min(), zero_point), max(operand.values.max(), zero_point)
    return replace(kind, signed=not kind.signed) if signedness_shift(kind, low, high) else kind


@dataclass(frozen=True)
class Problem:
    """Integer operands. If one was quantised, its entry in `scales` converts it back."""

    request: Request
    a: np.ndarray
    b: np.ndarray
    finish: golden.Finish
    scales: tuple[float | None, float | None]
