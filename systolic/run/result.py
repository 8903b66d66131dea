"""The results that users get, and their JSON reports."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from ..backends.protocol import BoardRun, Run
from ..backends.simulator import SimulatedRun
from ..hdl.design import Design
from ..installed import versions
from ..sim.bill import Energy
from ..sim.gates.meter import Activity
from ..sim.gates.reading import Reading
from ..sim.technology import ASIC_ESTIMATE, Technology
from .trace import Trace


@dataclass(frozen=True, kw_only=True)
class Quantization:
    """The errors are against the float64 product of the matrices as they were given."""

    a_scale: float
    b_scale: float
    max_error: float
    # The error's Frobenius norm over the true product's. None if that product is zero.
    relative_error: float | None


@dataclass(frozen=True, kw_only=True)
class Approximation:
    """The errors of an approximate multiplier's product, against numpy's integers."""

    max_error: float
    mean_error: float
    # The error's Frobenius norm over the true product's. None if that product is zero.
    relative_error: float | None
    wrong_share: float


@dataclass(frozen=True, kw_only=True)
class Outcome(Run):
    """A run that has been checked against the golden model.

    `product` is int64, or holds Python's integers where a value needs more. If the operands were
    quantised it is float64, scaled back. `to_html` draws it in a notebook.
    """

    shape: tuple[int, int, int]
    matches_numpy: bool
    quantization: Quantization | None = None
    approximation: Approximation | None = None
    to_html: Callable[["Outcome"], str] | None = field(default=None, repr=False)

    @property
    def utilization(self) -> float:
        return self.macs / self.design.cells / self.cycles

    @property
    def gmacs(self) -> float:
        """The rate of this job on the chip, at `clock_hz`."""
        return self.macs / self.cycles * self.clock_hz / 1e9

    def _repr_html_(self) -> str | None:
        return self.to_html(self) if self.to_html else None

    def to_dict(self) -> dict[str, Any]:
        """The report that `--json` prints: everything but the product."""
        return {
            **dict(zip("mkn", self.shape, strict=True)),
            "matches_numpy": self.matches_numpy,
            "macs": self.macs,
            "cycles": self.cycles,
            "utilization": self.utilization,
            "clock_mhz": self.clock_hz / 1e6,
            "gmacs": self.gmacs,
            "engine": self.engine and self.engine.to_dict(),
            "quantization": self.quantization and asdict(self.quantization),
            "approximation": self.approximation and asdict(self.approximation),
            "design": self.design.to_dict(),
            "versions": versions("llvmlite", "numpy"),
        }


@dataclass(frozen=True, kw_only=True)
class BoardResult(Outcome, BoardRun):
    @property
    def end_to_end_gmacs(self) -> float:
        return self.macs / self.seconds / 1e9

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {
            "end_to_end_gmacs": self.end_to_end_gmacs,
            "board": self.board,
            "link": self.link,
            "seconds": {"on_chip": self.cycles / self.clock_hz, "end_to_end": self.seconds},
        }


@dataclass(frozen=True, kw_only=True)
class Result(Outcome, SimulatedRun):
    trace: Trace | None = field(repr=False)

    @property
    def logic(self) -> Reading:
        """The logic's bill. It is priced on first use, which may be by `toggles` or `energy`."""
        return self.reader.reading

    @property
    def toggles(self) -> dict[str, int]:
        return self.logic.toggles

    @property
    def energy(self) -> Energy:
        return Energy.priced(self.design, self.technology, self.events, self.logic.total_pj)

    @property
    def operand_movement_pj(self) -> float:
        return Energy.priced(self.design, self.technology, self.events, 0).operand_movement

    @property
    def energy_by_level(self) -> dict[str, float]:
        """Picojoules, which add up to `energy.total`."""
        return {
            "main_memory": self.energy.dram,
            "scratchpad": self.energy.sram,
        } | self.logic.by_level

    @property
    def pj_per_mac(self) -> float:
        return self.energy.total / self.macs

    @property
    def watts(self) -> float:
        """The average power over this job, at `clock_hz`."""
        return self.energy.total / 1e12 * self.clock_hz / self.cycles

    @property
    def left_out(self) -> list[str]:
        return left_out(self.design, self.technology, self.logic.activity)

    @property
    def macs_per_word(self) -> float:
        return self.macs / self.events.dram_reads

    def to_dict(self) -> dict[str, Any]:
        events, energy, logic = self.events, self.energy, self.logic
        return super().to_dict() | {
            "compute_cycles": self.compute_cycles,
            "last_entry_cycle": self.last_entry_cycle,
            "macs_per_word": self.macs_per_word,
            "events": events.to_dict() | self.counts,
            "activity": logic.activity,
            "toggles": {"total": sum(self.toggles.values()), **self.toggles},
            "register_toggles": {
                "total": sum(self.register_toggles.values()),
                **self.register_toggles,
            },
            "energy_pj": energy.to_dict(),
            "energy_by_level_pj": self.energy_by_level,
            "energy_by_cell_pj": _rounded(logic.by_cell),
            "energy_over_time_pj": _rounded(logic.over_time),
            "sampling_error_pj": logic.error_pj,
            "pj_per_mac": self.pj_per_mac,
            "watts": self.watts,
            "area_um2": logic.area_um2,
            "energy_is": ASIC_ESTIMATE,
            "energy_leaves_out": self.left_out,
            "seconds": {
                "compile": self.compile_seconds,
                "simulate": self.simulate_seconds,
                "price": self.reader.seconds,
            },
            "technology": self.technology.to_dict(self.design),
        }


def left_out(design: Design, technology: Technology, level: Activity) -> list[str]:
    """The parts of a real chip's energy that the bill leaves out."""
    missing = {
        "wires and the clock tree": True,
        "flip-flops' clock pins": level is Activity.REGISTERS,
        "glitches": level in (Activity.REGISTERS, Activity.GATES),
        "leakage": level is Activity.REGISTERS or not technology.own_library,
        "the logic's work between jobs": design.is_linked,
        "the DRAM's own array": True,
    }
    return [part for part, is_missing in missing.items() if is_missing]


def _rounded(energies: np.ndarray | None) -> Any:
    return None if energies is None else energies.round(4).tolist()
