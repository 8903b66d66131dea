"""The design that `verilog` exports and `compile` compiles for, and its family's primitives."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from amaranth import Module

from ..boards.board import Board
from ..boards.catalog import find_board
from ..custom.user_python import users_code
from ..hdl.array_parameters import MultiplierKind
from ..hdl.design import Design
from ..hdl.errors import InputError, require_range
from ..hdl.primitives import Ram
from ..hdl.shells import (
    AXI_BUS_BYTES,
    MAX_BUS_BYTES,
    CoresShell,
    EngineShell,
    engine_shell,
    row_bytes,
)
from ..options import DesignOptions, configure, scratchpad_bytes

_BOARD_BUS_BYTES = 4
# A queue of this depth is made of LUTs, and covers the latency of an FPGA's memory controller.
_BOARD_ROWS_IN_FLIGHT = 16
# The DSP blocks of a lane's requantiser, for 32-bit results.
_LANE_DSPS = 4
_MOST_CELL_ROWS = 16
_ENGINE_OPTIONS = "scratchpad", "bandwidth", "output_lanes", "address_bits"


class Target(NamedTuple):
    """An engine with a `board` is built from the primitives of that board's chip."""

    design: Design
    clock_hz: float
    board: Board | None = None

    def hooks(self) -> dict[str, Callable[..., Any]]:
        """The platform's methods that make the primitives."""
        if self.board is None:
            return {}
        name, family = self.board.name, self.board.family

        def get_block_ram(ram: Ram) -> Module:
            if ram.words > (most := max(family.block_ram_words.values())):
                raise InputError(
                    f"{name}'s block RAMs hold {most:,} words at most, and this design needs "
                    f"{ram.words:,}: choose a smaller --scratchpad"
                )
            return family.get_ram(ram)

        optional = [x for x in ("get_dsps", "get_limb_product") if hasattr(family, x)]
        return {"get_ram": get_block_ram} | {x: getattr(family, x) for x in optional}


def find_target(options: DesignOptions) -> Target:
    size = options.get("scratchpad")
    if (board := options.get("board")) is not None and (size is None or scratchpad_bytes(size)):
        with users_code():
            board = find_board(board)
        target = _on_board(board, {**options, "board": board})
    else:
        target = Target(*configure(**options)[:2])
    design, bandwidth = target.design, options.get("bandwidth")
    if isinstance(design.shell, CoresShell):
        raise InputError(f"--dataflow {design.name} is for comparison, and is not exported")
    design.require_engine(bandwidth=bandwidth)
    if bandwidth is not None:
        _require_axi(bandwidth)
    if isinstance(design.shell, EngineShell) and design.shell.bus_bytes not in AXI_BUS_BYTES:
        narrower = replace(design.shell, bus_bytes=max(AXI_BUS_BYTES))
        return target._replace(design=design.inside(narrower))
    return target


def _require_axi(bus_bytes: int) -> None:
    require_range("--bandwidth", bus_bytes, 1, MAX_BUS_BYTES)
    if bus_bytes not in AXI_BUS_BYTES:
        raise InputError(f"an AXI4 bus is 1, 2, 4… or 128 bytes wide, not --bandwidth {bus_bytes}")


def _on_board(board: Board, options: dict[str, Any]) -> Target:
    """The board's array, in an engine with main memory.

    By default, each byte of a row of A or B has one block RAM, which is the fewest possible.
    """
    given = {name: x for name in _ENGINE_OPTIONS if (x := options.pop(name, None)) is not None}
    array, clock_hz, _ = configure(**options)
    _require_axi(bus_bytes := given.pop("bandwidth", _BOARD_BUS_BYTES))
    if "scratchpad" in given:
        size_bytes = scratchpad_bytes(given.pop("scratchpad"))
    else:
        words = max(words for bits, words in board.family.block_ram_words.items() if bits >= 8)
        size_bytes = words * (row_bytes(array, "a") + row_bytes(array, "b"))
        given |= {"a_words": words, "b_words": words}
    shell = engine_shell(
        array,
        size_bytes,
        bus_bytes,
        read_cycles=board.design.shell.read_cycles,
        rows_in_flight=_BOARD_ROWS_IN_FLIGHT,
        counts_toggles=array.shell.counts_toggles,
        **given,
    )
    design = _with_dsps(board, array.inside(shell))
    if design.dsp_products and options.get("clock") is None:
        reference_hz, limit_hz = (
            board.platform().default_clk_frequency,
            board.family.limits_hz["dsps"],
        )
        clock_hz = board.family.pll(reference_hz, clock_hz, limit_hz).output_hz
    return Target(design, clock_hz, board)


def _with_dsps(board: Board, design: Design) -> Design:
    """Give idle DSP blocks some of the products, which leaves LUTs for the load and store units."""
    each = board.family.products_per_dsp(design)
    is_in_luts = design.multiplier is MultiplierKind.LUT and not design.dsp_products
    if not (each and is_in_luts and design.weight_stationary):
        return design
    spare = max(board.resources.get("dsps", 0) - _LANE_DSPS * design.shell.output_lanes, 0)
    choices = [
        replace(design, cell_rows=rows, cell_dsps=min(spare // cells * each, rows - 1))
        for rows in range(1, _MOST_CELL_ROWS + 1)
        if design.rows % rows == 0 and (cells := design.cells // rows)
    ]
    return max([design, *choices], key=lambda x: x.grid_rows * x.cell_dsps)
