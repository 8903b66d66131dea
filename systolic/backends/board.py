"""The back end that runs products on a board, over its serial cable."""

import os
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict
from typing import Any, Unpack

from ..boards.link.cable import LinkError, open_cable
from ..compiler.linked import plan_linked
from ..hdl.engine.identity import Identity
from ..hdl.errors import InputError
from ..options import DesignOptions, configure, configure_board, design_fields
from ..problem.request import Problem
from .linked.driver import Driver, identify
from .protocol import BoardRun, Progress


class Connection:
    """The back end for a board, whose port stays open until `stack` closes.

    The board says what design it holds. Any options that describe one must agree with it.
    """

    def __init__(
        self, stack: ExitStack, port: str | os.PathLike[str], **options: Unpack[DesignOptions]
    ) -> None:
        wanted = _wanted(options)
        self._port, self._opened = os.fspath(port), time.perf_counter()
        self._cable = stack.enter_context(open_cable(port))
        try:
            held = identify(self._cable)
        except ValueError as error:
            raise LinkError(
                f"cannot use the board on {port}: {error}. "
                "Rebuild its bitstream, with `systolic build --program`"
            ) from None
        _check(held, wanted, port)
        self.design, self.clock_hz, self._board = held.design, held.clock_hz, held.board

    def run(self, problems: Sequence[Problem], progress: Progress) -> list[BoardRun]:
        return [self._run(problem, progress) for problem in problems]

    def _run(self, problem: Problem, progress: Progress) -> BoardRun:
        driver = Driver(self._cable, plan_linked(self.design, problem.a, problem.b, problem.finish))
        return BoardRun(
            product=driver.multiply(progress),
            design=self.design,
            clock_hz=self.clock_hz,
            macs=problem.a.size * problem.b.shape[1],
            cycles=driver.report.counters["cycles"],
            engine=driver.report,
            board=self._board,
            link={"port": self._port, "baud": self._cable.baud, **asdict(self._cable.traffic)},
            seconds=time.perf_counter() - self._opened,
        )


def _wanted(options: DesignOptions) -> dict[str, Any]:
    for name in "scratchpad", "bandwidth", "clock", "output_lanes", "address_bits":
        if options.get(name) is not None:
            raise InputError(
                f"--{name.replace('_', '-')} cannot go with --port: the board's is fixed"
            )
    wanted = design_fields(options) | (
        {"counts_toggles": True} if options.get("count_toggles") else {}
    )
    if options.get("board") is None:
        # It refuses the options that a simulation would refuse.
        configure(**options)
        return wanted
    board, design, _ = configure_board("run", **options)
    shape = {name: getattr(design, name) for name in ("rows", "cols", "dataflow", "a", "b")}
    return {"board": Identity.short_name(board.name)} | shape | wanted


def _check(held: Identity, wanted: dict[str, Any], port: object) -> None:
    has: dict[str, Any] = vars(held.design) | vars(held.design.shell) | {"board": held.board}
    for name, value in wanted.items():
        if name in ("a", "b"):
            # Either signedness runs on an array of the same width.
            agrees = has[name].bits == value.bits
        else:
            agrees = has[name] >= value if name == "max_k" else has[name] == value
        if not agrees:
            raise InputError(
                f"the board on {port} holds another design ({name} is {has[name]}, not {value}): "
                f"{held.board}, {held.design}. Leave the option out, or program that design"
            )
