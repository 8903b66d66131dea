"""Runs a model's layers through the pipeline on one back end, and notes what each cost."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import numpy as np

from ..backends.protocol import Backend
from ..backends.simulator import Simulator
from ..hdl.design import Design
from ..hdl.integers import IntType
from ..installed import versions
from ..problem.request import Request
from ..problem.zero_points import signedness_shift, zero_point_terms
from ..run.pipeline import multiply, open_backend
from ..run.result import Outcome, Result, left_out
from ..sim.bill import Energy, added
from ..sim.technology import ASIC_ESTIMATE
from .layers import Cost, Layer, table_of


class Runner:
    """The design has the first layer's types, unless the options name others.

    The back end is opened at the first layer, and closes with `stack`.
    """

    def __init__(
        self, stack: ExitStack, progress: Callable[[int], None] = lambda macs: None, **options: Any
    ) -> None:
        self._stack, self._progress, self._options = stack, progress, options
        self.layers: list[Layer] = []
        self.costs: list[Cost] = []
        self._backend: Backend | None = None
        self._is_exact = self._were_on_chip = True

    def multiply(
        self, name: str, a: np.ndarray, b: np.ndarray, a_zero: np.ndarray, b_zero: np.ndarray
    ) -> np.ndarray:
        """Run one layer, and return the sums of (`a` − `a_zero`) × (`b` − `b_zero`)."""
        if self._backend is None:
            is_fixed = self._options.get("board") or self._options.get("port")
            types: Any = {} if is_fixed else {"dtype": f"{a.dtype},{b.dtype}"}
            self._backend = open_backend(self._stack, Design(), **types | self._options)
        design, sums = self._backend.design, np.zeros((*a.shape[:2], b.shape[2]), np.int64)
        if not (a.size and b.size):
            return sums
        (a, a_zero), (b, b_zero) = _into(design.a, a, a_zero), _into(design.b, b, b_zero)
        # The host takes off the zero points as it scales the sums, which costs the array no pass.
        outcomes = multiply(
            self._backend, [Request.of(x, y, (0, 0)) for x, y in zip(a, b, strict=True)]
        )
        for index, outcome in enumerate(outcomes):
            sums[index] = outcome.product
            if a_zero[index].any() or b_zero[index].any():
                sums[index] += sum(
                    zero_point_terms(a[index], b[index], a_zero[index], b_zero[index])
                )
            self._is_exact &= outcome.matches_numpy
            self._were_on_chip &= getattr(outcome.engine, "weights_were_on_chip", False)
        self.layers.append(Layer(name, a.shape[1], b.shape[1], b.shape[2], len(a)))
        self.costs.append(_cost(outcomes))
        self._progress(sum(layer.macs for layer in self.layers))
        return sums

    def report(self) -> dict[str, Any]:
        backend = self._backend
        assert backend
        report = table_of(self.layers, self.costs, backend.design) | {
            "method": "simulated" if isinstance(backend, Simulator) else "on a board",
            "matches_numpy": self._is_exact,
            "clock_mhz": backend.clock_hz / 1e6,
            "versions": versions("llvmlite", "numpy"),
        }
        if not isinstance(backend, Simulator):
            return report | {"weights_were_on_chip": self._were_on_chip}
        return report | {
            "activity": backend.activity,
            "bandwidth": backend.surroundings.bandwidth,
            "latency": backend.surroundings.latency_cycles,
            "energy_is": ASIC_ESTIMATE,
            "energy_leaves_out": [
                *left_out(backend.design, backend.technology, backend.activity),
                "the host's work",
            ],
            "technology": backend.technology.to_dict(backend.design),
        }


def _cost(outcomes: list[Outcome]) -> Cost:
    cycles = sum(outcome.cycles for outcome in outcomes)
    if not (results := [x for x in outcomes if isinstance(x, Result)]):
        return Cost(cycles)
    # The results share one meter, so the logic of any is the logic of all.
    last, events = results[-1], added([result.events for result in results])
    return Cost(
        cycles, events, Energy.priced(last.design, last.technology, events, last.logic.total_pj)
    )


def _into(kind: IntType, values: np.ndarray, zero: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Shift a tensor of the other signedness, and its zero point, into the array's type."""
    limits = np.iinfo(values.dtype)
    shift = signedness_shift(kind, limits.min, limits.max)
    return (values.astype(np.int64) + shift, zero + shift) if shift else (values, zero)
