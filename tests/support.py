"""Helpers that several test modules share."""

from functools import partial

import numpy as np

import systolic
from systolic import tiling
from systolic.hdl.design import Design
from systolic.options import configure
from systolic.sim.cache import compiled
from systolic.sim.machine import Machine
from systolic.simulation import Simulation, Surroundings

DATAFLOWS = ["os", "ws"]


bare_matmul = partial(systolic.matmul, scratchpad=0)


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


def exact(a, b):
    """In Python's integers, so that it does not rely on the golden model."""
    return a.astype(object) @ b.astype(object)


def start(design, a, b, machine=None, **pauses):
    """A bare core, with a job on its streams."""
    machine = machine or Machine(compiled(design))
    job = tiling.plan(design, a, b)
    Simulation(machine, design).load(job, Surroundings(**pauses))
    return machine, job


def finish(machine, job, watchers=()):
    Simulation(machine, job.design, watchers).until(lambda: machine.collected("c"))
