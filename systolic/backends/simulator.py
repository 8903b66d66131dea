"""The back end that runs products on the compiled netlist, and meters them."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, BinaryIO

from ..hdl.design import Design
from ..problem.request import Problem
from ..sim.bill import Events, rival_counts
from ..sim.compiled import compiled
from ..sim.gates.meter import Activity, Meter
from ..sim.gates.reading import Reader
from ..sim.gates.saif import write_saif
from ..sim.machine import Machine
from ..sim.technology import Technology
from ..sim.vcd import VcdWriter, check_trace
from .dispatch import drive, expected_cycles, plan_for
from .protocol import Progress, Run
from .simulation import Simulation
from .surroundings import Surroundings


@dataclass(frozen=True, kw_only=True)
class SimulatedRun(Run):
    """Every count was observed on the simulated netlist.

    `compute_cycles` runs from the first multiply, which is cycle 0, to the last. `counts` has the
    events of the tiled cores or the torus, and `bandwidth` is main memory's, if limited.
    """

    technology: Technology
    compute_cycles: int
    last_entry_cycle: int | None
    events: Events
    register_toggles: dict[str, int]
    counts: dict[str, int]
    compile_seconds: float
    simulate_seconds: float
    bandwidth: int | None
    trace: Any = field(repr=False)
    reader: Reader = field(repr=False)


@dataclass(kw_only=True)
class Simulator:
    """`watch` is called after every cycle. `tracer` creates each run's `trace`."""

    design: Design
    clock_hz: float
    technology: Technology
    activity: Activity
    surroundings: Surroundings
    vcd: BinaryIO | None = None
    saif: BinaryIO | None = None
    watch: Callable[[Machine], None] | None = None
    tracer: Callable[[Machine, Problem], Callable[[], int]] | None = None

    def run(self, problems: Sequence[Problem], progress: Progress) -> list[SimulatedRun]:
        """The runs share one meter, because pricing takes longer than a small product does."""
        design, runs = self.design, []
        plans = [plan_for(design, problem, self.surroundings) for problem in problems]
        cycles = sum(expected_cycles(design, problem) for problem in problems)
        if self.vcd:
            check_trace(design.cells, cycles)
        started, program = time.perf_counter(), compiled(design)
        meter = Meter(
            Machine(program),
            design,
            self.technology,
            self.activity,
            expected_cycles=cycles,
            seed=self.surroundings.seed,
            counts_bits=self.saif is not None,
        )
        reader, compile_seconds = Reader(meter, self.clock_hz), time.perf_counter() - started
        for problem, plan in zip(problems, plans, strict=True):
            started = time.perf_counter()
            meter.machine = machine = Machine(program)
            simulation = Simulation(machine, design, self._watchers(machine), progress, meter)
            if (trace := self.tracer(machine, problem) if self.tracer else None) is not None:
                simulation = replace(simulation, tracer=trace)
            runs.append(
                SimulatedRun(
                    **drive(simulation, plan, self.surroundings),
                    design=design,
                    clock_hz=self.clock_hz,
                    technology=self.technology,
                    events=Events.observed(machine, design),
                    register_toggles=meter.register_toggles,
                    counts=rival_counts(machine, design),
                    compile_seconds=compile_seconds,
                    simulate_seconds=time.perf_counter() - started,
                    bandwidth=self.surroundings.bandwidth,
                    trace=trace,
                    reader=reader,
                )
            )
        if self.saif:
            write_saif(self.saif, meter, self.clock_hz)
        return runs

    def _watchers(self, machine: Machine) -> list[Callable[[], None]]:
        watchers: list[Callable[[], None]] = [partial(self.watch, machine)] if self.watch else []
        if self.vcd:
            watchers.append(VcdWriter(self.vcd, machine, self.design.cells, self.clock_hz))
        return watchers
