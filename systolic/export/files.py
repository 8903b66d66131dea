"""`verilog`: a design and its testbench as Verilog-2005."""

import os
import re
import textwrap
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Unpack

import jinja2

from ..hdl.axi import AxiCore
from ..hdl.design import Design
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
_TEMPLATES.globals |= {"Logic": Logic, "literal": literal}
_TEMPLATES.filters["fold"] = lambda text: "\n      ".join(
    textwrap.wrap(text, 90, break_long_words=False, break_on_hyphens=False)
)
_TEMPLATES.tests["chained"] = lambda link, grid: grid.chains(link)


def export_verilog(
    folder: str | os.PathLike[str], *, name: str = "systolic", **options: Unpack[DesignOptions]
) -> dict[str, Any]:
    """Write `name.v`, whose top is `name_core`, and `name_tb.v`. Returns what `--json` prints."""
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,63}", name):
        raise InputError(
            f"--name must be a letter, then up to 63 letters, digits or underscores, not {name!r}"
        )
    design, _ = configure(**options)
    check_folder(folder := Path(folder))
    files = {
        folder / f"{name}.v": _design_text(design, name),
        folder / f"{name}_tb.v": _testbench_text(design, name),
    }
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        for path, text in files.items():
            stack.enter_context(staged(path)).write(text.encode("ascii"))
    return {
        **dict(zip(("design_file", "testbench"), map(str, files), strict=True)),
        "top": f"{name}_core",
        "design": design.to_dict(),
        "versions": versions(),
    }


def _design_text(design: Design, prefix: str) -> str:
    return _TEMPLATES.get_template("design.v.jinja").render(
        prefix=prefix,
        design=design,
        top=netlist_of(AxiCore(design)),
        version=versions()["systolic"],
    )


def _testbench_text(design: Design, prefix: str) -> str:
    a, b = vectors.testing_operands(design)
    return _TEMPLATES.get_template("testbench.v.jinja").render(
        prefix=prefix, shape=(*a.shape, b.shape[1]), streams=vectors.streams(design, a, b)
    )
