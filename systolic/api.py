"""`matmul`: check the operands, run them on the RTL, check the product, and make up the bill."""

import os
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import BinaryIO, Unpack

import numpy as np
from numpy.typing import ArrayLike

from . import driver, simulation
from .hdl.errors import InputError
from .operands import Operand
from .options import DesignOptions, Setup, configure
from .output import staged
from .result import MismatchError, Quantization, Result
from .sim import golden
from .sim.bill import Events
from .sim.cache import compiled_core
from .sim.machine import Machine
from .sim.technology import load_technology
from .sim.vcd import VcdWriter, check_trace


def matmul(
    a: ArrayLike | Operand,
    b: ArrayLike | Operand,
    *,
    tech: str | os.PathLike[str] = "45nm",
    quantize: bool = False,
    input_gaps: float = 0,
    output_stalls: float = 0,
    seed: int = 0,
    vcd: str | os.PathLike[str] | BinaryIO | None = None,
    progress: Callable[[int, int], None] = lambda done, total: None,
    watch: Callable[[Machine], None] | None = None,
    **options: Unpack[DesignOptions],
) -> Result:
    """Multiply `a` (M×K) by `b` (K×N) on the simulated RTL.

    The options are the command line's, as in `size="16x12", dataflow="ws"`. `progress` is called
    now and then with the MACs done and their total, and `watch` after every cycle.

    Raises `InputError` for a request that cannot be met, and `MismatchError` if the RTL's product
    is not numpy's.
    """
    a, b = (x if isinstance(x, Operand) else Operand.checked(n, x) for n, x in (("A", a), ("B", b)))
    (m, k), n = a.values.shape, b.values.shape[1]
    design, clock_hz = _fitted(a, b, options)
    technology, pauses = load_technology(tech), simulation.Pauses(input_gaps, output_stalls, seed)
    a_integers, a_scale = a.as_integers(design.a, quantize=quantize)
    b_integers, b_scale = b.as_integers(design.b, quantize=quantize)
    job = driver.plan(design, a_integers, b_integers)

    with ExitStack() as stack:
        if vcd is not None:
            check_trace(design.cells, job.least_cycles)
        if isinstance(vcd, str | os.PathLike):
            vcd = stack.enter_context(staged(Path(vcd)))
        started = time.perf_counter()
        machine = Machine(compiled_core(design))
        compiled = time.perf_counter()
        watchers: list[Callable[[], None]] = [partial(watch, machine)] if watch else []
        if vcd is not None:
            watchers.append(VcdWriter(vcd, machine, design.cells, clock_hz))
        simulation.load(machine, job, pauses)
        simulation.finish(
            machine, job, watchers=watchers, progress=lambda macs: progress(macs, m * k * n)
        )
        simulated = time.perf_counter()

        product = job.product()
        with suppress(OverflowError):
            product = product.astype(np.int64, copy=False)
        macs, first_read = machine.event("macs"), min(machine.event(name).first for name in "ab")
        result = Result(
            product=product,
            shape=(m, k, n),
            design=design,
            technology=technology,
            clock_hz=clock_hz,
            matches_numpy=np.array_equal(product, golden.product(a_integers, b_integers)),
            macs=macs.count,
            cycles=machine.event("c").last - first_read + 1,
            compute_cycles=macs.span_cycles,
            # What leaves a feeder on one cycle is in a cell on the next.
            last_entry_cycle=machine.event("entries").last + 1 - macs.first,
            events=Events.observed(machine),
            toggles=machine.toggles,
            compile_seconds=compiled - started,
            simulate_seconds=simulated - compiled,
        )
        if not result.matches_numpy:
            raise MismatchError(result)
        if a_scale is None and b_scale is None:
            return result
        return _scaled_back(result, a, b, a_scale, b_scale)


def _fitted(a: Operand, b: Operand, options: DesignOptions) -> Setup:
    """The design that the options ask for, with whatever they leave open sized for this job."""
    (m, k), (inner, n) = a.values.shape, b.values.shape
    if k != inner:
        raise InputError(
            f"{a.name} is {m}×{k} and {b.name} is {inner}×{n}: "
            f"the first has {k} columns, so the second needs {k} rows"
        )
    design, clock_hz = configure(**options)
    if options.get("board") is None:
        if options.get("dtype") is None:
            design = replace(design, a=a.narrowest_type(), b=b.narrowest_type())
        if options.get("max_k") is None:
            design = replace(design, max_k=k)
    return Setup(design, clock_hz)


def _scaled_back(
    result: Result, a: Operand, b: Operand, a_scale: float | None, b_scale: float | None
) -> Result:
    a_scale, b_scale = (1.0 if scale is None else scale for scale in (a_scale, b_scale))
    with np.errstate(over="ignore", invalid="ignore"):
        product = result.product.astype(np.float64) * a_scale * b_scale
        true = a.values.astype(np.float64) @ b.values.astype(np.float64)
        error = product - true
    if not np.isfinite(error).all():
        raise InputError(f"the product of {a.name} and {b.name} is too large for float64")
    # Scaled first, so that the squares in the norms neither overflow nor vanish.
    peak = np.abs(true).max()
    relative = float(np.linalg.norm(error / peak) / np.linalg.norm(true / peak)) if peak else None
    quantization = Quantization(
        a_scale=a_scale,
        b_scale=b_scale,
        max_error=float(np.abs(error).max()),
        relative_error=relative,
    )
    return replace(result, product=product, quantization=quantization)
