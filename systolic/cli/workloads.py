"""The commands that take whole networks."""

from pathlib import Path
from typing import Any

import click

from ..hdl.errors import InputError
from .common import (
    PATH,
    advancing,
    chosen,
    clock_option,
    design_options,
    energy_options,
    json_option,
    latency_option,
    matmul_only_option,
    memory_options,
    progress_bar,
    rendered,
    show,
    tech_option,
    together,
)


def _sizes(
    context: click.Context, option: click.Parameter, given: tuple[str, ...]
) -> dict[str, int] | None:
    pairs = [text.rpartition("=")[::2] for text in given]
    if not all(name and size.isdecimal() and int(size) for name, size in pairs):
        raise InputError("--dim must look like sequence_length=128")
    return {name: int(size) for name, size in pairs} or None


_csv_option = click.option("--csv", type=PATH, metavar="FILE", help="Write the table.")
_workload_options = together(
    click.argument("workload"),
    click.option(
        "--config", type=PATH, metavar="FILE", help="A SCALE-Sim .cfg, under the other options."
    ),
    click.option(
        "--dim",
        "dims",
        multiple=True,
        callback=_sizes,
        metavar="NAME=SIZE",
        help="A size that a model's inputs leave open.",
    ),
    tech_option,
    latency_option,
    _csv_option,
)


@click.command()
@_workload_options
@design_options
@clock_option
def estimate(workload: str, as_json: bool, **given: Any) -> None:
    """Cycles, traffic and energy from shapes alone.

    WORKLOAD is MxKxN, an ONNX model, or a SCALE-Sim topology.
    """
    from ..api import estimate
    from ..reports.workloads import layers_summary

    show(rendered(estimate(workload, **chosen(given)), layers_summary, as_json))


@click.command()
@_workload_options
@click.option("--size", metavar="LIST", help="Such as 8,16,32x16.")
@click.option("--dataflow", metavar="LIST", help="Such as os,ws.")
@click.option("--scratchpad", metavar="LIST", help="Such as 64KiB,256KiB.")
@click.option("--bandwidth", metavar="LIST", help="Such as 8,16,32.")
@click.option("--dtype", metavar="TYPE", help="int8, or uint8,int8 for A and B apart.")
@click.option("--multiplier", metavar="KIND", help="As for run.")
@matmul_only_option
@click.option(
    "--simulate", is_flag=True, help="Run the RTL on typical data, in place of estimates."
)
@click.option("--inputs", type=PATH, metavar="FILE", help="Run the RTL on a model's real inputs.")
@click.option("--scheduler", metavar="ADDRESS", help="Hand the designs to this Dask cluster.")
@click.option("--plot", type=PATH, metavar="FILE", help="Write the Pareto front: .svg or .png.")
@json_option
def sweep(workload: str, as_json: bool, **given: Any) -> None:
    """A workload on every combination of the lists, with the Pareto front.

    After Ctrl-C, or if a worker dies, the table and the plot have the designs that were finished.
    """
    from ..api import sweep
    from ..reports.workloads import sweep_summary

    with advancing(desc="Sweeping", unit="design") as advance:
        report = sweep(workload, progress=advance, **chosen(given))
    show(rendered(report, sweep_summary, as_json))
    if report["interrupted"]:
        raise click.Abort
    if lost := report["lost"]:
        count = "1 design was" if len(lost) == 1 else f"{len(lost):,} designs were"
        raise InputError(f"{count} lost: {lost[0]['lost']}")


@click.command()
@click.argument("model", type=PATH, metavar="MODEL.onnx")
@click.argument("inputs", type=PATH, metavar="INPUTS.npz")
@click.option("-o", "--output", type=PATH, metavar="OUTPUTS.npz", help="Write the model's outputs.")
@design_options
@energy_options
@memory_options
@click.option("--port", metavar="DEVICE", help="Run on the board at this serial port.")
@_csv_option
def infer(model: Path, inputs: Path, as_json: bool, **given: Any) -> None:
    """Run a quantised network's products and convolutions on the RTL or on a board."""
    from ..api import infer
    from ..reports.workloads import layers_summary

    with progress_bar(desc="Multiplying", unit="MAC", unit_scale=True) as bar:
        report = infer(
            model, inputs, progress=lambda macs: bar.update(macs - bar.n), **chosen(given)
        ).report
    show(rendered(report, layers_summary, as_json))
