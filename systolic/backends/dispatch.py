"""Chooses the planner and the driver for each kind of simulated design."""

from typing import Any

from ..compiler.beats import StreamPlan
from ..compiler.job import Job, plan_job
from ..compiler.linked import LinkedPlan, plan_linked
from ..compiler.tiling import plan_streams
from ..hdl.design import Design
from ..hdl.errors import InputError
from ..hdl.shells import EngineShell
from ..problem.request import Problem
from ..sim.bill import job_cycles
from .engine import EngineDriver
from .linked.driver import Driver
from .linked.simulated_bus import SimulatedBus
from .simulation import Simulation
from .streams import run_streams
from .surroundings import Surroundings

Plan = StreamPlan | Job | LinkedPlan


def plan_for(design: Design, problem: Problem, surroundings: Surroundings) -> Plan:
    """Plan the problem, or refuse it. This is quick, and needs no machine code."""
    a, b, finish = problem.a, problem.b, problem.finish
    memory = {"latency": surroundings.latency_cycles, "no-overlap": not surroundings.overlap}
    design.require_engine(**memory)
    if design.is_linked:
        pauses = {
            "input-gaps": surroundings.input_gaps,
            "output-stalls": surroundings.output_stalls,
        }
        for name in (name for name, is_used in (memory | pauses).items() if is_used):
            raise InputError(f"--{name} cannot go with a board's engine")
        return plan_linked(design, a, b, finish)
    if isinstance(design.shell, EngineShell):
        return plan_job(design, a, b, finish, overlap=surroundings.overlap)
    return plan_streams(design, a, b)


def expected_cycles(design: Design, problem: Problem) -> int:
    """Roughly how long the simulation is. A linked engine also waits for each transfer."""
    m, k, n = problem.request.shape
    transfers = m * k + k * n + m * n * (design.cols + 32)
    return design.least_cycles(m, k, n) + transfers * design.is_linked


def drive(simulation: Simulation, plan: Plan, surroundings: Surroundings) -> dict[str, Any]:
    """Run a plan. Returns the fields of a `SimulatedRun` that depend on the kind of design."""
    machine, report = simulation.machine, None
    if isinstance(plan, LinkedPlan):
        driver = Driver(SimulatedBus(simulation), plan)
        return {
            "product": driver.multiply(),
            "engine": driver.report,
            "macs": machine.event("macs").count // plan.passes,
            "cycles": driver.report.counters["cycles"],
            "compute_cycles": machine.event("macs").cycles,
            "last_entry_cycle": None,
        }
    if isinstance(plan, Job):
        report = EngineDriver(simulation).run(plan, surroundings)
        product, passes = plan.result(), plan.passes
    else:
        run_streams(simulation, plan, surroundings)
        product, passes = plan.product(), 1
    macs, entries = machine.event("macs"), machine.event("entries")
    return {
        "product": product,
        # The passes that take off a zero point add nothing to the work that was asked for.
        "macs": macs.count // passes,
        "engine": report,
        "cycles": job_cycles(machine, simulation.design),
        "compute_cycles": macs.span_cycles,
        # An operand that leaves a feeder on one cycle is in a cell on the next.
        "last_entry_cycle": entries.last + 1 - macs.first if entries.count else None,
    }
