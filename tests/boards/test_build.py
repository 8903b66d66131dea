import json

import pytest

from systolic import InputError
from systolic.bitstream import build_bitstream
from systolic.boards.board import BOARDS


@pytest.mark.parametrize("board", BOARDS.values(), ids=BOARDS)
def test_the_pll_gives_the_boards_clock_within_the_limits(board):
    family = board.family
    pll = family.pll(board.platform().default_clk_frequency, board.clock_hz)
    assert pll.output_hz == pytest.approx(board.clock_hz)
    assert family.vco_hz[0] <= pll.vco_hz <= family.vco_hz[1]
    assert pll.detector_hz >= 10e6


def test_the_pll_rounds_down():
    assert BOARDS["icebreaker"].family.pll(12e6, 50e6).output_hz == 49.5e6


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "needs --board"),
        ({"board": "icebreakr"}, "no board called 'icebreakr': choose icebreaker or ulx3s-25f"),
        ({"board": "icebreaker", "size": 64}, r"does not fit icebreaker.*--size 4x4 would fit"),
        ({"board": "icebreaker", "clock": "200MHz"}, "past the 185 MHz"),
        ({"board": "icebreaker", "clock": "1MHz"}, "cannot go below"),
        ({"board": "ulx3s-25f", "clock": "300MHz"}, "past the 257 MHz"),
        ({"board": "ulx3s-25f", "max_k": 3}, "--max-k 16"),
    ],
)
def test_hopeless_builds_are_refused_before_any_tool_runs(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        build_bitstream(tmp_path / "out", **options)
    assert not list(tmp_path.iterdir())


@pytest.mark.tools
@pytest.mark.parametrize(
    ("board", "clock", "sync_word"),
    [("icebreaker", 48, "7eaa997e"), ("ulx3s-25f", 150, "ffffbdb3")],
)
def test_a_small_bitstream(cli, tmp_path, board, clock, sync_word):
    ran = cli("build", "--board", board, "--size", "4x2", "--clock", f"{clock}MHz", "--json")
    report = json.loads(ran.stdout)
    assert bytes.fromhex(sync_word) in (tmp_path / report["bitstream"]).read_bytes()[:200]
    assert report["timing_met"] and report["fmax_mhz"] > report["clock_mhz"] == clock
    assert report["peak_gmacs"] == pytest.approx(8 * clock / 1000)
    assert report["resources"]["luts"]["used"] > 8 * 80


@pytest.mark.tools
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"size": 2, "clock": "140MHz"}, r"misses timing.*--clock [\d.]+MHz would fit"),
        ({"size": 6}, r"does not fit.*--size 4x4 would fit"),
    ],
)
def test_a_failed_build_says_what_would_fit_and_keeps_the_old_bitstream(tmp_path, options, message):
    (old := tmp_path / "icebreaker.bin").write_bytes(b"old")
    with pytest.raises(InputError, match=message):
        build_bitstream(tmp_path, board="icebreaker", **options)
    assert old.read_bytes() == b"old"
