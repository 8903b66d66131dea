"""`matmul`: check the operands, run them on the RTL, check the product, and make up the bill."""

import os
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import BinaryIO, Unpack

import numpy as np
from numpy.typing import ArrayLike

from . import driver, tiling
from .finishing import checked_finish, three_zero_points
from .hdl.design import Design
from .hdl.engine.registers import COUNTERS
from .hdl.errors import InputError
from .operands import Operand
from .options import DesignOptions, configure, require_engine
from .output import staged
from .result import EngineReport, MismatchError, Quantization, Result
from .sim import golden
from .sim.bill import Events, job_cycles, logic_toggles
from .sim.cache import compiled
from .sim.machine import Machine
from .sim.technology import load_technology
from .sim.vcd import VcdWriter, check_trace
from .simulation import Simulation, Surroundings


def matmul(
    a: ArrayLike | Operand,
    b: ArrayLike | Operand,
    *,
    tech: str | os.PathLike[str] = "45nm",
    quantize: bool = False,
    latency: int = 0,
    overlap: bool = True,
    zero_points: Sequence[int] = (0, 0),
    bias: ArrayLike | Operand | None = None,
    scale: ArrayLike | Operand | None = None,
    relu: bool = False,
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
    m, k, n = shape = _shape(a, b)
    zeros = three_zero_points(zero_points)
    needs = Design(a=a.narrowest_type(zeros[0]), b=b.narrowest_type(zeros[1]), max_k=k)
    design, clock_hz, bandwidth = configure(needs, **options)
    if any(zeros[:2]) and not (options.get("max_k") or options.get("board")):
        # Zero points can make the sums up to four times as large.
        while design.max_k_with_zero_points < k:
            design = replace(design, max_k=2 * design.max_k)
    technology = load_technology(tech)
    surroundings = Surroundings(
        bandwidth=bandwidth,
        latency_cycles=latency,
        input_gaps=input_gaps,
        output_stalls=output_stalls,
        seed=seed,
    )
    finishing = {"zero_points": any(zeros), "relu": relu}
    finishing |= {"bias": bias is not None, "scale": scale is not None}
    require_engine(design, latency=latency, no_overlap=not overlap, **finishing)
    if quantize and any(finishing.values()):
        raise InputError("--quantize cannot go with the output stage, which works on integers")
    finish = checked_finish(design, n, bias=bias, scale=scale, zeros=zeros, relu=relu)
    a_integers, a_scale = a.as_integers(design.a, quantize=quantize)
    b_integers, b_scale = b.as_integers(design.b, quantize=quantize)
    job = (
        driver.prepare(design, a_integers, b_integers, finish, overlap=overlap)
        if design.scratchpad_bytes
        else tiling.plan(design, a_integers, b_integers)
    )

    with ExitStack() as stack:
        if vcd is not None:
            check_trace(design.cells, design.least_cycles(*shape))
        if isinstance(vcd, str | os.PathLike):
            vcd = stack.enter_context(staged(Path(vcd)))
        started = time.perf_counter()
        machine = Machine(compiled(design))
        loaded = time.perf_counter()
        watchers: list[Callable[[], None]] = [partial(watch, machine)] if watch else []
        if vcd is not None:
            watchers.append(VcdWriter(vcd, machine, design.cells, clock_hz))
        simulation = Simulation(machine, design, watchers, lambda macs: progress(macs, m * k * n))
        simulation.run(job, surroundings)
        simulated = time.perf_counter()

        product = job.product()
        with suppress(OverflowError):
            product = product.astype(np.int64, copy=False)
        expected = golden.finished_product(a_integers, b_integers, finish)
        macs = machine.event("macs")
        result = Result(
            product=product,
            shape=shape,
            design=design,
            technology=technology,
            clock_hz=clock_hz,
            matches_numpy=np.array_equal(product, expected),
            macs=macs.count,
            cycles=job_cycles(machine, design),
            compute_cycles=macs.span_cycles,
            # What leaves a feeder on one cycle is in a cell on the next.
            last_entry_cycle=machine.event("entries").last + 1 - macs.first,
            events=Events.observed(machine, design),
            toggles=logic_toggles(machine),
            engine=_engine_report(machine, job, surroundings, overlap),
            compile_seconds=loaded - started,
            simulate_seconds=simulated - loaded,
        )
        if not result.matches_numpy:
            raise MismatchError(result)
        if a_scale is None and b_scale is None:
            return result
        return _scaled_back(result, a, b, a_scale, b_scale)


def _shape(a: Operand, b: Operand) -> tuple[int, int, int]:
    (m, k), (inner, n) = a.values.shape, b.values.shape
    if k != inner:
        raise InputError(
            f"{a.name} is {m}×{k} and {b.name} is {inner}×{n}: "
            f"the first has {k} columns, so the second needs {k} rows"
        )
    return m, k, n


def _engine_report(
    machine: Machine, job: tiling.Job | driver.Command, surroundings: Surroundings, overlap: bool
) -> EngineReport | None:
    if isinstance(job, tiling.Job):
        return None
    return EngineReport(
        bandwidth=surroundings.bandwidth,
        latency=int(surroundings.latency_cycles),
        overlap=overlap,
        keeps=("b" if job.blocking.keep_b else "a") if job.blocking.bands else None,
        bands=job.blocking.bands,
        # From the signals that feed the counters, which unlike them cannot wrap at 32 bits.
        counters={name: machine.event(name).count for name in COUNTERS},
    )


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
