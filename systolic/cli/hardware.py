"""The commands that make hardware, or stand in for it."""

import json
from pathlib import Path
from typing import Any

import click

from .common import (
    PATH,
    chosen,
    clock_option,
    design_options,
    json_option,
    progress_bar,
    relu_option,
    rendered,
    show,
    zero_points_option,
)


@click.command()
@click.option("-o", "--output", type=PATH, metavar="DIR", required=True, help="The folder.")
@click.option("--name", default="systolic", metavar="PREFIX", help="The modules' prefix.")
@design_options
@clock_option
def verilog(output: Path, name: str, as_json: bool, **given: Any) -> None:
    """Export the design as Verilog-2005, with a self-checking testbench and a C driver.

    The defaults are --size 16 --dataflow os --dtype int8 --max-k 65536. --clock goes in the
    constraints file.
    """
    from ..export.files import export_verilog

    report = export_verilog(output, name=name, **given)
    summary = f"Wrote {', '.join(report['files'].values())}. The top is {report['top']}."
    show(rendered(report, lambda _: summary, as_json))


def _address(text: str) -> int:
    try:
        return int(text, 0)
    except ValueError:
        raise ValueError(f"an address looks like 4096 or 0x1000, not {text!r}") from None


@click.command("compile")
@click.argument("shape", metavar="MxKxN")
@click.option("-o", "--output", type=PATH, metavar="DIR", required=True, help="The folder.")
@click.option("--name", default="systolic", metavar="PREFIX", help="The files' prefix.")
@click.option("--base", type=_address, metavar="ADDRESS", help="Where the matrices start, or 0.")
@zero_points_option
@click.option("--add-bias", is_flag=True, help="Add a bias from memory to each column's sums.")
@click.option("--requantize", is_flag=True, help="Give int8 results, by scales from memory.")
@relu_option
@design_options
def compile_(shape: str, output: Path, as_json: bool, **given: Any) -> None:
    """Compile one product to register writes, for a design with no CPU.

    Give it the design options that `verilog` had.
    """
    from ..api import compile

    report = compile(shape, output, **chosen(given))
    lines = [f"Wrote {', '.join(report['files'].values())}, with {report['writes']} writes."]
    for name, area in report["buffers"].items():
        lines.append(f"{name}: {area['bytes']:,} bytes at {area['address']:#x}")
    show(rendered(report, lambda _: "\n".join(lines), as_json))


@click.command()
@click.option("-o", "--output", type=PATH, metavar="DIR", help="Default: build/BOARD.")
@design_options
@clock_option
@click.option("--seed", type=int, help="For the placer, in place of the board's.")
@click.option("--self-test", is_flag=True, help="No link: the engine tests itself, on the LEDs.")
@click.option("--program", is_flag=True, help="Then load it, with the board's usual programmer.")
def build(output: Path | None, as_json: bool, **given: Any) -> None:
    """Build a bitstream for --board: its engine, and the serial link that `run --port` uses."""
    from ..export.bitstream import build_bitstream
    from ..reports.boards import build_summary

    with progress_bar(bar_format="{desc} [{elapsed}]") as bar:

        def name(stage: str) -> None:
            bar.set_description_str(stage, refresh=False)
            bar.update()

        report = build_bitstream(output, stage=name, **given)
    if not as_json:
        show(f"Wrote {report['bitstream']}. The logs are in {report['logs']}.\n")
    show(rendered(report, build_summary, as_json))


@click.command()
@json_option
def boards(as_json: bool) -> None:
    """List the boards, and what each achieves."""
    from ..export.bitstream import list_boards
    from ..reports.boards import boards_table

    show(rendered(list_boards(), boards_table, as_json))


@click.command()
@design_options
@clock_option
@click.option("--corrupt", default=0.0, metavar="SHARE", help="Of bytes to change, lose or repeat.")
@click.option("--seed", default=0, help="For --corrupt.")
def serve(as_json: bool, **given: Any) -> None:
    """Simulate --board behind a pseudo-terminal, whose path comes first, until interrupted."""
    from ..backends.linked.serve import serve

    def ready(path: str) -> None:
        show(json.dumps({"port": path}) if as_json else path)

    serve(ready, **given)
