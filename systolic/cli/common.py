"""The options and the output that commands share."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

import click

from ..hdl.errors import InputError

if TYPE_CHECKING:
    from tqdm import tqdm

PATH = click.Path(path_type=Path)


def together(*options: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def decorate(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
matmul_only_option = click.option(
    "--matmul-only",
    is_flag=True,
    default=None,
    help="An engine with no layer units and, on a board, no SDRAM, whose array fills the chip.",
)
design_options = together(
    click.option("--size", metavar="RxC", help="Rows and columns of cells: 16, or 16x12."),
    click.option("--dataflow", metavar="NAME", help="os, ws, cannon, cores or tiled."),
    click.option("--dtype", metavar="TYPE", help="int8, uint4…, or uint8,int8 for A and B apart."),
    click.option("--max-k", type=int, help="The longest sum that the accumulators must hold."),
    click.option(
        "--multiplier",
        metavar="KIND",
        help="plain, lut, dsp, low-power, FILE.py:Class, FILE.v:module.",
    ),
    click.option("--multiplier-cycles", type=int, help="The latency of your own."),
    click.option("--approximate", is_flag=True, default=None, help="Your own need not be exact."),
    click.option("--count-toggles", is_flag=True, default=None, help="Add an activity counter."),
    click.option("--scratchpad", metavar="SIZE", help="Such as 192KiB. 0 is the bare core."),
    click.option("--bandwidth", type=int, help="Main memory's bytes a cycle, each way."),
    click.option("--output-lanes", type=int, help="Results a cycle from the output stage."),
    click.option("--address-bits", type=int, help="Main memory's: 32 or 64."),
    matmul_only_option,
    click.option("--board", metavar="NAME", help="Start from its tuned design. Or a .py file."),
    json_option,
)
clock_option = click.option("--clock", metavar="FREQUENCY", help="Such as 200MHz.")
tech_option = click.option(
    "--tech",
    multiple=True,
    callback=lambda context, option, given: given or None,
    metavar="NAME",
    help="ladder, 45nm, 7nm, sky130, a TOML file, or each of a Liberty library's files.",
)
energy_options = together(
    clock_option,
    tech_option,
    click.option(
        "--activity", metavar="LEVEL", help="registers, gates or glitches, on every cycle."
    ),
)
saif_option = click.option(
    "--saif", type=PATH, metavar="FILE", help="Write activity for power tools."
)
simulation_options = together(
    click.option("--header", metavar="yes|no", help="Whether an ambiguous first row is a header."),
    design_options,
    energy_options,
    click.option("--padding", type=int, help="Words after each row of A that tiled cores stage."),
    click.option("--quantize", is_flag=True, help="Round floats to integers; report the error."),
    click.option("--html", type=PATH, metavar="FILE", help="Write a page that replays the run."),
)
zero_points_option = click.option(
    "--zero-points",
    metavar="A,B[,C]",
    callback=lambda context, option, given: (
        [click.INT.convert(zero, None, None) for zero in given.split(",")] if given else None
    ),
    help="Subtracted from A and B; added to C.",
)
relu_option = click.option("--relu", is_flag=True, help="Raise negative results to zero.")
latency_option = click.option("--latency", type=int, help="Main memory's, in cycles.")
memory_options = together(
    latency_option,
    click.option("--overlap/--no-overlap", default=None, help="Loads, computing and stores."),
)


def progress_bar(**options: Any) -> "tqdm":
    """A progress bar on standard error, which appears only after two seconds."""
    from tqdm import tqdm

    return tqdm(delay=2, leave=False, mininterval=0.5, miniters=0, **options)


@contextmanager
def advancing(**options: Any) -> Iterator[Callable[[int, int], None]]:
    """Show a progress bar, and yield a callback that takes the work done and its total."""
    with progress_bar(unit_scale=True, **options) as bar:

        def advance(done: int, total: int) -> None:
            bar.total = total
            bar.update(done - bar.n)

        yield advance


def chosen(given: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in given.items() if value is not None}


def rendered(report: Any, summary: Callable[[Any], Any], as_json: bool) -> Any:
    """Return the report as JSON or as its summary, ready for `show`."""
    return (
        json.dumps(report, indent=2, default=lambda x: x.to_dict()) if as_json else summary(report)
    )


def show(*parts: Any) -> None:
    """Write strings to standard output as they are, and rich's objects laid out."""
    stdout = click.get_current_context().meta["stdout"]
    try:
        for part in parts:
            click.echo(
                part if isinstance(part, str) else _laid_out(part, stdout), stdout, color=True
            )
    except OSError as error:
        # Otherwise Python tries the write again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stdout.fileno())
        raise InputError(f"cannot write to standard output: {error.strerror}") from None


def _laid_out(part: Any, stdout: TextIO) -> str:
    """Render to a string, because rich itself exits with status 1 when a pipe is closed."""
    from rich.console import Console

    with (console := Console(file=stdout)).capture() as captured:
        console.print(part)
    return captured.get().removesuffix("\n")
