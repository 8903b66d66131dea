"""The commands that multiply two matrices."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..hdl.errors import InputError
from ..run.errors import MismatchError
from .common import (
    PATH,
    advancing,
    chosen,
    memory_options,
    relu_option,
    rendered,
    saif_option,
    show,
    simulation_options,
    together,
    zero_points_option,
)

if TYPE_CHECKING:
    from ..problem.operands import Operand

_FILES = "vcd", "saif", "html"
_one_machine = together(
    simulation_options,
    memory_options,
    saif_option,
    click.option("--vcd", type=PATH, metavar="FILE", help="Trace every port and register."),
)


@click.command()
@click.argument("files", nargs=-1, type=PATH, metavar="[A B]")
@click.option("--step", is_flag=True, help="Wait for Enter after each cycle.")
@_one_machine
def demo(
    files: tuple[Path, ...], step: bool, header: str | None, as_json: bool, **given: Any
) -> None:
    """Watch the wave, cycle by cycle, and read the bill.

    The defaults are --size 3 --dataflow os --dtype int32 --scratchpad 0 --tech ladder.
    """
    from ..api import matmul
    from ..io.output import require_apart
    from ..options import DesignOptions, configure
    from ..problem.operands import Operand
    from ..reports import wave as demo
    from ..reports.comparison import comparison_rows
    from ..reports.parts import columns
    from ..reports.run import summary

    if len(files) not in (0, 2):
        raise InputError("demo takes two matrix files, A and B, or none")
    require_apart(files, [given[name] for name in _FILES], given)
    options: Any = {"tech": "ladder"} | ({} if given["board"] else dict(demo.DEFAULTS))
    options |= chosen(given)
    design = configure(**{name: options.get(name) for name in DesignOptions.__annotations__}).design
    a, b = _read(files[0], files[1], header) if files else map(Operand, "AB", demo.example(design))

    draws = demo.can_draw(design, a.values, b.values) and not as_json
    if step and not draws:
        raise InputError("--step needs a wave to show: no --json, os or ws, and at most 8×8 cells")
    result = _multiply(a, b, as_json, trace=draws, **options)
    if draws:
        show(demo.matrices(A=a.values, B=b.values))
        for frame in demo.wave(result):
            show(frame)
            if step:
                click.echo("Enter for the next cycle", nl=False, err=True)
                sys.stdin.readline()
        show("", demo.matrices(C=result.product), "")
    show(rendered(result, summary, as_json))
    if draws:
        shared = {x: options[x] for x in options.keys() & {"size", "dtype", "tech", "quantize"}}
        cores = matmul(a, b, dataflow="cores", **shared)
        show("", columns(*comparison_rows([cores, result], totals=False)))


@click.command()
@click.argument("a", type=PATH)
@click.argument("b", type=PATH)
@click.option("-o", "--output", type=PATH, metavar="C", help="Write the product: .npy or .csv.")
@_one_machine
@click.option("--port", metavar="DEVICE", help="Run on the board at this serial port.")
@zero_points_option
@click.option("--bias", metavar="FILE|X,Y,…", help="Added to each column's sums.")
@click.option("--scale", metavar="FILE|X,Y,…", help="Requantise each column to int8 by this.")
@relu_option
@click.option("--input-gaps", type=float, help="The share of cycles on which an input pauses.")
@click.option("--output-stalls", type=float, help="The share of cycles on which the output waits.")
@click.option("--seed", type=int, help="For the sampling, gaps and stalls.")
def run(
    a: Path, b: Path, output: Path | None, header: str | None, as_json: bool, **given: Any
) -> None:
    """Multiply two matrix files, .npy or CSV, on the RTL or on a board.

    The defaults are --size 16 --dataflow os --tech 45nm, with types and sums that fit the data.
    """
    from ..io.matrix_file import check_output_name, write_matrix
    from ..io.output import require_apart, staged
    from ..reports.run import summary

    options = chosen(given)
    per_column = {name: options[name] for name in ("bias", "scale") if name in options}
    require_apart([a, b, *per_column.values()], [output, *(given[x] for x in _FILES)], given)
    first, second, *vectors = _read(a, b, header, *per_column.values())
    options |= dict(zip(per_column, vectors, strict=True))
    with ExitStack() as stack:
        if output:
            check_output_name(output)
            file = stack.enter_context(staged(output))
        for name in options.keys() & _FILES:
            options[name] = stack.enter_context(staged(options[name]))
        result = _multiply(first, second, as_json, **options)
        if output:
            write_matrix(file, output, result.product)
        # Pricing can still refuse a library, and then no file may be touched.
        report = rendered(result, summary, as_json)
    show(report)


@click.command()
@click.argument("a", type=PATH)
@click.argument("b", type=PATH)
@simulation_options
def compare(a: Path, b: Path, header: str | None, as_json: bool, **given: Any) -> None:
    """Multiply two matrix files on all five machines: cores, tiled, os, ws and cannon.

    The defaults are those of run, but that the arrays have no --scratchpad.
    """
    from ..api import compare
    from ..io.output import require_apart
    from ..reports.comparison import comparison_summary

    require_apart([a, b], [given["html"]], given)
    with _multiplying(as_json) as advance:
        results = compare(*_read(a, b, header), progress=advance, **chosen(given))
    show(rendered({"machines": results}, comparison_summary, as_json))


def _read(a: Path, b: Path, header: str | None, *per_column: str) -> list["Operand"]:
    from ..io.matrix_file import read_operands
    from ..problem.operands import Operand

    answers = [click.BOOL.convert(x, None, None) for x in header.split(",", 1)] if header else []
    return [Operand.checked(*matrix) for matrix in read_operands(a, b, answers, per_column)]


def _multiply(a: "Operand", b: "Operand", as_json: bool, **options: Any) -> Any:
    from ..api import matmul

    with _multiplying(as_json) as advance:
        return matmul(a, b, progress=advance, **options)


@contextmanager
def _multiplying(as_json: bool) -> Iterator[Callable[[int, int], None]]:
    """Show progress, and print the report of a wrong product before it ends the command."""
    from ..reports.run import summary

    try:
        with advancing(desc="Multiplying", unit="MAC") as advance:
            yield advance
    except MismatchError as error:
        show(rendered(error.result, summary, as_json))
        raise
