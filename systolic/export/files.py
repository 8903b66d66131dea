"""`verilog`: a design and its testbench, and an engine's C driver and register table."""

import os
import re
import textwrap
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

import jinja2

from ..hdl.axi import AxiCore
from ..hdl.design import AXI_BUS_BYTES, Design, IntType
from ..hdl.engine import registers
from ..hdl.engine.top import Engine
from ..hdl.errors import InputError
from ..options import DesignOptions, configure
from ..output import check_folder, staged
from ..sim.netlist.elaborate import netlist_of
from ..versions import versions
from . import vectors
from .expressions import Logic, literal

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
_TEMPLATES.globals |= {"Logic": Logic, "literal": literal, "registers": registers}
_TEMPLATES.filters |= {
    "fold": lambda text: "\n      ".join(
        textwrap.wrap(text, 90, break_long_words=False, break_on_hyphens=False)
    ),
    "ascii": lambda text: str(text).replace("×", "x").replace("→", "->"),
    "c_type": lambda kind: f"{IntType(kind.container_bits, kind.signed)}_t",
}
_TEMPLATES.tests["chained"] = lambda link, grid: grid.chains(link)


def export_verilog(
    folder: str | os.PathLike[str], *, name: str = "systolic", **options: Unpack[DesignOptions]
) -> dict[str, Any]:
    """Write `name.v`, `name_tb.v` and, for an engine, `name.h` and `name_registers.md`.

    Returns what `--json` prints.
    """
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,63}", name):
        raise InputError(
            f"--name must be a letter, then up to 63 letters, digits or underscores, not {name!r}"
        )
    design = _exportable(options)
    check_folder(folder := Path(folder))
    kind = "engine" if design.scratchpad_bytes else "core"
    netlist = netlist_of(Engine(design) if design.scratchpad_bytes else AxiCore(design))
    a, b = vectors.testing_operands(design)
    context = {
        "prefix": name,
        "top": f"{name}_{kind}",
        "design": design,
        "netlist": netlist,
        "version": versions()["systolic"],
        "shape": (*a.shape, b.shape[1]),
    }
    files = {"design_file": (".v", "design.v"), "testbench": ("_tb.v", f"{kind}_testbench.v")}
    if design.scratchpad_bytes:
        files |= {"header": (".h", "header.h"), "registers": ("_registers.md", "registers.md")}
        context |= vectors.engine_job(design, a, b)
    else:
        context["streams"] = vectors.streams(design, a, b)

    paths = {key: folder / f"{name}{ending}" for key, (ending, _) in files.items()}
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


def _exportable(options: DesignOptions) -> Design:
    design, _, bandwidth = configure(**options)
    if design.scratchpad_bytes and bandwidth not in AXI_BUS_BYTES:
        if options.get("bandwidth") is not None:
            raise InputError(
                f"an AXI4 bus is 1, 2, 4… or 128 bytes wide, not --bandwidth {bandwidth}"
            )
        return replace(design, bus_bytes=max(AXI_BUS_BYTES))
    return design
