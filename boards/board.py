"""The boards, and the design that each is tuned for."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from amaranth_boards.icebreaker import ICEBreakerPlatform
from amaranth_boards.ulx3s import ULX3S_25F_Platform

from ..hdl.design import Dataflow, Design, MultiplierKind
from ..hdl.errors import InputError
from .family import Ecp5, Family, Ice40UltraPlus


@dataclass(frozen=True, kw_only=True)
class Board:
    """`design` meets timing at `clock_hz` when placed with `seed` by the pinned tools."""

    name: str
    platform: Callable[[], Any]
    family: Family
    flip_flops: int
    pass_led: tuple[str, int]
    fail_led: tuple[str, int]
    design: Design
    clock_hz: float
    seed: int


def _int8_in_luts(rows: int, cols: int, accumulator_rows: int) -> Design:
    return Design(
        rows=rows,
        cols=cols,
        dataflow=Dataflow.WEIGHT_STATIONARY,
        multiplier=MultiplierKind.LUT,
        max_k=4096,
        accumulator_rows=accumulator_rows,
    )


BOARDS = {
    board.name: board
    for board in [
        Board(
            name="icebreaker",
            platform=ICEBreakerPlatform,
            family=Ice40UltraPlus(),
            flip_flops=5280,
            pass_led=("led_g", 0),
            fail_led=("led_r", 0),
            design=_int8_in_luts(6, 4, accumulator_rows=32),
            clock_hz=69e6,
            seed=3,
        ),
        Board(
            name="ulx3s-25f",
            platform=ULX3S_25F_Platform,
            family=Ecp5(),
            flip_flops=24_288,
            pass_led=("led", 2),
            fail_led=("led", 0),
            design=_int8_in_luts(16, 8, accumulator_rows=16),
            clock_hz=662.5e6 / 3,
            seed=2,
        ),
    ]
}


def find_board(name: str) -> Board:
    if name not in BOARDS:
        raise InputError(f"there is no board called {name!r}: choose {' or '.join(BOARDS)}")
    return BOARDS[name]
