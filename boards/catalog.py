"""The supported boards, each with its tuned design, clock and placer seed."""

import os
import runpy
from pathlib import Path
from typing import Any

from amaranth_boards import ice40_hx8k_b_evn, icebreaker, ulx3s

from ..hdl.array_parameters import Dataflow, MultiplierKind
from ..hdl.design import Design
from ..hdl.errors import InputError
from ..hdl.shells import EngineShell
from .board import Board, Led, Pin
from .ecpix5 import Ecpix5With45F, Ecpix5With85F
from .families.ecp5 import Ecp5
from .families.ice40 import SPRAM_WORDS, Ice40, Ice40UltraPlus

_ECP5_CHIPS = {
    12: {"luts": 12_144, "flip_flops": 12_144, "block_rams": 32, "dsps": 28},
    25: {"block_rams": 56, "dsps": 28},
    45: {"block_rams": 108, "dsps": 72},
    85: {"block_rams": 208, "dsps": 156},
}


def _int8(rows: int, cols: int, **fields: Any) -> Design:
    dataflow, multiplier = Dataflow.WEIGHT_STATIONARY, MultiplierKind.LUT
    return Design(rows=rows, cols=cols, dataflow=dataflow, multiplier=multiplier, **fields)


def _ecp5(rows: int, cols: int, cell_rows: int, cell_dsps: int = 1) -> Design:
    """A design with extra registers after the RAMs and the DSP blocks, which can be distant."""
    shell = EngineShell(a_words=2048, b_words=2048, sum_rows=512, read_cycles=3)
    return _int8(rows, cols, cell_rows=cell_rows, cell_dsps=cell_dsps, dsp_cycles=3, shell=shell)


def _ulx3s(chip: int, design: Design, clock_hz: float, seed: int) -> Board:
    return Board(
        name=f"ulx3s-{chip}f",
        platform=getattr(ulx3s, f"ULX3S_{chip}F_Platform"),
        family=Ecp5(speed_grade=6, is_large=chip > 25),
        resources=_ECP5_CHIPS[chip],
        design=design,
        clock_hz=clock_hz,
        seed=seed,
        pass_led=Led("led", 2),
        fail_led=Led("led", 0),
        # Unless wifi_gpio0 is high, the ESP32's stock firmware can load a bitstream of its own.
        # That net is on L2 (`gpio0`) up to v3.0 of the board, and on F1 (`en`) from v3.1.
        high_pins=(Pin("esp32", 0, "gpio0"), Pin("esp32", 0, "en")),
    )


def _ecpix5(chip: int, design: Design, clock_hz: float, seed: int) -> Board:
    return Board(
        name=f"ecpix5-{chip}f",
        platform={45: Ecpix5With45F, 85: Ecpix5With85F}[chip],
        family=Ecp5(speed_grade=8, is_large=True, is_5g=True),
        resources=_ECP5_CHIPS[chip],
        design=design,
        clock_hz=clock_hz,
        seed=seed,
        baud=12_000_000,
        pass_led=Led("rgb_led", 0, "g"),
        fail_led=Led("rgb_led", 0, "r"),
    )


BOARDS = {
    board.name: board
    for board in [
        Board(
            name="icebreaker",
            platform=icebreaker.ICEBreakerPlatform,
            family=Ice40UltraPlus(),
            resources={"block_rams": 30, "single_port_rams": 4, "dsps": 8},
            design=_int8(
                8,
                4,
                cell_rows=8,
                cell_dsps=4,
                shell=EngineShell(a_words=1024, b_words=SPRAM_WORDS, sum_rows=256),
            ),
            clock_hz=48.75e6,
            pass_led=Led("led_g"),
            fail_led=Led("led_r"),
        ),
        Board(
            name="hx8k",
            platform=ice40_hx8k_b_evn.ICE40HX8KBEVNPlatform,
            family=Ice40(),
            resources={"block_rams": 32},
            design=_int8(
                8,
                4,
                cell_rows=8,
                shell=EngineShell(a_words=512, b_words=1024, sum_rows=256, read_cycles=2),
            ),
            clock_hz=118.5e6,
        ),
        # This is the PLL's fastest clock that meets the DSP blocks' limit of 177 MHz.
        _ulx3s(12, _ecp5(15, 7, cell_rows=5), 171.875e6, seed=1),
        _ulx3s(25, _ecp5(26, 8, cell_rows=13, cell_dsps=0), 175e6, seed=1),
        # The larger chips have not been routed, and their clocks allow for their longer wires.
        _ulx3s(45, _ecp5(44, 9, cell_rows=11), 150e6, seed=1),
        _ulx3s(85, _ecp5(44, 18, cell_rows=11), 125e6, seed=2),
        _ecpix5(45, _ecp5(44, 9, cell_rows=11), 200e6, seed=1),
        _ecpix5(85, _ecp5(44, 18, cell_rows=11), 175e6, seed=2),
    ]
}


def find_board(name: Board | str | os.PathLike[str]) -> Board:
    """Look up a supported board by name, or load the `BOARD` that a Python file declares."""
    if isinstance(name, Board):
        return name
    if name in BOARDS:
        return BOARDS[str(name)]
    if (path := Path(name)).suffix != ".py":
        raise InputError(
            f"there is no board called {str(name)!r}: choose {', '.join(BOARDS)}, or a .py file"
        )
    if not isinstance(board := runpy.run_path(str(path)).get("BOARD"), Board):
        raise InputError(f"{path} must set BOARD to a systolic.boards.board.Board")
    return board
