"""`estimate`: a workload's table, from its shapes alone."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Unpack

from ..hdl.errors import InputError, require_range
from ..installed import versions
from ..networks.layers import Cost, Layer, Workload, table_of
from ..networks.scalesim import read_config, read_topology
from ..options import MAX_LATENCY_CYCLES, DesignOptions, shape_of
from ..sim.technology import ASIC_ESTIMATE, TechnologySource, load_technology
from .estimator import Estimator

Source = str | os.PathLike[str] | tuple[int, int, int]
TYPICAL_DATA = (
    "The logic's energy assumes typical data: normal, with a deviation of 1/16 of the range."
)


def read_workload(source: Source, dims: dict[str, int] | None = None) -> Workload:
    """Read a shape, an ONNX model whose open sizes are in `dims`, or a SCALE-Sim topology."""
    if isinstance(source, tuple | list) or re.fullmatch(r"[-\d.\s]+([xX×][-\d.\s]*)*", str(source)):
        m, k, n = shape_of(source)
        workload = Workload([Layer(f"{m}x{k}x{n}", m, k, n)])
    elif is_model(source):
        # Imported here, because it needs the `onnx` extra.
        from ..networks.shapes import workload_for_sizes

        return workload_for_sizes(Path(source), dims or {})
    else:
        workload = Workload(read_topology(Path(source)))
    if dims:
        raise InputError("--dim is for the inputs of an ONNX model")
    return workload


def is_model(source: Source) -> bool:
    return str(source).lower().endswith(".onnx")


def estimated(estimator: Estimator, layers: Sequence[Layer]) -> list[Cost]:
    each = {shape: Cost(*estimator(*shape)) for shape in {layer.shape for layer in layers}}
    return [
        each[x.shape] if x.count == 1 else Cost.total([each[x.shape]], [x.count]) for x in layers
    ]


def estimate_workload(
    workload: Source,
    *,
    config: str | os.PathLike[str] | None = None,
    dims: dict[str, int] | None = None,
    tech: TechnologySource = "45nm",
    latency: int = 0,
    **options: Unpack[DesignOptions],
) -> dict[str, Any]:
    """Estimate `MxKxN`, an ONNX model or a SCALE-Sim topology. Returns what `--json` prints."""
    require_range("--latency", latency, 0, MAX_LATENCY_CYCLES)
    if options.get("board") is not None:
        raise InputError("there is no estimate for a board's engine: simulate it")
    found: Any = read_config(Path(config), dict(options)) if config else ({}, [])
    read, technology = read_workload(workload, dims), load_technology(tech)
    design, clock_hz, bandwidth = read.configured(**options | found[0])
    costs = estimated(Estimator(design, technology, bandwidth, latency), read.layers)
    return table_of(read.layers, costs, design) | {
        "method": "estimated",
        "clock_mhz": clock_hz / 1e6,
        "bandwidth": bandwidth,
        "latency": latency,
        **read.host.to_dict(),
        "assumed": list(read.assumed),
        "not_modelled": [*found[1], *read.host.not_modelled],
        "energy_is": ASIC_ESTIMATE,
        "energy_assumes": TYPICAL_DATA,
        "energy_leaves_out": ["wires and the clock tree", "leakage", "the DRAM's own array"],
        "technology": technology.to_dict(design),
        "versions": versions("numpy"),
    }
