"""The levels of activity, against each other and against `power` on the exported Verilog."""

import re

import numpy as np
import pytest
from support import DATAFLOWS, bare_matmul

import systolic
from systolic.export.files import export_verilog
from systolic.sim.gates.blocks import Block
from systolic.sim.gates.waves import Waves

RNG = np.random.default_rng(0)
NOISE = RNG.integers(-128, 128, (2, 28, 28))
DATA = {
    "random": NOISE,
    "sparse": NOISE * (RNG.random(NOISE.shape) < 0.1),
    "constant": NOISE * 0 + 77,
    "bursts": NOISE * (np.arange(28) // 6 == 2),
}
SMALL = {"size": 4, "dtype": "int8", "max_k": 64, "tech": "sky130"}


@pytest.mark.parametrize("dataflow", DATAFLOWS)
def test_the_default_agrees_with_glitches(dataflow):
    for name, (a, b) in DATA.items():
        sampled, exact = (
            systolic.matmul(a, b, dataflow=dataflow, activity=level, **SMALL).logic
            for level in (None, "glitches")
        )
        assert sampled.total_pj == pytest.approx(exact.total_pj, rel=0.06), name
        assert abs(sampled.total_pj - exact.total_pj) < 2 * sampled.error_pj + 0.01 * exact.total_pj
        assert exact.error_pj == 0 < sampled.error_pj


def test_sampling_is_seeded():
    first, again, other = (bare_matmul(*NOISE, seed=n, **SMALL).energy.cells for n in (1, 1, 2))
    assert first == again != other


def test_a_short_job_is_not_sampled():
    a, b = NOISE[:, :4, :4]
    sampled, exact = (bare_matmul(a, b, activity=x, **SMALL) for x in (None, "glitches"))
    assert sampled.toggles == exact.toggles and sampled.logic.error_pj == 0


@pytest.mark.parametrize(
    "design",
    [{}, {"size": "5x11"}, {"dataflow": "os", "scratchpad": None}],
    ids=["core", "ragged", "engine"],
)
def test_the_lanes_count_what_gates_with_no_delays_do(monkeypatch, design):
    options = SMALL | {"dataflow": "ws", "scratchpad": 0} | design
    a, b = NOISE[0, :19], NOISE[1, :, :13]
    lanes, glitches = (systolic.matmul(a, b, activity=x, **options) for x in ("gates", "glitches"))
    assert lanes.toggles["array"] < 0.9 * glitches.toggles["array"]

    def instant(block):
        circuit = block.electrics.circuit
        return Waves(circuit, circuit.gates, block.sources, 0 * block.arrivals_ps)

    monkeypatch.setattr(Block, "waves", instant)
    one_by_one = systolic.matmul(a, b, activity="glitches", **options)
    assert lanes.toggles == one_by_one.toggles
    assert lanes.energy.cells == pytest.approx(one_by_one.energy.cells)


def test_the_bill_adds_up_every_way():
    result = systolic.matmul(*DATA["bursts"], clock="50MHz", **SMALL)
    logic, total = result.logic, result.energy.total
    assert sum(result.energy_by_level.values()) == pytest.approx(total)
    assert logic.over_time.sum() == pytest.approx(result.energy.cells)
    assert logic.over_time.max() > 1.3 * logic.over_time.min()
    assert logic.by_cell.shape == (4, 4) and 0.1 < logic.by_cell.sum() / logic.total_pj < 1
    assert result.watts == pytest.approx(total * 1e-12 / (result.cycles / 50e6))
    slower = systolic.matmul(*DATA["bursts"], clock="5MHz", **SMALL).logic.by_level
    assert slower["leakage"] == pytest.approx(10 * logic.by_level["leakage"])


def test_a_column_of_zeros_is_cheap():
    b = NOISE[1, :, :4] * [1, 0, 1, 1]
    by_cell = bare_matmul(NOISE[0], b, **SMALL).logic.by_cell
    assert by_cell[:, 1].max() < 0.8 * np.delete(by_cell, 1, axis=1).min()


def test_run_agrees_with_power_on_the_exported_verilog(tmp_path):
    """They share only the prices: one cuts the design into blocks, and the other takes it whole."""
    ports = {"rst": 1, "a_valid": 1, "a_values": 8, "a_keep": 4, "a_last": 1}
    ports |= {"b_valid": 1, "b_values": 8, "b_keep": 4, "c_ready": 1}
    lines = []

    def watch(machine):
        bits = [f"{x:0{n}b}" for port, n in ports.items() for x in machine[port][0, ::-1]]
        lines.append(f"{int(''.join(bits), 2):x}")

    result = bare_matmul(NOISE[0, :8], NOISE[1, :, :8], activity="glitches", watch=watch, **SMALL)
    (stimulus := tmp_path / "cycles.hex").write_text("\n".join(lines))
    files = export_verilog(tmp_path, size=4, max_k=64, scratchpad=0)["files"]
    whole = systolic.module_power(files["design_file"], stimulus, tech="sky130")
    assert whole["outputs"]["m_axis_c_tdata"] % 2**32 == result.product[-1, 4] % 2**32
    assert whole["energy_pj"]["total"] == pytest.approx(result.energy.cells, rel=0.15)


@pytest.mark.parametrize("options", [{"scratchpad": 0}, {}, {"board": "hx8k"}], ids=str)
def test_saif_has_every_register_of_the_verilog(tmp_path, options):
    options = options | {"size": 4, "dtype": "int8", "max_k": 64}
    result = systolic.matmul(*NOISE, saif=tmp_path / "run.saif", **options)
    text = (tmp_path / "run.saif").read_text()
    assert text.count("(") == text.count(")")
    duration = int(re.search(r"DURATION (\d+)", text)[1])
    nets = re.findall(r"\((\w+)\S* \(T0 (\d+)\) \(T1 (\d+)\) \(TX 0\) \(TC (\d+)\)", text)
    assert all(int(low) + int(high) == duration for _, low, high, _ in nets)
    array = re.search(
        r"INSTANCE array_cells(.*?)INSTANCE \w+_cells|$", text + "INSTANCE x_cells", re.DOTALL
    )[1]
    counted = sum(map(int, re.findall(r"TC (\d+)", array)))
    assert counted == pytest.approx(result.register_toggles["array"], rel=0.01)
    if "board" not in options:
        verilog = export_verilog(tmp_path, **options)["files"]["design_file"]
        logic = (tmp_path / verilog).read_text().partition("module systolic_memory")[0]
        declared = re.findall(r"reg (?:\[.*?\] )?(\w+);", logic)
        # A RAM's output register is inside its instance, and drives a wire with its name.
        declared += re.findall(r"SYNCHRONOUS\(1'b1\)[^;]*\.word\((\w+)\)", logic)
        assert {name for name, *_ in nets} - {"clk"} == set(declared)
