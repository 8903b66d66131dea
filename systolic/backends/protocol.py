"""What the pipeline needs from a back end, and what every back end gives back."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Protocol

import numpy as np

from ..hdl.design import Design
from ..problem.request import Problem

# Is called now and then with the MACs that are done, in the problem that is running.
Progress = Callable[[int], None]


@dataclass(frozen=True, kw_only=True)
class EngineReport:
    """How an engine ran a job: `bands` bands of the operand that it `keeps` stayed on the chip."""

    bandwidth: int
    latency: int
    overlap: bool
    keeps: str | None
    bands: int
    read_bursts: int
    counters: dict[str, int]

    @property
    def bottleneck(self) -> str:
        """The unit that was busy or waited for longest: `compute`, `loads`, `stores` or `array`."""
        count = self.counters
        cycles = {
            "compute": count["busy_cycles"],
            "loads": max(count["load_stalls"], count["bytes_in"] / self.bandwidth),
            "stores": max(count["store_stalls"], count["bytes_out"] / self.bandwidth),
            "array": count["array_stalls"],
        }
        return max(cycles, key=cycles.__getitem__)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"bottleneck": self.bottleneck}


@dataclass(kw_only=True)
class ChipReport:
    """How a board's engine ran a product. `counters` are its own, and run only during its jobs."""

    jobs: int = 0
    weights_were_on_chip: bool = False
    counters: dict[str, int]

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True, kw_only=True)
class Run:
    """An unchecked product, and the `cycles` from its first read to its last result.

    For a board's engine, `cycles` is the sum over its jobs, without the transfers between them.
    """

    product: np.ndarray
    design: Design
    clock_hz: float
    macs: int
    cycles: int
    engine: EngineReport | ChipReport | None


@dataclass(frozen=True, kw_only=True)
class BoardRun(Run):
    """`seconds` runs from opening the port to the last result. A board counts no toggles."""

    board: str
    link: dict[str, Any]
    seconds: float


class Backend(Protocol):
    design: Design
    clock_hz: float

    def run(self, problems: Sequence[Problem], progress: Progress) -> Sequence[Run]:
        """Compile the problems for `design`, and run them one after the other."""
