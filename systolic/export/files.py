"""`verilog`: a design, its testbench and its packaging, and an engine's C driver and registers."""

import os
from pathlib import Path
from typing import Any, Unpack

from ..compiler.plain import most_size
from ..hdl.axi import AxiCore
from ..hdl.engine.instructions import design_key
from ..hdl.engine.top import Engine
from ..installed import versions
from ..options import DesignOptions
from ..sim.netlist.elaborate import netlist_of
from . import driver, vectors
from .interfaces import port_attributes
from .memories import with_memory_instances
from .target import find_target
from .templates import check_destination, write_files


def export_verilog(
    folder: str | os.PathLike[str], *, name: str = "systolic", **options: Unpack[DesignOptions]
) -> dict[str, Any]:
    """Write `name.v`, its testbench, constraints and core file, and an engine's header and table.

    A board's engine has its family's primitives, and `name_models.v` if Yosys cannot simulate them.
    Returns what `--json` prints.
    """
    check_destination(folder := Path(folder), name)
    design, clock_hz, board = target = find_target(options)
    kind = "engine" if design.is_engine else "core"
    netlist = netlist_of(Engine(design) if design.is_engine else AxiCore(design), **target.hooks())
    a, b = vectors.testing_operands(design)
    files = {
        "design_file": (".v", "design.v"),
        "testbench": ("_tb.v", f"{kind}_testbench.v"),
        "constraints": (".sdc", "constraints.sdc"),
        "core_file": (".core", "fusesoc.core"),
    }
    context = {
        "top": f"{name}_{kind}",
        "design": design,
        "clock_hz": clock_hz,
        "board": board,
        "netlist": with_memory_instances(netlist, f"{name}_memory"),
        "has_memories": any(
            x.memories for x in [netlist, *(grid.cell for grid in netlist.grids.values())]
        ),
        "attributes": port_attributes(netlist.ports),
        "shape": (*a.shape, b.shape[1]),
    }
    if design.is_engine:
        files |= {"header": (".h", "header.h"), "registers": ("_registers.md", "registers.md")}
        context |= vectors.engine_jobs(design, a, b) | driver.traced_functions(design, name)
        context |= {
            "key": design_key(design),
            "most_size": most_size(design),
            "modes": driver.MODES,
            "zero_point_types": driver.zero_point_types(design),
        }
    else:
        context["streams"] = vectors.streams(design, a, b)
    if board and board.family.own_models:
        files["models"] = "_models.v", "models.v"
        context["models"] = board.family.own_models.read_text()
    return {
        "files": write_files(folder, name, files, context),
        "top": context["top"],
        "design": design.to_dict(),
        "versions": versions(),
    }
