"""Helpers that several test modules share."""

import numpy as np

from systolic import driver, simulation
from systolic.hdl.design import Design
from systolic.options import configure
from systolic.sim.cache import compiled_core
from systolic.sim.machine import Machine

DATAFLOWS = ["os", "ws"]


def design_of(**options) -> Design:
    return configure(**options).design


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
    machine = machine or Machine(compiled_core(design))
    job = driver.plan(design, a, b)
    simulation.load(machine, job, simulation.Pauses(**pauses))
    return machine, job
