"""What a run gives back."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from .hdl.design import Design
from .sim.bill import LEAVES_OUT, Energy, Events
from .sim.technology import Technology
from .versions import versions


@dataclass(frozen=True, kw_only=True)
class Quantization:
    """The errors are against the float64 product of the matrices as they were given."""

    a_scale: float
    b_scale: float
    max_error: float
    # The error's Frobenius norm over the true product's. None if that product is zero.
    relative_error: float | None


@dataclass(frozen=True, kw_only=True)
class EngineReport:
    """How an engine ran a job: `bands` bands of the operand that it `keeps` stayed on the chip."""

    bandwidth: int
    latency: int
    overlap: bool
    keeps: str | None
    bands: int
    counters: dict[str, int]

    @property
    def bottleneck(self) -> str:
        """What was busy, or waited for, longest: `compute`, `loads`, `stores` or `array`."""
        count = self.counters
        cycles = {
            "compute": count["busy_cycles"],
            "loads": max(count["load_stalls"], count["bytes_in"] / self.bandwidth),
            "stores": max(count["store_stalls"], count["bytes_out"] / self.bandwidth),
            "array": count["array_stalls"],
        }
        return max(cycles, key=cycles.__getitem__)


@dataclass(frozen=True, kw_only=True)
class Result:
    """Every count was observed on the simulated netlist.

    `product` is int64, or holds Python's integers where a value needs more. If the operands were
    quantised it is float64, scaled back. `cycles` runs from the first read to the last result, and
    `compute_cycles` from the first multiply, which is cycle 0, to the last.
    """

    product: np.ndarray
    shape: tuple[int, int, int]
    design: Design
    technology: Technology
    clock_hz: float
    matches_numpy: bool
    macs: int
    cycles: int
    compute_cycles: int
    last_entry_cycle: int
    events: Events
    toggles: dict[str, int]
    engine: EngineReport | None
    compile_seconds: float
    simulate_seconds: float
    quantization: Quantization | None = None

    @property
    def energy(self) -> Energy:
        return Energy.priced(self.design, self.technology, self.events, sum(self.toggles.values()))

    @property
    def utilization(self) -> float:
        return self.macs / self.design.cells / self.cycles

    @property
    def macs_per_word(self) -> float:
        return self.macs / self.events.dram_reads

    @property
    def gmacs(self) -> float:
        """The rate of this job if the design ran at `clock_hz`."""
        return self.macs / self.cycles * self.clock_hz / 1e9

    def to_dict(self) -> dict[str, Any]:
        """The report that `--json` prints: everything but the product."""
        events, energy = self.events, self.energy
        return {
            **dict(zip("mkn", self.shape, strict=True)),
            "matches_numpy": self.matches_numpy,
            "macs": self.macs,
            "cycles": self.cycles,
            "compute_cycles": self.compute_cycles,
            "last_entry_cycle": self.last_entry_cycle,
            "utilization": self.utilization,
            "macs_per_word": self.macs_per_word,
            "clock_mhz": self.clock_hz / 1e6,
            "gmacs": self.gmacs,
            "events": {
                "dram_reads": events.dram_reads,
                "hops": events.hops,
                "sram_reads": events.sram_reads,
                "sram_writes": events.sram_writes,
                **asdict(events),
            },
            "toggles": {"total": sum(self.toggles.values()), **self.toggles},
            "energy_pj": {"total": energy.total, **asdict(energy)},
            "energy_leaves_out": LEAVES_OUT,
            "engine": self.engine and asdict(self.engine) | {"bottleneck": self.engine.bottleneck},
            "quantization": self.quantization and asdict(self.quantization),
            "seconds": {"compile": self.compile_seconds, "simulate": self.simulate_seconds},
            "design": self.design.to_dict(),
            "technology": {
                **asdict(self.technology),
                "toggle_pj": self.technology.toggle_pj(self.design),
            },
            "versions": versions("llvmlite", "numpy"),
        }


class MismatchError(RuntimeError):
    """The RTL's product is not the golden model's. The fault is ours, not the input's."""

    def __init__(self, result: Result) -> None:
        super().__init__(f"the RTL's product differs from numpy's, on {result.design}")
        self.result = result
