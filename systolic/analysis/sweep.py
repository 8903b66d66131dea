"""`sweep`: one workload on many designs, and their Pareto front."""

import hashlib
import itertools
import math
import os
from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..hdl.design import Design
from ..hdl.errors import InputError, require_range
from ..installed import versions
from ..networks.layers import Cost, Workload, row_of
from ..networks.scalesim import read_config
from ..options import MAX_LATENCY_CYCLES, configure, scratchpad_bytes
from ..sim.cache import remembered, sources_digest
from ..sim.technology import ASIC_ESTIMATE, TechnologySource, load_technology
from .estimate import TYPICAL_DATA, Source, estimated, is_model, read_workload
from .estimator import Estimator, typical_operands
from .workers import Lost, run_here, run_on_cluster

AXES = "size", "dataflow", "scratchpad", "bandwidth"
MAX_POINTS = 100_000
_Point = dict[str, Any]


@dataclass(frozen=True)
class _Task:
    """Computes one point, on any machine. `run` is a model with its inputs, if those are given."""

    workload: Workload
    options: dict[str, Any]
    latency: int
    tech: TechnologySource
    simulates: bool
    run: tuple[Any, dict[str, np.ndarray]] | None
    digest: str

    def __call__(self, chosen: dict[str, Any]) -> _Point:
        try:
            design, _, bandwidth = self.workload.configured(**self.options | chosen)
            technology = load_technology(self.tech)
            if self.simulates:
                prices = technology.to_dict(design), technology.library.digest
                key = self.digest, design, bandwidth, self.latency, prices
                costs = remembered("point", partial(self._simulated, design, chosen), *key)
            else:
                costs = estimated(
                    Estimator(design, technology, bandwidth, self.latency), self.workload.layers
                )
        except InputError as error:
            return chosen | {"refused": str(error)}
        row = row_of("", sum(x.macs for x in self.workload.layers), Cost.total(costs), design)
        sizes = {
            "size": f"{design.rows}x{design.cols}",
            "cells": design.cells,
            "scratchpad": design.on_chip_bytes,
        }
        named = sizes | {"dataflow": str(design.name), "bandwidth": bandwidth}
        return named | {
            key: row[key] for key in ("macs", "cycles", "utilization", "events", "energy_pj")
        }

    def _simulated(self, design: Design, chosen: dict[str, Any]) -> list[Cost]:
        # Imported here, because an estimate does not need LLVM.
        from ..networks.runner import Runner

        fixed: dict[str, Any] = {"dtype": f"{design.a},{design.b}", "max_k": design.max_k}
        runner = Runner(
            ExitStack(), tech=self.tech, latency=self.latency, **self.options | chosen | fixed
        )
        if self.run:
            self.run[0].run(self.run[1], runner.multiply)
            return runner.costs
        for layer in self.workload.layers:
            a, b = typical_operands(design, *layer.shape)
            runner.multiply(layer.name, a[None], b[None], *np.zeros((2, 1, 1, 1), int))
        return [
            Cost.total([x], [layer.count])
            for x, layer in zip(runner.costs, self.workload.layers, strict=True)
        ]


def sweep_designs(
    workload: Source,
    *,
    simulate: bool = False,
    inputs: Any = None,
    config: str | os.PathLike[str] | None = None,
    dims: dict[str, int] | None = None,
    tech: TechnologySource = "45nm",
    latency: int = 0,
    scheduler: str | None = None,
    progress: Callable[[int, int], None] = lambda done, total: None,
    **options: Any,
) -> dict[str, Any]:
    require_range("--latency", latency, 0, MAX_LATENCY_CYCLES)
    found, unmodelled = read_config(Path(config), options) if config else ({}, [])
    options = {name: value for name, value in (options | found).items() if value is not None}
    lists = {name: _listed(options.pop(name)) for name in AXES if name in options}
    require_range("the number of points", math.prod(map(len, lists.values())), 1, MAX_POINTS)
    # A value that no design can have is a mistake, and not a point to refuse.
    for name, values in lists.items():
        for value in values:
            scratchpad_bytes(value) if name == "scratchpad" else configure(**{name: value})
    choices = [
        dict(zip(lists, values, strict=True)) for values in itertools.product(*lists.values())
    ]
    technology = load_technology(tech)
    task = _task(workload, inputs, dims, options, latency, tech, simulate or inputs is not None)

    done = _finished(task, choices, scheduler, progress)
    points, refused, lost = ([x for x in done if key in x] for key in ("cycles", "refused", "lost"))
    if not points:
        raise InputError(
            f"no design was finished: {lost[0]['lost']}" if lost else refused[0]["refused"]
        )
    _mark_front(points)
    return {
        "points": points,
        "refused": refused,
        "lost": lost,
        "interrupted": len(done) < len(choices),
        "method": "simulated" if task.simulates else "estimated",
        "latency": latency,
        **task.workload.host.to_dict(),
        "assumed": list(task.workload.assumed),
        "not_modelled": [*unmodelled, *task.workload.host.not_modelled],
        "energy_is": ASIC_ESTIMATE,
        "energy_assumes": None if task.run else TYPICAL_DATA,
        "technology": {"name": technology.name},
        "versions": versions("numpy"),
    }


def _finished(
    task: _Task,
    choices: list[dict[str, Any]],
    scheduler: str | None,
    progress: Callable[[int, int], None],
) -> list[_Point]:
    """Return the points in the order of `choices`. After Ctrl-C, return those that are done."""
    done: dict[int, _Point] = {}
    results = run_on_cluster(task, choices, scheduler) if scheduler else run_here(task, choices)
    try:
        with closing(results):
            for index, point in results:
                is_lost = isinstance(point, Lost)
                done[index] = choices[index] | {"lost": point.reason} if is_lost else point
                progress(len(done), len(choices))
    except KeyboardInterrupt:
        if not any("cycles" in point for point in done.values()):
            raise
    return [done[index] for index in sorted(done)]


def _listed(values: Any) -> list[Any]:
    listed = values if isinstance(values, list | range) else [values]
    if isinstance(values, str):
        listed = [x.strip() for x in values.split(",")]
    return list(
        dict.fromkeys(int(x) if isinstance(x, str) and x.isdecimal() else x for x in listed)
    )


def _task(
    source: Source,
    inputs: Any,
    dims: Any,
    options: dict[str, Any],
    latency: int,
    tech: TechnologySource,
    simulates: bool,
) -> _Task:
    sources = sources_digest(Path(__file__).parents[1]) if simulates else ""
    run, data = None, hashlib.sha256(sources.encode())
    if inputs is not None:
        if not is_model(source):
            raise InputError("--inputs are for an ONNX model")
        if dims:
            raise InputError("--dim cannot go with --inputs, whose arrays give every size")
        # Imported here, because they need the `onnx` extra.
        from ..networks.arrays import checked_inputs
        from ..networks.network import Network
        from ..networks.shapes import workload_for_inputs

        network = Network.load(Path(str(source)))
        run = network, checked_inputs(network, inputs)
        for part in network.model.SerializeToString(), *(x.tobytes() for x in run[1].values()):
            data.update(part)
        if not (workload := workload_for_inputs(*run)).layers:
            raise InputError(f"with these inputs, every product of {source} is empty")
    else:
        workload = read_workload(source, dims)
    data.update(repr(workload).encode())
    return _Task(workload, options, latency, tech, simulates, run, data.hexdigest())


def _mark_front(points: Iterable[_Point]) -> None:
    """Set `pareto` on each point that no other beats in cycles, energy and cells together."""
    front: list[tuple[int, float, int]] = []
    for costs, point in sorted(
        (((x["cycles"], x["energy_pj"]["total"], x["cells"]), x) for x in points),
        key=lambda pair: pair[0],
    ):
        point["pareto"] = not any(
            other != costs and other[1] <= costs[1] and other[2] <= costs[2] for other in front
        )
        front += [costs] * point["pareto"]
