import json
import re
import subprocess
from pathlib import Path

import pytest
from netlists import write_models

import systolic
from systolic.boards.catalog import BOARDS
from systolic.export.files import export_verilog
from systolic.export.target import find_target

DESIGNS = [
    {"size": 1, "dtype": "int2", "max_k": 1},
    {"size": 1, "dtype": "uint2,int3", "dataflow": "ws", "multiplier": "lut"},
    {"size": "2x1", "dtype": "uint32", "dataflow": "ws"},
    {"size": "3x5", "dtype": "uint12,int7", "multiplier": "lut"},
    {"size": "5x3", "dtype": "int32", "dataflow": "ws", "multiplier": "lut"},
    {"size": "2x9", "dtype": "int32,uint16"},
    {"size": 8, "dtype": "uint8,int8"},
    {"size": "6x4", "dataflow": "ws", "multiplier": "dsp"},
]


def shell(folder, command):
    return subprocess.run(command, shell=True, cwd=folder, capture_output=True, text=True)


def icarus(folder):
    return shell(folder, "iverilog -g2005 -Wall -o tb systolic.v systolic_tb.v && vvp tb")


def test_one_module_for_each_block_at_any_size(cli, tmp_path):
    def modules(size):
        ran = cli("verilog", "-o", f"out/{size}", "--size", size, "--name", "mm", "--json")
        report = json.loads(ran.stdout)
        text = (tmp_path / report["files"]["design_file"]).read_text()
        assert (
            "\\" not in text
            and str(Path(systolic.__file__).parent.parent) not in text
            and report["top"] == "mm_engine"
        )
        return re.findall(r"^module (\w+)", text, re.MULTILINE)

    names = modules(2)
    assert names == modules(64) and all(name.startswith("mm_") for name in names)
    assert {"mm_engine", "mm_array", "mm_array_cell"} < set(names)


def test_an_export_replaces_an_earlier_one(tmp_path):
    for options in {"board": "ulx3s-12f"}, {}, {"board": "ulx3s-12f"}, {"scratchpad": 0}:
        report = export_verilog(tmp_path, size=2, **options)
        assert report["top"] in (tmp_path / "systolic.v").read_text()


def test_a_boards_engine_has_a_block_ram_a_byte_and_refuses_what_its_blocks_cannot_hold(tmp_path):
    design = find_target({"board": "ulx3s-25f", "size": "16x8"}).design
    assert (design.on_chip_bytes, design.shell.bus_bytes) == (24 * 2048, 4)
    with pytest.raises(systolic.InputError, match="choose a smaller --scratchpad"):
        export_verilog(tmp_path, board="icebreaker", size="3x2", scratchpad="128KiB")
    with pytest.raises(systolic.InputError, match="an AXI4 bus"):
        export_verilog(tmp_path, board="icebreaker", bandwidth=3)


@pytest.mark.tools
def test_the_testbench_has_long_bursts(tmp_path):
    export_verilog(tmp_path, size=2, bandwidth=4)
    assert int(re.search(r"reads of up to (\d+) beats", icarus(tmp_path).stdout)[1]) >= 16


@pytest.mark.tools
@pytest.mark.parametrize("options", DESIGNS, ids=str)
@pytest.mark.parametrize("scratchpad", [0, "12KiB"])
def test_icarus_and_verilators_lint(tmp_path, options, scratchpad):
    export_verilog(tmp_path, scratchpad=scratchpad, **options)
    assert_it_passes_and_lints(tmp_path)


def assert_it_passes_and_lints(tmp_path):
    ran = icarus(tmp_path)
    assert (ran.returncode, ran.stderr) == (0, "") and "PASS" in ran.stdout
    lint = shell(tmp_path, "verilator --lint-only -Wall --default-language 1364-2005 systolic.v")
    assert (lint.returncode, lint.stderr) == (0, "")
    for header in tmp_path.glob("*.h"):
        compiled = shell(tmp_path, f"cc -std=c99 -Wall -Wextra -fsyntax-only -x c {header.name}")
        assert (compiled.returncode, compiled.stderr) == (0, "")


@pytest.mark.tools
@pytest.mark.parametrize("options", [{"size": "4x2"}, {"size": 3, "multiplier": "lut"}], ids=str)
def test_the_torus(tmp_path, options):
    export_verilog(tmp_path, dataflow="cannon", scratchpad=256, **options)
    assert_it_passes_and_lints(tmp_path)


@pytest.mark.tools
@pytest.mark.parametrize(
    ("options", "primitives"),
    [
        ({"board": "icebreaker", "size": "3x2"}, ["SB_MAC16", "SB_RAM40_4K"]),
        (
            {"board": "icebreaker", "size": 2, "dtype": "int13,uint16", "multiplier": "dsp"},
            ["SB_MAC16"],
        ),
        ({"board": "hx8k", "size": "2x3", "dataflow": "os"}, ["SB_RAM40_4K"]),
        ({"board": "ulx3s-25f", "size": "4x4", "scratchpad": "4KiB"}, ["MULT18X18D", "DP16KD"]),
        (
            {
                "board": "ecpix5-85f",
                "size": 2,
                "dtype": "uint18,int9",
                "dataflow": "os",
                "multiplier": "dsp",
            },
            ["MULT18X18D"],
        ),
    ],
    ids=str,
)
def test_a_boards_engine_has_its_primitives_and_no_pll_or_uart(tmp_path, options, primitives):
    export_verilog(tmp_path, **options)
    text = (tmp_path / "systolic.v").read_text()
    assert set(primitives) <= set(re.findall(r"^  (\w+) ", text, re.M))
    assert not re.search("PLL|uart|SPRAM", text)
    if not (models := [path.name for path in tmp_path.glob("*_models.v")]):
        models = write_models(tmp_path, BOARDS[options["board"]].family)
    sources = " ".join([*models, "systolic.v", "systolic_tb.v"])
    icarus = f"iverilog -g2012 -s systolic_tb -o tb {sources} && vvp tb"
    assert "PASS" in shell(tmp_path, icarus).stdout
    (tmp_path / "systolic.v").write_text(text.replace("m_axi_wdata = ", "m_axi_wdata = 1 | "))
    assert "FAIL" in shell(tmp_path, icarus).stdout


@pytest.mark.tools
@pytest.mark.parametrize("options", DESIGNS[-3:], ids=str)
def test_verilator(tmp_path, options):
    export_verilog(tmp_path, **options)
    build = "verilator --binary -j 0 --top-module systolic_tb systolic.v systolic_tb.v"
    ran = shell(tmp_path, f"{build} && obj_dir/Vsystolic_tb")
    assert ran.returncode == 0 and "PASS" in ran.stdout, ran.stderr


@pytest.mark.tools
@pytest.mark.parametrize(
    ("scratchpad", "right", "wrong"),
    [
        (None, "a_first ? 32'd0 : sum", "1'b0 ? 32'd0 : sum"),
        (None, "assign m_axi_wstrb = ", "assign m_axi_wstrb = 8'd1 | "),
        (None, "assign irq = ", "assign irq = 1'b0 & "),
        (0, "a_first ? 32'd0 : sum", "1'b0 ? 32'd0 : sum"),
        (0, "~core_deskew_c_valid | m_axis_c_tready", "1'b1"),
        (0, "assign m_axis_c_tvalid = core_deskew_c_valid", "assign m_axis_c_tvalid = 1'b0"),
        (0, "assign m_axis_c_tlast = core_deskew_lasts_popped", "assign m_axis_c_tlast = 1'b0"),
    ],
)
def test_the_testbench_catches_faults(tmp_path, scratchpad, right, wrong):
    export_verilog(tmp_path, size=3, scratchpad=scratchpad)
    text = (tmp_path / "systolic.v").read_text()
    assert right in text
    (tmp_path / "systolic.v").write_text(text.replace(right, wrong))
    ran = icarus(tmp_path)
    assert ran.returncode != 0 and "FAIL" in ran.stdout and "PASS" not in ran.stdout
