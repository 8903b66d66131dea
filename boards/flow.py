"""Synthesis, place and route, with the YoWASP builds of Yosys and nextpnr."""

import json
import math
import os
import re
import subprocess
import sysconfig
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from ..hdl.design import Design, MultiplierKind
from ..hdl.errors import InputError
from .board import Board
from .self_test import SelfTest, tile_beats
from .top import Top

_TOOLS = "yosys", "nextpnr-ice40", "icepack", "nextpnr-ecp5", "ecppack"
_TOOL_OUTPUT = "tools.log"
_REPORTING = "--timing-allow-fail --report top.report"
_BEFORE_SYNTHESIS = [
    # Yosys 0.71 can confuse Amaranth's wire for lane 1, `values[1]`, with bit 1 of `values`.
    "rename -hide w:*[[]*",
    # The core never reads a word on the cycle that it writes it, so no logic need cover for that.
    "setparam -set COLLISION_X_MASK 1'b1 t:$memrd_v2 r:CLK_ENABLE>0 %i",
    # These flags are equal along each diagonal. Merged, they would be nets across the whole array.
    "setattr -set keep 1 *.array.*/w:a_first %a %ci1:+$dff[Q] t:$dff %i",
]


@dataclass(frozen=True)
class Usage:
    used: int
    available: int


@dataclass(frozen=True, kw_only=True)
class Built:
    bitstream: Path
    clock_hz: float
    fmax_hz: float
    resources: dict[str, Usage]


def build(
    board: Board,
    design: Design,
    wanted_hz: float,
    seed: int,
    folder: Path,
    stage: Callable[[str], None] = lambda name: None,
) -> Built:
    """Build the design's self-test. The tools work, and leave their logs, in `folder/work`.

    Only a bitstream that meets timing is put in `folder`.
    """
    family, platform = board.family, board.platform()
    pll = family.pll(platform.default_clk_frequency, wanted_hz)
    _check_limit(board, wanted_hz, "luts")
    if (least := _least_flip_flops(design)) > board.flip_flops:
        _refuse_size(board, design, "flip-flops", Usage(least, board.flip_flops))
    if design.max_k < tile_beats(design):
        raise InputError(f"the self-test of {design} needs --max-k {tile_beats(design)} or more")

    stage("Elaborating")
    plan = platform.build(
        Top(board, pll, SelfTest(design)),
        do_build=False,
        script_after_read="\n".join(_BEFORE_SYNTHESIS),
        script_after_synth="check -assert",
        synth_opts=family.synthesis_options,
        nextpnr_opts=f"--seed {seed} {_REPORTING} {family.placer_options}",
    )
    work = Path(plan.extract(folder / "work"))
    log = work / "top.tim"
    log.unlink(missing_ok=True)
    succeeded = _run_tools(work / f"{plan.script}.sh", log, stage)

    resources = _usage(board, log.read_text() if log.exists() else "")
    if not succeeded:
        if not resources:
            raise ChildProcessError(f"the FPGA tools failed: see {work / _TOOL_OUTPUT}")
        _refuse_size(board, design, *_fullest(resources))
    clocks = json.loads((work / "top.report").read_text())["fmax"]
    fmax_hz = min(clock["achieved"] for clock in clocks.values()) * 1e6
    for name, usage in resources.items():
        if usage.used:
            _check_limit(board, pll.output_hz, name)
    if fmax_hz < pll.output_hz:
        # The placement changes with the clock that is asked for, so leave it some slack.
        slower = family.pll(pll.reference_hz, max(0.95 * fmax_hz, family.min_output_hz))
        raise InputError(
            f"{design} misses timing on {board.name}: it reaches {fmax_hz / 1e6:.1f} MHz, not "
            f"{pll.output_hz / 1e6:.2f}. --clock {slower.output_hz / 1e6:.2f}MHz would fit; "
            f"the critical path is in {log}"
        )
    bitstream = folder / f"{board.name}{family.bitstream_suffix}"
    (work / f"top{family.bitstream_suffix}").replace(bitstream)
    return Built(bitstream=bitstream, clock_hz=pll.output_hz, fmax_hz=fmax_hz, resources=resources)


def _run_tools(script: Path, log: Path, stage: Callable[[str], None]) -> bool:
    """Run Amaranth's build script, and say every second how far nextpnr's `log` shows it to be."""
    folder = Path(sysconfig.get_path("scripts"))
    tools = {tool.upper().replace("-", "_"): str(folder / f"yowasp-{tool}") for tool in _TOOLS}
    with script.with_name(_TOOL_OUTPUT).open("w") as output:
        process = subprocess.Popen(
            ["sh", script.name],
            cwd=script.parent,
            env=os.environ | tools,
            stdout=output,
            stderr=output,
        )
    while True:
        with suppress(subprocess.TimeoutExpired):
            return process.wait(timeout=1) == 0
        if not log.exists():
            stage("Synthesising")
        else:
            stage("Routing" if "Routing.." in log.read_text() else "Placing")


def _usage(board: Board, log: str) -> dict[str, Usage]:
    """From nextpnr's log, because it writes no report for a design that it cannot place."""
    counts = {kind: rest for kind, *rest in re.findall(r"(\w+): +(\d+)/ *(\d+) +\d+%", log)}
    return {
        name: Usage(*map(int, counts[kind]))
        for name, kind in board.family.resources.items()
        if kind in counts
    }


def _fullest(resources: dict[str, Usage]) -> tuple[str, Usage]:
    return max(resources.items(), key=lambda item: item[1].used / item[1].available)


def _check_limit(board: Board, clock_hz: float, resource: str) -> None:
    if clock_hz > (limit_hz := board.family.limits_hz.get(resource, math.inf)):
        raise InputError(
            f"{clock_hz / 1e6:g} MHz is past the {limit_hz / 1e6:g} MHz that {board.name} allows "
            f"for {resource.replace('_', ' ')}: its tuned design runs at "
            f"--clock {board.clock_hz / 1e6:.2f}MHz"
        )


def _least_flip_flops(design: Design) -> int:
    """A lower bound, which refuses a hopeless design before any tool has run."""
    cell = design.a.bits + design.b.bits + design.partial_sum.bits
    if design.multiplier is MultiplierKind.LUT:
        cell += (design.b_digits - 1) * design.a.bits + design.sum_of(1).bits
    return design.cells * cell


def _refuse_size(board: Board, design: Design, resource: str, usage: Usage) -> NoReturn:
    tuned = board.design
    # Three quarters of a chip place without trouble, and the tuned design shows what it holds.
    by_usage = 0.75 * usage.available / usage.used
    by_tuned = _least_flip_flops(tuned) / _least_flip_flops(design)
    cells = design.cells * min(by_usage, by_tuned)
    side = max(math.isqrt(int(cells)), 1)
    raise InputError(
        f"{design} does not fit {board.name}: it needs {usage.used:,} or more "
        f"{resource.replace('_', ' ')}, of {usage.available:,}. About --size {side}x{side} would "
        f"fit, as does the board's own design, {tuned}"
    )
