"""The public functions. Each opens its output files, calls the layer below, and writes reports.

Each imports that layer when it is called, so that `estimate` loads no LLVM, and `matmul` no ONNX.
"""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack, overload

from numpy.typing import ArrayLike

from .hdl.errors import InputError
from .io.output import Destination, opened, plot_format, require_apart
from .io.tables import write_csv
from .options import DesignOptions
from .problem.operands import Operand
from .problem.request import Request
from .reports.layer_tables import with_host, write_layers
from .reports.notebook import summary_html
from .sim.technology import TechnologySource
from .sim.yosys import files_of

if TYPE_CHECKING:
    from .analysis.estimate import Source
    from .networks.arrays import Inputs
    from .networks.inference import Inference
    from .run.result import BoardResult, Result
    from .sim.machine import Machine

Matrix = ArrayLike | Operand
PathLike = str | os.PathLike[str]


class JobOptions(DesignOptions, total=False):
    """`progress` is called now and then with the MACs done and their total."""

    quantize: bool
    zero_points: Sequence[int]
    bias: Matrix | None
    scale: Matrix | None
    relu: bool
    progress: Callable[[int, int], None]


class SimulationOptions(JobOptions, total=False):
    """`watch` is called after every cycle. With `trace`, the result has one."""

    tech: TechnologySource
    activity: str | None
    saif: Destination
    latency: int
    overlap: bool
    input_gaps: float
    output_stalls: float
    seed: int
    vcd: Destination
    html: Destination
    trace: bool
    watch: Callable[[Machine], None] | None


@overload
def matmul(
    a: Matrix, b: Matrix, *, port: None = None, **options: Unpack[SimulationOptions]
) -> Result: ...
@overload
def matmul(
    a: Matrix, b: Matrix, *, port: PathLike, **options: Unpack[JobOptions]
) -> BoardResult: ...
def matmul(
    a: Matrix,
    b: Matrix,
    *,
    port: PathLike | None = None,
    quantize: bool = False,
    zero_points: Sequence[int] = (0, 0),
    bias: Matrix | None = None,
    scale: Matrix | None = None,
    relu: bool = False,
    html: Destination = None,
    progress: Callable[[int, int], None] = lambda done, total: None,
    **options: Any,
) -> Result | BoardResult:
    """Multiply `a` (M×K) by `b` (K×N) on the simulated RTL, or on the board at the serial `port`.

    The options are the command line's, as in `size="16x12", dataflow="ws"`.

    Raises `InputError` for a request that cannot be met, and `MismatchError` if the product is not
    numpy's.
    """
    from .run.pipeline import multiply_once

    request = Request.of(a, b, zero_points, bias=bias, scale=scale, relu=relu, quantize=quantize)
    require_apart([], [options.get("vcd"), options.get("saif"), html], options)
    if html and port:
        raise InputError("--html is for simulation, and cannot go with --port")
    with ExitStack() as stack:
        if page := opened(stack, html):
            options["trace"] = True
        total = math.prod(request.shape)
        result = multiply_once(request, lambda macs: progress(macs, total), port=port, **options)
        if page:
            from .reports.page.page import write_page

            write_page(page, request, [result])
    shown: Result | BoardResult = replace(result, to_html=summary_html)
    return shown


def compare(
    a: Matrix,
    b: Matrix,
    *,
    quantize: bool = False,
    html: Destination = None,
    progress: Callable[[int, int], None] = lambda done, total: None,
    **options: Any,
) -> dict[str, Result]:
    """Multiply on all five machines. The arrays are bare cores, unless there is a `scratchpad`."""
    from .analysis.compare import compare_machines

    request = Request.of(a, b, (0, 0), quantize=quantize)
    require_apart([], [html], options)
    with ExitStack() as stack:
        page = opened(stack, html)
        results = compare_machines(request, progress, trace=page is not None, **options)
        if page:
            from .reports.page.page import write_page

            write_page(page, request, list(results.values()))
    return {name: replace(result, to_html=summary_html) for name, result in results.items()}


def roofline(
    shape: str | tuple[int, int, int] | None = None, *, plot: PathLike | None = None, **options: Any
) -> dict[str, Any]:
    """Find the roofline of our design, or of any machine with `peak_ops` and `peak_bytes`."""
    from .analysis.roofline import find_roofline

    require_apart([], [plot], options)
    with ExitStack() as stack:
        kind, picture = plot and plot_format(plot), opened(stack, plot)
        report, roof, envelope = find_roofline(shape, **options)
        if picture:
            from .reports.plots import roofline_figure

            figure = roofline_figure(roof, envelope, report["points"], report["shape"])
            figure.savefig(picture, format=kind, dpi=150)
    return report


def module_power(
    design: PathLike | Sequence[PathLike], stimulus: PathLike, **options: Any
) -> dict[str, Any]:
    """Price a Verilog module, from one file or several, on every cycle of a stimulus."""
    from .analysis.power import power_of_module

    given = [design] if isinstance(design, str | os.PathLike) else design
    sources = list(dict.fromkeys(map(Path, given)))
    included = [file for source in sources for file in files_of(source)]
    require_apart([*included, stimulus], [options.get("saif"), options.get("netlist")], options)
    return power_of_module(sources, stimulus, **options)


def compile(shape: str | tuple[int, int, int], folder: PathLike, **options: Any) -> dict[str, Any]:
    """Write the program for a fixed `MxKxN` product in `folder`, as a hex file and a C header."""
    from .export.program import export_program

    return export_program(shape, folder, **options)


def infer(
    model: PathLike,
    inputs: Inputs,
    *,
    output: Destination = None,
    csv: Destination = None,
    **options: Any,
) -> Inference:
    """Run a model's quantised products on the engine, and its other operators on the host.

    `inputs` are arrays by name, an .npz file of them, or one array for a model with one input.
    """
    if isinstance(output, str | os.PathLike) and Path(output).suffix.lower() != ".npz":
        raise InputError(f"cannot write {output}: its name must end in .npz")
    from .networks.arrays import write_npz
    from .networks.inference import run_model

    require_apart([model, inputs], [output, csv], options)
    with ExitStack() as stack:
        archive, table = opened(stack, output), opened(stack, csv)
        inference = run_model(Path(model), inputs, **options)
        if archive:
            write_npz(archive, inference.outputs)
        if table:
            write_layers(table, inference.report)
    return inference


def estimate(workload: Source, *, csv: Destination = None, **options: Any) -> dict[str, Any]:
    """Estimate `MxKxN`, an ONNX model or a SCALE-Sim topology, from its shapes alone."""
    from .analysis.estimate import estimate_workload

    require_apart([workload, options.get("config")], [csv], options)
    with ExitStack() as stack:
        table, report = opened(stack, csv), estimate_workload(workload, **options)
        if table:
            write_layers(table, report)
    return report


def sweep(
    workload: Source, *, csv: Destination = None, plot: PathLike | None = None, **options: Any
) -> dict[str, Any]:
    """Try every combination of `size`, `dataflow`, `scratchpad` and `bandwidth`, which are lists.

    After Ctrl-C the report has the finished points. Points whose workers died are in `lost`.
    """
    from .analysis.sweep import sweep_designs

    require_apart([workload, options.get("config"), options.get("inputs")], [csv, plot], options)
    with ExitStack() as stack:
        kind, table, picture = plot and plot_format(plot), opened(stack, csv), opened(stack, plot)
        report = sweep_designs(workload, **options)
        if table:
            write_csv(table, [with_host(point, report) for point in report["points"]])
        if picture:
            from .reports.plots import pareto_figure

            pareto_figure(report).savefig(picture, format=kind, dpi=150)
    return report
