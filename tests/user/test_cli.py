import json
import sys

import numpy as np
import pytest
from support import DATAFLOWS, design_of, exact, operands

import systolic
from systolic import cli as command_line
from systolic.compiler.job import Job

# For tests that are not about energy, so that they need no synthesis.
QUICK = "--activity", "registers"


def test_the_worked_example(cli):
    report = json.loads(cli("demo", "--json").stdout)
    assert report["events"].items() >= {"dram_reads": 18, "hops": 36, "dram_writes": 9}.items()
    assert (report["macs"], report["compute_cycles"], report["last_entry_cycle"]) == (27, 7, 4)
    energy = report["energy_pj"]
    assert energy["operand_movement"] == 11_592
    assert energy["total"] == energy["dram"] + energy["sram"] + energy["cells"]
    assert report["utilization"] == 27 / 9 / report["cycles"]
    assert report["matches_numpy"] and report["technology"]["name"] == "ladder"
    assert (
        report["seconds"].keys() == {"compile", "simulate", "price"}
        and report["toggles"]["total"] > 0
    )


@pytest.mark.parametrize("options", [[], ["--multiplier", "lut"], ["--dataflow", "ws"], ["--step"]])
def test_the_demo_draws_the_wave_and_follows_a_pair(cli, options):
    text = cli("demo", *options, *QUICK, stdin="\n" * 3).stdout
    for cycle, count in enumerate([1, 3, 6, 7, 6, 3, 1]):
        assert f"Cycle {cycle}: {count} multipl" in text
    meeting = text.split("Cycle 2")[1].split("Cycle 3")[0]
    assert "A[0][0] = 1 and B[0][2] = 7 meet in cell (0, 2)" in meeting and "1×7" in meeting
    assert " 90 " in text.split("Cycle 6")[1].split("C =")[0]


def test_the_largest_wave_fits_a_narrow_terminal(cli):
    rules = [
        line
        for line in cli("demo", "--size", 8, *QUICK).stdout.splitlines()
        if line.startswith("┌")
    ]
    assert len(rules) == 22 and all(line.count("┬") == 8 and line[-1] == "┐" for line in rules)


def test_a_large_demo_is_the_bill_alone(cli):
    text = cli("demo", "--size", 40, *QUICK).stdout
    assert "Cycle 0" not in text and "20 per word read" in text


@pytest.mark.parametrize("dataflow", DATAFLOWS)
def test_the_demo_takes_files_of_several_tiles(cli, tmp_path, dataflow):
    np.save(tmp_path / "a.npy", np.arange(-8, 12).reshape(4, 5))
    np.save(tmp_path / "b.npy", np.arange(10).reshape(5, 2))
    ran = cli("demo", "a.npy", "b.npy", "--dataflow", dataflow, *QUICK)
    assert ran.returncode == 0 and "A[0][0] = -8 and B[0][1] = 1 meet" in ran.stdout


@pytest.mark.parametrize("dtype", ["uint8,int8", "int32"])
def test_run_writes_the_product(cli, tmp_path, dtype):
    a, b = operands(design_of(dtype=dtype), 5, 20, 18)
    np.save(tmp_path / "a.npy", a)
    np.savetxt(tmp_path / "b.csv", b, "%d", ",")
    report = json.loads(cli("run", "a.npy", "b.csv", "-o", "c.csv", "--json", *QUICK).stdout)
    rows = (tmp_path / "c.csv").read_text().split()
    assert [list(map(int, row.split(","))) for row in rows] == exact(a, b).tolist()
    assert report["design"]["dtype"].startswith(dtype)

    ran = cli("run", "a.npy", "b.csv", "-o", "c.npy", "--vcd", "wave.vcd", *QUICK)
    if dtype == "int32":
        assert ran.returncode == 2 and "passes 64 bits" in ran.stderr
        assert sorted(path.name for path in tmp_path.iterdir()) == ["a.npy", "b.csv", "c.csv"]
    else:
        assert np.array_equal(np.load(tmp_path / "c.npy"), a @ b)
        assert (tmp_path / "wave.vcd").read_text().startswith("$timescale")


def test_a_quantised_layer(cli, tmp_path):
    a, b = operands(design_of(dtype="uint8,int8"), 5, 20, 3)
    for name, values in {"a": a, "b": b, "bias": np.array([100, -2000, 3])}.items():
        np.save(tmp_path / f"{name}.npy", values)
    stage = (
        "--zero-points",
        "70,-2,5",
        "--bias",
        "bias.npy",
        "--scale",
        f"{2**-9},{2**-9},{2**-9}",
        "--relu",
    )
    assert "Bottleneck" in cli("run", "a.npy", "b.npy", "-o", "c.npy", *stage).stdout
    expected = np.rint(((a - 70) @ (b + 2) + [100, -2000, 3]) / 512).clip(0, 122) + 5
    assert np.array_equal(np.load(tmp_path / "c.npy"), expected)


@pytest.fixture
def files(tmp_path, monkeypatch):
    contents = {
        "a.csv": "1,2\n3,200\n",
        "wide.csv": "1,2,3\n",
        "empty.csv": "",
        "ragged.csv": "1,2\n3\n",
        "nan.csv": "1,2\nnan,4\n",
        "half.csv": "1,2.5\n3,4\n",
        "c.csv": "precious",
        "mine.v": "module mine; endmodule",
    }
    for name, text in contents.items():
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)
    yield
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == contents


def exit_status(monkeypatch, arguments):
    monkeypatch.setattr(sys, "argv", ["systolic", *arguments.split()])
    with pytest.raises(SystemExit) as stop:
        command_line.main()
    return stop.value.code


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run wide.csv a.csv -o c.csv", "wide.csv is 1×3 and a.csv is 2×2"),
        ("run empty.csv a.csv -o c.csv", "empty.csv is empty"),
        ("run ragged.csv a.csv -o c.csv", "ragged.csv is ragged: line 2 has 1 values"),
        ("run a.csv nan.csv -o c.csv --quantize", "nan.csv, line 2, column 1: nan"),
        ("run a.csv half.csv -o c.csv", "half.csv, line 1, column 2: 2.5 is not an integer"),
        ("run a.csv a.csv -o c.csv --dtype int8", "a.csv, line 2, column 2: 200 is outside int8"),
        ("run a.csv a.csv -o c.csv --board icebreaker --dtype int4", "200 is outside int4"),
        ("run a.csv a.csv --board icebreaker --latency 3", "--latency cannot go with a board's"),
        ("run a.csv a.csv -o c.csv --port nowhere", "cannot use nowhere as a serial port"),
        ("serve", "serve needs --board"),
        ("run a.csv a.csv -o c.csv --max-k 1 --vcd w.vcd", "needs --max-k 2 (17-bit"),
        ("run a.csv missing.csv", "cannot read missing.csv"),
        ("run a.csv a.csv -o a.csv", "already uses that file"),
        ("run a.csv a.csv -o c.csv --vcd c.csv", "already uses that file"),
        ("run a.csv a.csv --multiplier mine.v:mine --vcd mine.v", "already uses that file"),
        ("estimate 64 --tech c.csv --csv c.csv", "already uses that file"),
        ("verilog -o . --name mine --size 1 --scratchpad 0", "mine.v: it is not an export"),
        ("infer model.onnx in.npz -o c.csv", "must end in .npz"),
        ("sweep 64 --size 8,abc", "--size must look like"),
        ("sweep 64 --scratchpad 64KiB,1GB", "--scratchpad must look like"),
        ("run a.csv a.csv --port nowhere --approximate", "for a multiplier of your own"),
        ("run a.csv a.csv --port nowhere --no-overlap", "--no-overlap is for simulation"),
        ("roofline --board icebreaker --tech 7nm", "--tech cannot go with --board"),
        ("compare a.csv a.csv --count-toggles", "cannot go with compare"),
        ("run a.csv a.csv -o c.xlsx", "must end in .npy"),
        ("run a.csv a.csv -o nowhere/c.csv", "cannot write nowhere/c.csv"),
        ("run a.csv a.csv --size 257", "from 1 to 256, not 257"),
        ("run a.csv a.csv --size big", "--size must look like"),
        ("run a.csv a.csv --dtype float32", "--dtype must look like"),
        ("run a.csv a.csv --scratchpad 64KB", "--scratchpad must look like 64KiB"),
        (
            "run a.csv a.csv --scratchpad 100",
            "scratchpad's bytes, at 16×16, must be a whole number from 1,536",
        ),
        ("run a.csv a.csv --scratchpad 0 --latency 5", "--latency needs a --scratchpad"),
        ("run a.csv a.csv --scratchpad 0 --no-overlap", "--no-overlap needs a --scratchpad"),
        ("run a.csv a.csv --scratchpad 0 --relu", "--relu needs a --scratchpad"),
        ("run a.csv a.csv --bandwidth 0", "--bandwidth must be"),
        ("run a.csv a.csv --bias wide.csv", "wide.csv is 1×3: it needs one value"),
        ("run a.csv a.csv --bias 0.5", "0.5 is not an integer"),
        ("run a.csv a.csv --dtype uint8 --zero-points 300,0", "zero point of A, which is uint8,"),
        ("run a.csv a.csv --zero-points 1,x", "'x' is not a valid integer"),
        ("run a.csv a.csv --zero-points 1,2,3", "only when --scale"),
        ("run a.csv a.csv --relu --quantize", "--quantize cannot go with"),
        ("verilog -o out --bandwidth 48", "an AXI4 bus is"),
        ("build --board icebreaker --scratchpad 0", "a board holds a whole engine"),
        ("run a.csv a.csv --dataflow is", "not 'is'"),
        ("run a.csv a.csv --tech 3nm", "not '3nm'"),
        ("run a.csv a.csv --clock 200", "--clock must look like"),
        ("run a.csv a.csv --output-stalls 1", "from 0 to 0.99"),
        ("verilog -o out --bandwidth 4 --scratchpad 0", "--bandwidth needs a --scratchpad"),
        ("demo --step --size 9", "--step needs a wave"),
        ("build --board icebreaker -o c.csv", "not a folder"),
        ("demo a.csv", "two matrix files"),
        ("verilog -o out --name 1;x", "--name must be"),
        ("verilog -o c.csv", "not a folder"),
        ("build --board arty", "no board called 'arty'"),
    ],
)
def test_a_mistake_is_one_line_and_touches_no_file(files, monkeypatch, capsys, arguments, message):
    assert exit_status(monkeypatch, arguments) == 2
    out, err = capsys.readouterr()
    assert message in err and err.count("\n") == 1 and not out


def test_a_wrong_product_exits_with_1_and_is_not_written(files, monkeypatch, capsys):
    product = Job.result
    monkeypatch.setattr(Job, "result", lambda job: product(job) + np.eye(2, dtype=int))
    assert exit_status(monkeypatch, "run a.csv a.csv -o c.csv --json") == 1
    assert json.loads(capsys.readouterr().out)["matches_numpy"] is False


@pytest.mark.parametrize("crash", [ZeroDivisionError("planted"), SystemExit(1)])
def test_a_crash_does_not_exit_with_1(files, monkeypatch, capsys, crash):
    def product(job):
        raise crash

    monkeypatch.setattr(Job, "result", product)
    assert exit_status(monkeypatch, "run a.csv a.csv -o c.csv") == 3
    assert type(crash).__name__ in capsys.readouterr().err


def test_a_boards_bare_core_has_no_limit_on_its_streams():
    a = np.ones((64, 64), np.int8)
    assert systolic.matmul(a, a, board="hx8k", scratchpad=0).cycles == 8219
