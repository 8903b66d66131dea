"""Helpers that several test modules share."""

from functools import partial

import numpy as np

import systolic
from systolic.backends.linked import driver
from systolic.backends.linked.simulated_bus import SimulatedBus
from systolic.backends.simulation import Simulation
from systolic.backends.streams import load_streams
from systolic.backends.surroundings import Surroundings
from systolic.compiler.linked import plan_linked
from systolic.compiler.tiling import plan_streams
from systolic.hdl.design import Design
from systolic.hdl.shells import EngineShell
from systolic.options import configure
from systolic.sim.compiled import compiled
from systolic.sim.compiler.generate import compile_netlist
from systolic.sim.golden import Finish
from systolic.sim.machine import Machine
from systolic.sim.netlist.elaborate import netlist_of

DATAFLOWS = ["os", "ws"]


bare_matmul = partial(systolic.matmul, scratchpad=0)


def compile_component(component, **options):
    return compile_netlist(netlist_of(component), **options)


def engine_of(**options) -> Design:
    return configure(**options).design


def design_of(**options) -> Design:
    return engine_of(scratchpad=0, **options)


def operands(design, m, k, n, seed=0):
    """Uniform over each type, with a third of the values at its extremes."""
    rng = np.random.default_rng(seed)

    def matrix(kind, shape):
        uniform = rng.integers(kind.min, kind.max, shape, endpoint=True)
        return np.where(rng.random(shape) < 1 / 3, rng.choice([kind.min, kind.max], shape), uniform)

    return matrix(design.a, (m, k)), matrix(design.b, (k, n))


def finishing(design, n, rng):
    """Options for the output stage, each of which is there half of the time."""
    a, b = design.a, design.b
    typical = (a.max - a.min) * (b.max - b.min)
    options = [
        {"a_zero": int(rng.integers(a.min, a.max + 1))},
        {"b_zero": int(rng.integers(b.min, b.max + 1))},
        {"bias": rng.integers(-1000, 1000, n)},
        {
            "scale": (rng.normal(0, 100, n) / float(typical)).astype(np.float32),
            "c_zero": int(rng.integers(-128, 128)),
        },
        {"relu": True},
    ]
    return {name: x for option in options if rng.integers(2) for name, x in option.items()}


def exact(a, b):
    """In Python's integers, so that it does not rely on the golden model."""
    return a.astype(object) @ b.astype(object)


def start(design, a, b, machine=None, **pauses):
    """A bare core, with a job on its streams."""
    machine = machine or Machine(compiled(design))
    job = plan_streams(design, a, b)
    load_streams(machine, job, Surroundings(**pauses))
    return machine, job


def finish(machine, job, watchers=()):
    Simulation(machine, job.design, watchers).until(lambda: machine.collected("c"))


def linked_design(rows, cols, words=(128, 256, 128), read_cycles=1, **fields):
    """With memories so small that modest products take many jobs."""
    shell = EngineShell(
        a_words=words[0], b_words=words[1], sum_rows=words[2], read_cycles=read_cycles
    )
    return Design(
        rows=rows, cols=cols, shell=shell, **{"dataflow": "ws", "multiplier": "lut"} | fields
    )


def simulated_bus(design):
    return SimulatedBus(Simulation(Machine(compiled(design)), design))


def drive(bus, design, a, b, **finish):
    """The product by a linked engine's driver, and its report."""
    running = driver.Driver(bus, plan_linked(design, a, b, Finish(**finish)))
    return running.multiply(), running.report
