"""`compile`: the register writes that run one fixed product, for a design with no CPU."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Unpack

from ..compiler.job import program_writes, require_sums_fit, start_writes
from ..compiler.plain import compile_plain, most_size, packed_buffers
from ..compiler.product import Product
from ..hdl.engine.instructions import FORMAT_VERSION, design_key
from ..hdl.errors import InputError, require_range
from ..hdl.shells import EngineShell
from ..installed import versions
from ..options import DesignOptions, shape_of
from ..problem.finishing import require_zero_points_fit, three_zero_points
from .target import find_target
from .templates import check_destination, write_files

_FILES = {"writes": ("_program.hex", "program.hex"), "header": ("_program.h", "program.h")}


def export_program(
    shape: str | tuple[int, int, int],
    folder: str | os.PathLike[str],
    *,
    name: str = "systolic",
    base: int = 0,
    zero_points: Sequence[int] = (0, 0),
    add_bias: bool = False,
    requantize: bool = False,
    relu: bool = False,
    **options: Unpack[DesignOptions],
) -> dict[str, Any]:
    """Write `name_program.hex` and `name_program.h`. Returns what `--json` prints.

    The matrices are dense and row by row. They follow one another from the address `base`, each a
    whole number of the bus's beats after it.
    """
    check_destination(folder := Path(folder), name)
    m, k, n = shape_of(shape)
    design = find_target(options).design
    if not isinstance(shell := design.shell, EngineShell):
        raise InputError("compile needs a --scratchpad, and os or ws: only an engine has programs")
    a_zero, b_zero, c_zero = zeros = three_zero_points(zero_points)
    require_zero_points_fit(design, zeros)
    if c_zero and not requantize:
        raise InputError("the result has a zero point only with --requantize")
    require_sums_fit(design, k, has_zero_points=bool(a_zero or b_zero))
    require_range("each of M, K and N", max(m, k, n), 1, most_size(design))
    require_range("--base", base, 0, 2**shell.address_bits - 1)

    product = Product(
        m=m,
        k=k,
        n=n,
        a_zero=a_zero,
        b_zero=b_zero,
        c_zero=c_zero,
        bias=bool(add_bias),
        requantize=bool(requantize),
        relu=bool(relu),
    )
    job = compile_plain(design, product, {})
    buffers = packed_buffers(job, int(base), shell.bus_bytes)
    areas = {}
    for buffer, area in buffers.items():
        areas[buffer.name.lower()] = {"address": area.start, "bytes": job.span_bytes[buffer]}
        if job.span_bytes[buffer] >= 2**32:
            raise InputError(f"{buffer.name} takes 4 GiB or more, which no buffer can hold")
        if area.stop >= 2**shell.address_bits:
            raise InputError(
                f"{buffer.name} would end at {area.stop:#x}, "
                f"which --address-bits {shell.address_bits} cannot reach"
            )
    writes = program_writes(job.program) + start_writes(design, buffers)
    report = {"shape": [m, k, n], "buffers": areas, "key": design_key(design)}
    context = report | {"design": design, "product": product, "writes": writes}
    return {
        "files": write_files(folder, name, _FILES, context),
        **report,
        "format_version": FORMAT_VERSION,
        "writes": len(writes),
        "design": design.to_dict(),
        "versions": versions(),
    }
