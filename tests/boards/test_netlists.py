"""What synthesis makes of the gateware computes what numpy does."""

import json
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from amaranth import Cat, Module
from amaranth.back import rtlil
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from netlists import chip_of, on_a_terminal, verilate
from support import exact, operands

import systolic
from systolic.boards.catalog import BOARDS
from systolic.boards.sdf import longest_path_ns
from systolic.boards.tools import run_tool
from systolic.hdl.cell import WeightStationaryCell
from systolic.hdl.integers import IntType

pytestmark = pytest.mark.tools
SIGNS = [(True, True), (True, False), (False, True), (False, False)]


@pytest.mark.parametrize(
    ("name", "size", "sync_word", "primitives"),
    [
        ("icebreaker", "6x2", "7eaa997e", {"SB_MAC16", "SB_RAM40_4K", "SB_SPRAM256KA"}),
        ("ulx3s-12f", "4x2", "ffffbdb3", {"MULT18X18D", "DP16KD"}),
    ],
)
def test_a_small_bitstream_multiplies_over_its_uart(
    cli, tmp_path, monkeypatch, name, size, sync_word, primitives
):
    board = BOARDS[name]
    report = json.loads(cli("build", "--board", name, "--size", size, "--json").stdout)
    assert bytes.fromhex(sync_word) in (tmp_path / report["bitstream"]).read_bytes()[:200]
    assert report["timing_met"] and 1000 / report["clock_mhz"] - 1000 / report["fmax_mhz"] >= 0.1
    work = tmp_path / report["logs"]
    cells = json.loads((work / "top.json").read_text())["modules"]["top"]["cells"]
    assert primitives <= {cell["type"] for cell in cells.values()}

    # A netlist is far slower than a chip.
    monkeypatch.setattr("systolic.boards.link.cable.SILENCE_SECONDS", 60)
    a, b = operands(board.design, 9, 14, 3)
    with on_a_terminal(chip_of(work, board), report) as port:
        raw = systolic.matmul(a, b, port=port, zero_points=(3, -5))
        scaled = systolic.matmul(a, b, port=port, scale=2**-9, bias=[100, 0, -100])
    assert np.array_equal(raw.product, exact(a - 3, b + 5))
    assert np.array_equal(scaled.product, np.rint((a @ b + [100, 0, -100]) / 512).clip(-128, 127))
    assert (raw.board, raw.clock_hz) == (name, pytest.approx(report["clock_mhz"] * 1e6))
    assert scaled.engine.weights_were_on_chip and raw.link["retries"] == 0


def test_a_self_test_whose_netlist_lights_the_green_led(cli, tmp_path):
    report = json.loads(
        cli("build", "--board", "icebreaker", "--size", 2, "--self-test", "--json").stdout
    )
    chip = chip_of(tmp_path / report["logs"], BOARDS["icebreaker"])
    # Both LEDs are lit by a low pin.
    assert subprocess.check_output([chip, "0"], text=True) == "3 2" and report["baud"] is None


def test_the_sdf_of_a_routed_design_gives_nextpnrs_own_fmax(cli, tmp_path):
    report = json.loads(cli("build", "--board", "icebreaker", "--size", "3x1", "--json").stdout)
    work = tmp_path / report["logs"]
    sdf = (work / "top.sdf").read_text()
    nextpnr_delays_ns = {"LC": 1.39, "RAM": 1.178, "SPRAM": 1.821, "DSP": 0.1}
    paths_ns = [longest_path_ns(sdf, f"ICESTORM_{x}", ns) for x, ns in nextpnr_delays_ns.items()]
    (clock,) = json.loads((work / "top.report").read_text())["fmax"].values()
    assert min(paths_ns) > 0 and 1000 / max(paths_ns) == pytest.approx(clock["achieved"])


class Cells(wiring.Component):
    """A cell for each signedness, all on the same bits."""

    def __init__(self, designs):
        self.designs, rows = designs, designs[0].cell_rows
        weight = {"weights": In(10 * len(designs)), "load": In(1), "first": In(1)}
        super().__init__({"a": In(8 * rows), **weight, "sums": Out(32 * len(designs))})

    def elaborate(self, platform):
        m = Module()
        for index, design in enumerate(self.designs):
            m.submodules[f"cell{index}"] = cell = WeightStationaryCell(design)
            m.d.comb += [
                Cat(cell.a.i.value, cell.a.i.first, cell.load.i.now).eq(
                    Cat(self.a, self.first, self.load)
                ),
                cell.b.i.value.eq(self.weights.word_select(index, 10)),
                self.sums.word_select(index, 32).eq(cell.partial.o.value),
            ]
        return m


CELLS_BENCH = """
module bench;
  reg clk = 0;
  reg [127:0] steps [0:{count} - 1], step;
  wire [127:0] sums;
  top top (.clk(clk), .rst(1'b0), .a(step[127:42]), .first(step[41]),
           .load(step[40]), .weights(step[39:0]), .sums(sums));
  initial begin
    $readmemh("steps.hex", steps);
    for (integer index = 0; index < {count}; index++) begin
      step = steps[index];
      #1 clk = 1;
      #1 clk = 0;
      $display("%h", sums);
    end
  end
endmodule
"""


@pytest.mark.parametrize(("name", "rows", "dsps"), [("icebreaker", 4, 2), ("ulx3s-25f", 3, 1)])
def test_every_pair_of_bytes_in_every_multiplier_after_synthesis(tmp_path, name, rows, dsps):
    board = BOARDS[name]
    shared = replace(board.design, rows=rows, cell_rows=rows, cell_dsps=dsps)
    designs = [replace(shared, a=IntType(8, a), b=IntType(8, b)) for a, b in SIGNS]
    (tmp_path / "top.il").write_text(rtlil.convert(Cells(designs), platform=board.family))
    options, rest = board.family.synthesis()
    synthesis = f"synth_{board.family.nextpnr[8:]} {options}; {rest}; write_json top.json"
    assert run_tool(tmp_path, ["yosys", "-q", "-p", f"read_rtlil top.il; {synthesis}"])
    netlist = json.loads((tmp_path / "top.json").read_text())
    board.family.tighten(netlist["modules"]["top"])
    (tmp_path / "top.json").write_text(json.dumps(netlist))

    # Each row of the cell meets every pair of bytes, in an order of its own.
    rng = np.random.default_rng(0)
    a, b = (np.column_stack([rng.permutation(256) for _ in range(rows)]) for _ in "ab")
    steps = []
    for weights in b:
        steps.append(1 << 40)
        for row in reversed(range(rows)):
            biases = [design.b_bias * (row >= dsps) for design in designs]
            codes = [
                design.b.wrap(int(weights[row])) + x ^ x
                for design, x in zip(designs, biases, strict=True)
            ]
            steps.append(
                (row > 0) << 40 | sum(code % 1024 << 10 * n for n, code in enumerate(codes))
            )
        steps += [
            int.from_bytes(bytes(x.tolist()), "little") << 42 | (n == 0) << 41
            for n, x in enumerate(a)
        ]
    count = len(steps)
    steps += [0] * (max(design.multiplier_cycles for design in designs) + 1)
    (tmp_path / "steps.hex").write_text("\n".join(f"{step:x}" for step in steps))

    bench = CELLS_BENCH.format(count=len(steps))
    program = verilate(tmp_path, board.family, "bench", bench, "--main", "--timing")
    lines = subprocess.check_output([program], cwd=tmp_path, text=True).split()[: len(steps)]
    outputs = np.frombuffer(bytes.fromhex("".join(lines)), ">i4").reshape(-1, len(designs))
    for design, output in zip(designs, outputs.T[::-1], strict=True):
        sums = output[design.multiplier_cycles + 1 :][:count].reshape(256, -1)[:, -256:]
        assert np.array_equal(sums, design.b.wrap(b) @ design.a.wrap(a).T), design
