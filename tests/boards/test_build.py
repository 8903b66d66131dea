import json
import re
from pathlib import Path

import pytest

import systolic
from systolic import InputError
from systolic.boards.catalog import BOARDS
from systolic.boards.link.bridge import fastest_baud
from systolic.export.bitstream import build_bitstream
from systolic.options import configure
from systolic.sim.compiled import netlist

each_board = pytest.mark.parametrize("board", BOARDS.values(), ids=BOARDS)


@each_board
def test_the_pll_gives_the_boards_clock_within_its_own_limits(board):
    family = board.family
    pll = family.pll(board.platform().default_clk_frequency, board.clock_hz)
    assert pll.output_hz == pytest.approx(board.clock_hz)
    assert family.vco_hz[0] <= pll.vco_hz <= family.vco_hz[1] and pll.detector_hz > 10e6
    assert fastest_baud(board.design, board.clock_hz, board.baud) == board.baud


def test_the_pll_rounds_down():
    assert BOARDS["icebreaker"].family.pll(12e6, 50e6).output_hz == 49.5e6


@each_board
def test_a_design_that_is_overridden_shrinks_to_fit(board):
    assert configure(board=board.name).design == board.design and board.holds(board.design)
    for options in {"dataflow": "os"}, {"dtype": "int16"}, {"multiplier": "plain"}:
        design = configure(board=board.name, **options).design
        assert board.holds(design) and design.cells < board.design.cells
    assert configure(board=board.name, dtype="int4").design.cells == board.design.cells
    sized = configure(board=board.name, size="6x3").design
    assert (sized.rows, sized.cols) == (6, 3) and board.holds(sized)


@pytest.mark.parametrize("options", [{}, {"board": "icebreaker"}])
def test_matmul_only_is_the_default_and_needs_an_engine(options):
    assert configure(matmul_only=True, **options) == configure(**options)
    with pytest.raises(InputError, match="--matmul-only needs a --scratchpad"):
        configure(matmul_only=True, scratchpad=0, **options)


@pytest.mark.parametrize("options", [{"size": "4x6", "address_bits": 64}, {"board": "hx8k"}])
def test_the_report_has_the_size_of_the_memories_of_sums(options):
    design = configure(**options).design
    grid, report = netlist(design).grids["accumulators"], design.to_dict()
    bits = sum(memory.width * memory.depth for memory in grid.cell.memories.values())
    assert report["accumulator_bytes"] == design.cols * bits // 8
    assert report["address_bits"] == options.get("address_bits")
    assert (report["banks"] is None) == (report["output_lanes"] is not None) != design.is_linked


def test_the_list_of_boards(cli):
    listed = json.loads(cli("boards", "--json").stdout)["boards"]
    assert list(listed) == list(BOARDS) and listed["ulx3s-85f"]["chip"] == "LFE5U-85F"
    table = cli("boards").stdout
    assert all(re.search(rf"{name} .* {x['peak_gmacs']:.2f}", table) for name, x in listed.items())


def test_a_board_of_ones_own_as_the_docs_declare_it(tmp_path):
    page = (Path(__file__).parents[2] / "docs/boards.md").read_text()
    (source,) = (
        code for code in re.findall(r"```python\n(.*?)```", page, re.S) if "BOARD =" in code
    )
    (file := tmp_path / "my_board.py").write_text(source)
    assert systolic.matmul([[3]], [[-4]], board=file).product == -12
    file.write_text("BOARD = None")
    with pytest.raises(InputError, match="must set BOARD"):
        configure(board=file)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "needs --board"),
        ({"board": "icebreakr"}, "no board called 'icebreakr': choose icebreaker, hx8k"),
        ({"board": "icebreaker", "size": 64}, r"does not fit icebreaker.*--size \dx\d would fit"),
        (
            {"board": "icebreaker", "clock": "60MHz"},
            r"icebreaker allows 50 MHz for dsps.*--clock 49\.50MHz",
        ),
        ({"board": "icebreaker", "clock": "1MHz"}, "cannot go below"),
        ({"board": "ulx3s-45f", "clock": "175MHz"}, r"177 MHz for dsps.*--clock 171\.88MHz"),
        ({"board": "ulx3s-25f", "size": 1, "clock": "208.33MHz"}, "212 MHz for block rams"),
        ({"board": "ulx3s-25f", "scratchpad": 0}, "a board holds a whole engine"),
        ({"board": "ulx3s-25f", "scratchpad": "1MiB"}, "the scratchpad's bytes"),
        ({"board": "hx8k", "output_lanes": 1}, "--output-lanes cannot go with --board"),
        ({"board": "hx8k", "address_bits": 64}, "--address-bits cannot go with --board"),
        ({"board": "hx8k", "scratchpad": 0, "matmul_only": True}, "--matmul-only needs a --scr"),
        ({"board": "hx8k", "multiplier": "dsp"}, "no DSP block"),
        ({"board": "ulx3s-25f", "max_k": 3, "self_test": True}, "needs --max-k"),
    ],
)
def test_hopeless_builds_are_refused_before_any_tool_runs(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        build_bitstream(tmp_path / "out", **options)
    assert not list(tmp_path.iterdir())


@pytest.mark.tools
@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"size": 1, "clock": "140MHz", "scratchpad": "1KiB"},
            r"misses timing.*--clock [\d.]+MHz would fit",
        ),
        ({"size": "9x4"}, r"does not fit.* luts, of 5,280. About --size \dx\d would fit"),
    ],
)
def test_a_failed_build_says_what_would_fit_and_keeps_the_old_bitstream(tmp_path, options, message):
    (old := tmp_path / "icebreaker.bin").write_bytes(b"old")
    with pytest.raises(InputError, match=message):
        build_bitstream(tmp_path, board="icebreaker", **options)
    assert old.read_bytes() == b"old"


@pytest.mark.tools
def test_a_slower_design_gets_the_clock_that_closes_and_is_programmed_without_a_second_build(
    tmp_path, monkeypatch
):
    options, stages = {"board": "hx8k", "size": 1, "multiplier": "plain", "dtype": "int12"}, []
    monkeypatch.setenv("ICEPROG", str(programmer := tmp_path / "programmer"))
    with pytest.raises(InputError, match=r"programmer is not installed.*hx8k.bin is built"):
        build_bitstream(tmp_path, program=True, **options)
    programmer.write_text(f'#!/bin/sh\ncp "$2" {tmp_path}/loaded\n')
    programmer.chmod(0o755)
    report = build_bitstream(tmp_path, program=True, stage=stages.append, **options)
    assert stages == ["Elaborating", "Programming"]
    assert (tmp_path / "loaded").read_bytes() == Path(report["bitstream"]).read_bytes()
    assert (
        0.9 * report["fmax_mhz"]
        < report["clock_mhz"]
        <= report["fmax_mhz"]
        < BOARDS["hx8k"].clock_hz / 1e6
    )
    assert {"top.rpt", "top.tim"} < {path.name for path in Path(report["logs"]).iterdir()}
