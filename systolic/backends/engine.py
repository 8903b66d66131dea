"""Drives a simulated engine, through its AXI4-Lite registers and its main memory."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..compiler.job import Job, Write
from ..hdl.engine.registers import ERRORS, OFFSETS, Error, counters
from ..hdl.errors import InputError
from ..hdl.integers import ceil_div
from ..hdl.shells import MAX_BUS_BYTES
from .protocol import EngineReport
from .simulation import Simulation
from .surroundings import Surroundings


@dataclass(frozen=True)
class EngineDriver:
    simulation: Simulation

    def run(self, job: Job, surroundings: Surroundings) -> EngineReport:
        """Run one job, which leaves its product in its memory."""
        simulation, machine, design = (
            self.simulation,
            self.simulation.machine,
            self.simulation.design,
        )
        bandwidth, blocking = surroundings.bandwidth or MAX_BUS_BYTES, job.blocking
        machine.attach(job.memory, bandwidth, surroundings.latency_cycles)
        surroundings.pause(machine, "r", "w")
        self.send(job.writes)
        with simulation.metered():
            simulation.until(lambda: machine.port("irq"))
        if error := Error(self.read("error")):
            kind = InputError if error is Error.BIAS_OVERFLOW else RuntimeError
            raise kind(ERRORS[error][0].lower() + ERRORS[error][1:])
        bands = blocking.bands if blocking.keeps_b else ceil_div(blocking.rows, design.rows)
        return EngineReport(
            bandwidth=bandwidth,
            latency=int(surroundings.latency_cycles),
            overlap=surroundings.overlap,
            keeps="ab"[blocking.keeps_b] if blocking.holds else None,
            bands=blocking.group * bands * blocking.holds,
            read_bursts=machine.event("ar_bursts").count,
            # These are counted from the counters' inputs, and so do not wrap at 32 bits.
            counters={name: machine.event(name).count for name in counters(design)},
        )

    def send(self, writes: Sequence[Write]) -> None:
        """Make the writes in order, and return when the last has been answered."""
        machine = self.simulation.machine
        machine.write_registers(writes)
        while machine.is_writing:
            machine.run(16 * len(writes))

    def write(self, name: str, value: int) -> None:
        self.send([(OFFSETS[name], value)])

    def read(self, name: str) -> int:
        machine, until = self.simulation.machine, self.simulation.until
        for signal, value in ("araddr", OFFSETS[name]), ("arvalid", 1), ("rready", 1):
            machine.set(f"s_axil_{signal}", value)
        until(lambda: machine.port("s_axil_arready"), each_cycle=True)
        machine.set("s_axil_arvalid", 0)
        until(lambda: machine.port("s_axil_rvalid"), each_cycle=True)
        return machine.port("s_axil_rdata")
