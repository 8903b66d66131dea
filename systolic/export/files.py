"""`verilog`: a design and its testbench, and an engine's C driver and register table."""

import os
import re
import textwrap
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

import jinja2

from ..boards.catalog import find_board
from ..hdl.axi import AxiCore
from ..hdl.design import Design
from ..hdl.engine import registers
from ..hdl.engine.top import Engine
from ..hdl.errors import InputError
from ..hdl.integers import IntType
from ..hdl.shells import AXI_BUS_BYTES, CoresShell, EngineShell
from ..installed import versions
from ..io.output import check_folder, staged
from ..options import DesignOptions, configure
from ..sim.netlist.elaborate import netlist_of
from ..sim.netlist.expressions import Logic, literal, parameters
from . import vectors

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
_TEMPLATES.globals |= {
    "Logic": Logic,
    "literal": literal,
    "registers": registers,
}
_TEMPLATES.filters |= {
    "fold": lambda text: "\n      ".join(
        textwrap.wrap(text, 90, break_long_words=False, break_on_hyphens=False)
    ),
    "ascii": lambda text: str(text).replace("×", "x").replace("→", "->").replace("÷", "/"),
    "parameters": parameters,
    "c_type": lambda kind: f"{IntType(kind.container_bits, kind.signed)}_t",
}
_TEMPLATES.tests["chained"] = lambda link, grid: grid.chains(link)
# Every exported file contains this, and a file that does not is never overwritten.
_SIGNATURE = b"Written by systolic"
# The suffix and the template of each of the driver's files, by its key in the report.
_DRIVER = {"header": (".h", "header.h"), "registers": ("_registers.md", "registers.md")}


def export_verilog(
    folder: str | os.PathLike[str], *, name: str = "systolic", **options: Unpack[DesignOptions]
) -> dict[str, Any]:
    """Write `name.v`, `name_tb.v` and, for an engine, `name.h` and `name_registers.md`.

    A board's engine has its family's primitives, and `name_models.v` if Yosys cannot simulate them.
    Returns what `--json` prints.
    """
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,63}", name):
        raise InputError(
            f"--name must be a letter, then up to 63 letters, digits or underscores, not {name!r}"
        )
    check_folder(folder := Path(folder))
    if (board := options.get("board")) is not None:
        options["board"] = board = find_board(board)
    design, clock_hz = _exportable(options)
    a, b = vectors.testing_operands(design)
    context = {
        "prefix": name,
        "top": f"{name}_{'engine' if design.is_engine else 'core'}",
        "design": design,
        "version": versions()["systolic"],
        "shape": (*a.shape, b.shape[1]),
    }
    if design.is_engine:
        files = _DRIVER | {"testbench": ("_tb.v", "engine_testbench.v")}
        context |= {"netlist": netlist_of(Engine(design))} | vectors.engine_job(design, a, b)
    else:
        files = {"testbench": ("_tb.v", "core_testbench.v")}
        context |= {
            "netlist": netlist_of(AxiCore(design)),
            "streams": vectors.streams(design, a, b),
        }
    files = {"design_file": (".v", "design.v")} | files

    paths = {key: folder / f"{name}{ending}" for key, (ending, _) in files.items()}
    for path in paths.values():
        if path.is_file() and _SIGNATURE not in path.read_bytes():
            raise InputError(f"cannot write {path}: it is not an export, so choose another --name")
    texts = [
        _TEMPLATES.get_template(f"{source}.jinja").render(context) for _, source in files.values()
    ]
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        for path, text in zip(paths.values(), texts, strict=True):
            stack.enter_context(staged(path)).write(text.encode())
    return {
        "files": {key: str(path) for key, path in paths.items()},
        "top": context["top"],
        "design": design.to_dict(),
        "versions": versions(),
    }


def _exportable(options: DesignOptions) -> tuple[Design, float]:
    design, clock_hz, bandwidth = configure(**options)
    if isinstance(design.shell, CoresShell):
        raise InputError(f"--dataflow {design.name} is for comparison, and is not exported")
    design.require_engine(bandwidth=options.get("bandwidth"))
    if isinstance(design.shell, EngineShell) and bandwidth not in AXI_BUS_BYTES:
        if options.get("bandwidth") is not None:
            raise InputError(
                f"an AXI4 bus is 1, 2, 4… or 128 bytes wide, not --bandwidth {bandwidth}"
            )
        design = design.inside(replace(design.shell, bus_bytes=max(AXI_BUS_BYTES)))
    return design, clock_hz
