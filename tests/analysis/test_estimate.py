"""The estimate against the RTL, and SCALE-Sim's files."""

import csv
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import systolic
from systolic import InputError
from systolic.analysis.estimator import typical_operands
from systolic.networks.scalesim import read_topology
from systolic.options import configure

DESIGNS = [
    {"size": 4},
    {"size": 4, "dataflow": "ws"},
    {"size": "3x2", "dataflow": "ws", "dtype": "int16", "scratchpad": 600},
    {"size": "5x12", "scratchpad": "2KiB", "bandwidth": (9, 16)},
    {"size": "12x3", "dataflow": "ws", "multiplier": "lut", "bandwidth": (17, 32)},
    {"size": 16, "bandwidth": (3, 4)},
    {"size": 16},
    {"size": "8x6", "dataflow": "ws", "dtype": "uint8,int16", "scratchpad": "8KiB"},
    {"size": "4x3", "scratchpad": 0},
    {"size": "4x3", "scratchpad": 0, "dataflow": "ws"},
    {"size": 4, "bandwidth": (64, 64)},
]
CONVOLUTIONS = "Layer, Height, Width, Filter Height, Filter Width, Channels, Filters, Strides,\n"
CONFIG = """[general]
run_name = mine
[architecture_presets]
ArrayHeight:    12
ArrayWidth:     14
IfmapSramSzkB:  36
FilterSramSzkB: 12  # small
Bandwidth : 10
Dataflow : ws
[layout]
IfmapCustomLayout: True
[run_presets]
InterfaceBandwidth: USER"""


@pytest.mark.parametrize("design", DESIGNS, ids=str)
def test_it_follows_the_rtl_on_random_shapes(design):
    rng = np.random.default_rng(DESIGNS.index(design))
    for _ in range(24):
        m, k, n = np.exp(rng.uniform(0, np.log(250), 3)).astype(int).tolist()
        options = {"dtype": "int8", "max_k": 256} | design
        if "bandwidth" in design:
            options["bandwidth"] = int(rng.integers(*design["bandwidth"], endpoint=True))
        if design.get("scratchpad") != 0:
            options["latency"] = int(rng.choice([0, 0, 20, 300]))
        ones = np.ones((m, k), int), np.ones((k, n), int)
        run = systolic.matmul(*ones, activity="registers", **options)
        found = systolic.estimate((m, k, n), **options)["total"]
        assert (found["events"], found["macs"]) == (run.events.to_dict(), run.macs), (m, k, n)
        share = 0.05 if "bandwidth" in design else 0.01
        assert found["cycles"] == pytest.approx(run.cycles, rel=share, abs=10), (m, k, n, options)


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((65, 7, 82), {"size": "2x24", "scratchpad": 7168, "bandwidth": 1}),
        ((42, 211, 94), {"size": "2x32", "dataflow": "ws", "scratchpad": 9216, "bandwidth": 4}),
        ((25, 165, 7), {"size": "24x12", "latency": 200}),
        ((1, 63, 413), {"size": "5x3", "dataflow": "ws", "scratchpad": 3331, "latency": 200}),
        ((114, 1, 1), {"size": "2x8"}),
        ((1, 1, 385), {"size": "4x16", "bandwidth": 2}),
    ],
    ids=[
        "a queue that is slow to turn over",
        "a ring that frees unevenly",
        "bursts of rows",
        "bursts of rows that straddle beats",
        "tiles that take longer to drain than to sum",
        "dropped rows that leave the bus idle",
    ],
)
def test_it_follows_the_rtl_where_the_pace_is_unusual(shape, options):
    (m, k, n), options = shape, options | {"dtype": "int8", "max_k": 512}
    ones = np.ones((m, k), int), np.ones((k, n), int)
    cycles = systolic.matmul(*ones, activity="registers", **options).cycles
    assert systolic.estimate(shape, **options)["total"]["cycles"] == pytest.approx(cycles, rel=0.01)


@pytest.mark.parametrize("dataflow", ["os", "ws"])
def test_its_energy_is_near_that_of_typical_data(dataflow):
    options = {"size": 4, "dataflow": dataflow, "dtype": "int8", "max_k": 64}
    run = systolic.matmul(*typical_operands(configure().design, 30, 60, 22), **options).energy
    found = systolic.estimate("30x60x22", **options)["total"]["energy_pj"]
    assert (found["dram"], found["sram"]) == (run.dram, run.sram)
    assert found["cells"] == pytest.approx(run.cells, rel=0.2)


def test_it_loads_neither_amaranth_nor_llvm():
    script = "import sys, systolic; systolic.estimate('512');"
    script += "print({'amaranth', 'llvmlite'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def layers(tmp_path, text, encoding="utf-8"):
    (path := tmp_path / "net.csv").write_bytes(text.encode(encoding))
    return [(x.name, x.m, x.k, x.n, x.count) for x in read_topology(path)]


def test_convolutions_round_down_and_gemms_are_m_n_k(tmp_path):
    text = CONVOLUTIONS + "Conv1, 224, 224, 7, 7, 3, 64, 2,\nConv_DP, 9, 8, 3, 2, 16, 1, 1,"
    assert layers(tmp_path, text) == [("Conv1", 109**2, 147, 64, 1), ("Conv_DP", 49, 6, 1, 16)]
    assert layers(tmp_path, "Layer,M,N,K,Sparsity,Batch size\n1,2,3,4,4:4,5") == [
        ("1", 10, 4, 3, 1)
    ]
    assert layers(tmp_path, "Layer,M,K,N\nx,2,3,4") == [("x", 2, 3, 4, 1)]


def test_a_layer_called_sum_is_not_a_total(tmp_path):
    found = layers(tmp_path, "Layer,M,N,K\nfc,8,8,8\nSum,2,2,2\nSum,10,10,10\nTotal,,,10")
    assert [layer[:2] for layer in found] == [("fc", 8), ("Sum", 2)]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CONVOLUTIONS + "\n,,,,\nA title,\nc 1 ,8,8,3,3,2,4,1,#dw\r\n", "utf-8-sig"),
        (CONVOLUTIONS.replace(",", "\t") + "c 1\t8\t8\t3\t3\t2\t4\t1\t", "utf-16"),
        (CONVOLUTIONS.strip() + ',,Eh\n"c 1",8.0,8,3,3,2,4,1,,,6', "utf-8"),
        ("# mine\nc 1;0.8E+01;8;3;3;2;4;1\nTotal;8;8;3;3;2;4;1", "utf-8"),
    ],
)
def test_an_untidy_topology(tmp_path, text, encoding):
    assert layers(tmp_path, text, encoding) == [("c 1", 36, 18, 4, 1)]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("c, 1, B, 1, 1, H, H, 1,", "line 2: IFMAP Width must be a whole number"),
        ("c, 8, 8, 3, 3, 2, 4, 0,", "line 2: Strides must be"),
        ("c, 8, 8, 3, 3, 2,", "line 2: it has 5 numbers"),
        ("c, 2, 8, 3, 3, 2, 4, 1,", "line 2: its filter, 3×3, is larger"),
        ("c, 8, 8, 3, 3, 2, 4, 1, 2:4,", r"line 2: sparsity \(2:4\) is not modelled"),
        ("c, 8, 8, 3, 3, 2, 4, 1, 2,", "line 2: cannot tell what to do with '2'"),
        ("c, #REF!, 8, 3, 3, 2, 4, 1,", "line 2: IFMAP Height must be"),
        ("c, 1.000, 8, 1, 1, 2, 4, 1,", "line 2: IFMAP Height must be"),
        ("", "has no layers"),
    ],
)
def test_a_topology_that_is_refused(tmp_path, line, message):
    with pytest.raises(InputError, match=message):
        layers(tmp_path, CONVOLUTIONS + line)


def test_a_config_under_the_options(tmp_path):
    (path := tmp_path / "mine.cfg").write_text(CONFIG)
    report = systolic.estimate("64", config=path)
    assert (
        report["total"]
        == systolic.estimate("64", size="12x14", dataflow="ws", scratchpad="48KiB", bandwidth=10)[
            "total"
        ]
    )
    assert "layouts" in report["not_modelled"][0]
    path.write_text(CONFIG.replace(": ws", ": is").replace("USER", "CALC"))
    assert systolic.estimate("64", config=path, dataflow="os")["bandwidth"] == 32
    for text, message in [
        (CONFIG.replace(": ws", ": is"), "line 9: input-stationary is not modelled"),
        (CONFIG + "\nSparsitySupport: true", "line 14: sparsity is not modelled"),
        (CONFIG.replace("14", "wide"), "line 5: ArrayWidth must be"),
        (CONFIG.replace("ArrayHeight", "Height"), "has no ArrayHeight"),
    ]:
        path.write_text(text)
        with pytest.raises(InputError, match=message):
            systolic.estimate("64", config=path)


@pytest.mark.skipif("SYSTOLIC_SCALESIM" not in os.environ, reason="needs SCALE-Sim's files")
def test_every_file_of_scale_sims():
    folder, refused = Path(os.environ["SYSTOLIC_SCALESIM"]), set()
    for path in [*folder.rglob("*.csv"), *folder.rglob("*.cfg")]:
        try:
            report = systolic.estimate(
                *([path] if path.suffix == ".csv" else ["64"]),
                config=path if path.suffix == ".cfg" else None,
            )
            assert report["total"]["cycles"] > 0
        except InputError as error:
            assert f"{path}, line " in str(error)
            refused.add(path.name)
    sparse = {"alexnet_part.csv", "conv.csv", "gemm.csv", "sparsity.cfg"}
    input_stationary = {"rebuttal_test_is.cfg", "rebuttal_test_is_high_bw.cfg"}
    assert refused == {"LSTM.csv", "LSTM_template.csv", "MLPERF.csv"} | sparse | input_stationary


def test_names_stay_text(cli, tmp_path):
    (tmp_path / "net.csv").write_text("Layer,M,N,K\n=cmd(),2,3,4\n[bold]x\x1b[2J,5,6,7")
    ran = cli("estimate", "net.csv", "--csv", "table.csv")
    assert "[bold]x?[2J" in ran.stdout and "typical data" in ran.stdout
    first, _, total = csv.DictReader((tmp_path / "table.csv").read_text().splitlines())
    assert (first["name"], total["macs"]) == ("'=cmd()", "234")
    assert json.loads(cli("estimate", "net.csv", "--json").stdout)["layers"][0]["name"] == "=cmd()"
    assert "already uses that file" in cli("estimate", "net.csv", "--csv", "net.csv").stderr


@pytest.mark.parametrize(
    "options",
    [{"dataflow": "cannon"}, {"board": "hx8k"}, {"scratchpad": 0, "bandwidth": 4}],
    ids=str,
)
def test_what_has_no_estimate(options):
    with pytest.raises(InputError, match="there is no estimate for"):
        systolic.estimate("8x8x8", **options)
