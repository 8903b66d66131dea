"""The exported engine as an SoC's builder meets it: its packaging, its memories and its buses."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from systolic.export.files import export_verilog
from systolic.hdl.engine.instructions import Op
from systolic.hdl.engine.registers import OFFSETS

MACHINES = [
    {"size": "3x2", "dataflow": "os"},
    {"size": 4, "dataflow": "ws", "multiplier": "lut"},
    {"size": "3x2", "dataflow": "os", "scratchpad": 0},
    {"size": 4, "dataflow": "ws", "multiplier": "lut", "scratchpad": 0},
]
# It is as unkind as the module's contract allows: it starts with random words.
OWN_MEMORY = """`timescale 1ns / 1ps
module systolic_memory #(parameter BITS = 1, WORDS = 1, ADDRESS_BITS = 1, SYNCHRONOUS = 1) (
  input clk, read, write, input [ADDRESS_BITS - 1:0] address, write_address,
  input [BITS - 1:0] data, output [BITS - 1:0] word);
  reg [BITS - 1:0] cells [0:WORDS - 1], latched;
  always @(posedge clk) begin
    if (read) latched <= cells[address];
    if (write) cells[write_address] <= data;
  end
  assign word = SYNCHRONOUS ? latched : cells[address];
endmodule
"""


def exported(folder, **options):
    files = export_verilog(folder, **options)["files"]
    return {key: Path(path).read_text() for key, path in files.items()}


def test_the_table_and_the_header_list_every_register_and_instruction(tmp_path):
    texts = exported(tmp_path, size=2, name="mm")
    for name, offset in OFFSETS.items():
        assert f"| 0x{offset:02x} | `{name}` |" in texts["registers"]
        assert f"MM_{name.upper()} = 0x{offset:02x}," in texts["header"]
    assert all(f"| {op.value} | `{op.name}` |" in texts["registers"] for op in Op)


@pytest.mark.parametrize(
    ("scratchpad", "buses"), [(None, "m_axi:s_axil"), (0, "s_axis_a:s_axis_b:m_axis_c")]
)
def test_every_port_has_vivados_attributes_and_a_constraint(tmp_path, scratchpad, buses):
    texts = exported(tmp_path, size=2, scratchpad=scratchpad, clock="250MHz")
    header = texts["design_file"].partition("\nmodule ")[2].partition("\n);")[0]
    ports = re.findall(r"((?:  \(\*.*\*\)\n)*)  \w+ +wire (?:\[.*\] )?(\w+)", header)
    attributes = {port: text for text, port in ports}
    assert f'"ASSOCIATED_BUSIF {buses}, ASSOCIATED_RESET rst"' in attributes.pop("clk")
    for port, text in attributes.items():
        bus, _, signal = port.rpartition("_")
        ending = f" {bus} {signal.upper()}" if bus else {"rst": "RST", "irq": "INTERRUPT"}[port]
        assert re.search(f'X_INTERFACE_INFO = "xilinx.com:.*{ending}"', text)
        assert re.search(rf"_delay .*[{{ ]{port}\b", texts["constraints"])
    assert "POLARITY ACTIVE_HIGH" in attributes["rst"]
    assert "create_clock -name clk -period 4.000 [get_ports clk]" in texts["constraints"]


@pytest.mark.parametrize("options", [*MACHINES, {"size": 2, "dataflow": "cannon"}], ids=str)
def test_one_module_holds_every_memory_and_synthesis_sees_no_initial(tmp_path, options):
    text = exported(tmp_path, **options)["design_file"]
    assert re.findall(r"reg .* (\w+) \[0:", text) == ["contents"]
    unguarded = re.sub(
        r"`ifdef SYSTOLIC_INITIAL_VALUES.*?`endif|//[^\n]*", "", text, flags=re.DOTALL
    )
    assert "initial" not in unguarded
    assert "`ifndef SYNTHESIS\n`define SYSTOLIC_INITIAL_VALUES\n`endif" in text


@pytest.mark.tools
@pytest.mark.parametrize("options", MACHINES, ids=str)
def test_it_works_from_random_state_with_memories_of_ones_own(tmp_path, options):
    export_verilog(tmp_path, **options)
    (tmp_path / "own.v").write_text(OWN_MEMORY)
    build = (
        "verilator --binary -O0 -MAKEFLAGS OPT_FAST=-O0 -Wno-WIDTH -DSYNTHESIS "
        "-DSYSTOLIC_OWN_MEMORY --top-module systolic_tb systolic.v own.v systolic_tb.v"
    )
    subprocess.run(build, shell=True, cwd=tmp_path, check=True, capture_output=True)
    for seed in range(1, 21):
        command = ["obj_dir/Vsystolic_tb", "+verilator+rand+reset+2", f"+verilator+seed+{seed}"]
        ran = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert "PASS" in ran.stdout, (seed, ran.stdout)


@pytest.mark.tools
def test_fusesoc_simulates_and_lints_it(tmp_path):
    export_verilog(tmp_path / "ip", size=2, name="mm")

    def fusesoc(target):
        command = [sys.executable, "-m", "fusesoc.main", "--cores-root", "ip", "run"]
        command += ["--target", target, "::mm"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    simulated, linted = fusesoc("sim"), fusesoc("lint")
    assert simulated.returncode == 0 and "PASS" in simulated.stdout, simulated.stderr
    assert linted.returncode == 0 and "verilator" in linted.stdout, linted.stderr


@pytest.mark.tools
@pytest.mark.parametrize(
    ("dataflow", "bandwidth", "address_bits"),
    [("os", 1, 32), ("ws", 4, 64), ("os", 8, 64), ("ws", 64, 32)],
)
def test_cocotbext_axi(tmp_path, monkeypatch, dataflow, bandwidth, address_bits):
    # Imported here, because `make test` does without cocotb.
    from cocotb_tools.runner import get_results, get_runner

    options = {"dataflow": dataflow, "bandwidth": bandwidth, "address_bits": address_bits}
    export_verilog(tmp_path, **(options := options | {"size": "4x5"}))
    monkeypatch.syspath_prepend(Path(__file__).parent)
    runner = get_runner("icarus")
    where = {"hdl_toplevel": "systolic_engine", "build_dir": tmp_path / "sim"}
    runner.build(sources=[tmp_path / "systolic.v"], build_args=["-g2005"], **where)
    environment = {"COCOTB_LOG_LEVEL": "WARNING", "SYSTOLIC_OPTIONS": json.dumps(options)}
    assert get_results(runner.test("axi_client", extra_env=environment, **where)) == (3, 0)
