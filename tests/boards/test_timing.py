"""Every clock keeps 0.1 ns of slack against the chip's limits and against the routed Fmax."""

import json
import re
from dataclasses import replace
from pathlib import Path

import pytest

from systolic import InputError
from systolic.boards import tools
from systolic.boards.catalog import BOARDS
from systolic.boards.families.ecp5 import Ecp5
from systolic.boards.sdf import longest_path_ns
from systolic.export.bitstream import build_bitstream

# The tightest limit of each board's chip, in MHz, written out apart from the families' tables.
LIMITS_MHZ = {"icebreaker": 50, "hx8k": 275, "ulx3s": 177, "ulx3s-25f": 212, "ecpix5": 271}

# The longest path from the DSP block has 3 + 1 + 4 ns of delay and 1 ns of setup time. A flip-flop
# starts a longer path into the same LUT, and the pad is further still but is not a register.
SDF = r"""(DELAYFILE (DIVIDER /) (TIMESCALE 1ps)
  (CELL (CELLTYPE "top") (INSTANCE ) (DELAY (ABSOLUTE
    (INTERCONNECT dsp/O_0 \$lut/I0 (3000:3000:3000) (3000:3000:3000))
    (INTERCONNECT dsp/O_1 sum/I1 (5000:5000:5000) (5000:5000:5000))
    (INTERCONNECT dsp/O_1 pad/D_OUT_0 (30000:30000:30000) (30000:30000:30000))
    (INTERCONNECT sum/O \$lut/I1 (3500:3500:3500) (3500:3500:3500))
    (INTERCONNECT \$lut/O sum/I0 (1:2:3) (2000:3000:4000)))))
  (CELL (CELLTYPE "ICESTORM_DSP") (INSTANCE dsp)
    (DELAY (ABSOLUTE
      (IOPATH CLK O_0 (100:100:100) (100:100:100))
      (IOPATH CLK O_1 (100:100:100) (100:100:100))))
    (TIMINGCHECK (SETUPHOLD (posedge A_0) (posedge CLK) (100:100:100) (0:0:0))))
  (CELL (CELLTYPE "ICESTORM_LC") (INSTANCE \$lut) (DELAY (ABSOLUTE
    (IOPATH I0 O (1000:1000:1000) (1000:1000:1000))
    (IOPATH I1 O (1000:1000:1000) (1000:1000:1000)))))
  (CELL (CELLTYPE "ICESTORM_LC") (INSTANCE sum)
    (DELAY (ABSOLUTE (IOPATH CLK O (500:500:500) (500:500:500))))
    (TIMINGCHECK
      (SETUPHOLD (posedge I0) (posedge CLK) (1000:1000:1000) (0:0:0))
      (SETUPHOLD (negedge I0) (posedge CLK) (900:900:900) (0:0:0))
      (SETUPHOLD (posedge I1) (posedge CLK) (1000:1000:1000) (0:0:0)))))
"""


def slack_ns(clock_mhz, limit_mhz):
    return 1000 / clock_mhz - 1000 / limit_mhz


def write_report(work, fmax_mhz):
    (work / "top.report").write_text(json.dumps({"fmax": {"clk": {"achieved": fmax_mhz}}}))


@pytest.fixture
def build(tmp_path, monkeypatch):
    """Builds a small ULX3S design, with stand-ins for the tools that report the given Fmax."""

    def build(fmax_mhz, board="ulx3s-12f", **options):
        def run_build(work, family, stage):
            (work / tools.PLACER_LOG).write_text("TRELLIS_COMB: 10/ 100 10%")
            (work / "top.bit").write_text("bitstream")
            write_report(work, fmax_mhz)
            return True

        monkeypatch.setattr(tools, "run_build", run_build)
        return build_bitstream(tmp_path, board=board, size="2x1", **options)

    return build


@pytest.mark.parametrize("name", BOARDS)
def test_every_default_clock_keeps_its_slack_against_the_chip_and_the_published_fmax(name):
    board, limit_mhz = BOARDS[name], LIMITS_MHZ.get(name) or LIMITS_MHZ[name.partition("-")[0]]
    assert min(board.limits_hz(board.design).values()) == limit_mhz * 1e6
    page = (Path(__file__).parents[2] / "docs/performance.md").read_text()
    size = f"{board.design.rows}×{board.design.cols}"
    row = re.search(rf"^\| `{name}` \| {size} \| ([\d.]+|Not routed) \| ([\d.]+) \|", page, re.M)
    fmax_mhz, clock_mhz = float(row[1].replace("Not routed", "inf")), float(row[2])
    assert clock_mhz == round(board.clock_hz / 1e6, 2)
    assert slack_ns(clock_mhz, min(limit_mhz, fmax_mhz)) >= 0.1


def test_the_dsp_limits_of_the_ecp5():
    families = Ecp5(6), Ecp5(7), Ecp5(8), Ecp5(8, is_5g=True)
    assert [family.limits_hz["dsps"] for family in families] == [177e6, 198e6, 225e6, 272e6]


def test_the_ecp5s_phase_detector_stays_above_10_mhz():
    # From 100 MHz, only a phase detector at exactly 10 MHz gives 245 MHz.
    pll = Ecp5(8).pll(100e6, 245e6)
    assert pll.detector_hz > 10e6 and 240e6 < pll.output_hz < 245e6
    assert Ecp5(8).pll(100e6, 250e6).detector_hz == 100e6
    with pytest.raises(InputError, match="cannot use a reference clock of 10 MHz"):
        Ecp5(8).pll(10e6, 100e6)


def test_a_default_that_is_past_the_chips_limit_is_lowered(build):
    assert build(300, replace(BOARDS["ulx3s-12f"], clock_hz=200e6))["clock_mhz"] == 171.875


def test_a_default_with_too_little_slack_falls_back(build):
    # 171.875 MHz has 0.04 ns of slack against this Fmax, and the next clock down has 0.07 ns.
    report = build(173)
    assert report["clock_mhz"] == 168.75 and report["timing_met"]


def test_a_named_clock_with_too_little_slack_is_refused_and_the_advice_works(build):
    with pytest.raises(InputError, match=r"misses timing.*--clock 165\.62MHz would fit"):
        build(169, clock="168.75MHz")
    assert build(169, clock="165.62MHz")["clock_mhz"] == 165.625


def test_an_fmax_below_every_clock_is_refused_without_advice(build):
    with pytest.raises(InputError, match=r"misses timing.*slack\. nextpnr's critical path"):
        build(5)


def test_the_longest_path_from_one_type_of_cell():
    assert longest_path_ns(SDF, "ICESTORM_DSP", 2.12) == pytest.approx(11.12)
    assert longest_path_ns(SDF, "ICESTORM_LC", 0.5) == pytest.approx(10)
    assert longest_path_ns(SDF, "ICESTORM_RAM", 1) == 0


@pytest.mark.parametrize(
    ("name", "nextpnr_mhz", "fmax_mhz"),
    [("icebreaker", 100, 1000 / 11.12), ("icebreaker", 80, 80), ("hx8k", 100, 100)],
)
def test_fmax_allows_for_the_real_output_delay_of_sb_mac16(tmp_path, name, nextpnr_mhz, fmax_mhz):
    write_report(tmp_path, nextpnr_mhz)
    (tmp_path / "top.sdf").write_text(SDF)
    assert tools.fmax_hz(tmp_path, BOARDS[name].family) == pytest.approx(fmax_mhz * 1e6)
