"""Renders an export's files from their templates, and writes all of them or none."""

import re
import textwrap
from contextlib import ExitStack
from pathlib import Path

import jinja2

from ..hdl.engine import instructions, registers
from ..hdl.errors import InputError
from ..hdl.integers import IntType
from ..installed import versions
from ..io.output import check_folder, staged
from ..sim.netlist.expressions import Logic, literal, parameters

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
    "instructions": instructions,
    "Buffer": instructions.Buffer,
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


def check_destination(folder: Path, prefix: str) -> None:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,63}", prefix):
        raise InputError(
            f"--name must be a letter, then up to 63 letters, digits or underscores, not {prefix!r}"
        )
    check_folder(folder)


def write_files(
    folder: Path, prefix: str, files: dict[str, tuple[str, str]], context: dict[str, object]
) -> dict[str, str]:
    """Write `files`, each of which is the end of a name and a template. Returns their paths."""
    paths = {key: folder / f"{prefix}{ending}" for key, (ending, _) in files.items()}
    for path in paths.values():
        if path.is_file() and _SIGNATURE not in path.read_bytes():
            raise InputError(f"cannot write {path}: it is not an export, so choose another --name")
    context = context | {"prefix": prefix, "version": versions()["systolic"], "files": paths}
    texts = [_TEMPLATES.get_template(f"{name}.jinja").render(context) for _, name in files.values()]
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        for path, text in zip(paths.values(), texts, strict=True):
            stack.enter_context(staged(path)).write(text.encode())
    return {key: str(path) for key, path in paths.items()}
