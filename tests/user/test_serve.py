"""`run --port` against `serve`, as separate programs on a pseudo-terminal."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import serial

import systolic

SYSTOLIC = [sys.executable, "-m", "systolic"]
RNG = np.random.default_rng(0)
A, B = RNG.integers(0, 256, (9, 40)).astype(np.uint8), RNG.integers(-128, 128, (40, 11))


@contextmanager
def serving(*options):
    command = [*SYSTOLIC, "serve", "--board", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server, server.stdout.readline().strip()
        finally:
            server.kill()


@pytest.fixture(scope="module")
def port():
    with serving("icebreaker") as (_, path):
        yield path


def start_a_long_run(folder, port):
    """It is under way by the time that this returns."""
    np.save(folder / "big.npy", RNG.integers(-128, 128, (900, 900)))
    script = f"""if True:
        import numpy, systolic
        big = numpy.load("big.npy")
        try:
            systolic.matmul(big, big, port={port!r}, progress=lambda *_: print(flush=True))
        except systolic.InputError as error:
            print(error)
    """
    client = subprocess.Popen(
        [sys.executable, "-c", script], cwd=folder, stdout=subprocess.PIPE, text=True
    )
    client.stdout.readline()
    return client


def test_the_command_line_and_weights_that_stay_between_programs(cli, tmp_path, port):
    np.save(tmp_path / "a.npy", A)
    np.save(tmp_path / "b.npy", B)
    first = cli("run", "a.npy", "b.npy", "-o", "c.npy", "--port", port, "--zero-points", "70,0")
    assert np.array_equal(np.load(tmp_path / "c.npy"), (A.astype(int) - 70) @ B)
    assert (
        "on the chip" in first.stdout and "End to end" in first.stdout and "pJ" not in first.stdout
    )
    report = json.loads(cli("run", "a.npy", "b.npy", "--port", port, "--json").stdout)
    assert report["matches_numpy"] and report["engine"]["weights_were_on_chip"]
    assert (report["board"], report["clock_mhz"], report["macs"]) == (
        "icebreaker",
        48.75,
        9 * 40 * 11,
    )
    assert report["gmacs"] > 100 * report["end_to_end_gmacs"] > 0


def test_a_board_and_its_simulation_agree(port):
    options = {"board": "icebreaker", "bias": np.arange(11), "scale": 1e-3, "relu": True}
    simulated, served = (
        systolic.matmul(A, B, **options, **where) for where in ({}, {"port": port})
    )
    assert np.array_equal(simulated.product, served.product) and simulated.design == served.design
    assert simulated.engine.counters == served.engine.counters


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"board": "ulx3s-25f"}, "another design .board is icebreaker, not ulx3s-25f"),
        ({"size": 4}, "another design .rows is 8, not 4"),
        ({"board": "icebreaker", "dataflow": "os"}, "another design"),
        ({"dtype": "int16"}, "another design .a is int8, not int16"),
        ({"vcd": "x.vcd"}, "--vcd is for simulation"),
        ({"output_lanes": 1}, "--output-lanes cannot go with --port"),
        ({"clock": "1MHz"}, "--clock cannot go with --port"),
    ],
)
def test_options_that_do_not_suit_the_board(port, options, message):
    with pytest.raises(systolic.InputError, match=message):
        systolic.matmul(A, B, port=port, **options)
    assert systolic.matmul(
        A, B, port=port, dtype="uint8,int8", size="8x4", matmul_only=True
    ).matches_numpy


def test_wrong_ports(tmp_path, port):
    silent, theirs = os.openpty()
    (tmp_path / "file").write_text("mine")
    wrong = {
        tmp_path / "nothing": "cannot use .* No such file",
        tmp_path / "file": "cannot use .* as a serial port",
        os.ttyname(theirs): "no board answers",
        port: "cannot use .* lock",
    }
    with serial.Serial(port, exclusive=True):
        for path, message in wrong.items():
            with pytest.raises(systolic.InputError, match=message):
                systolic.matmul(A, B, port=path)
    assert (tmp_path / "file").read_text() == "mine"
    os.close(silent)


def test_the_job_after_a_killed_client_works(tmp_path, port):
    for seconds in 0, 0.1:
        with start_a_long_run(tmp_path, port) as client:
            time.sleep(seconds)
            client.kill()
        assert np.array_equal(systolic.matmul(A, B, port=port).product, A @ B)


def test_an_unplugged_cable(tmp_path):
    with serving("icebreaker") as (server, path), start_a_long_run(tmp_path, path) as client:
        server.kill()
        assert f"lost the board on {path}" in client.communicate(timeout=30)[0]


@pytest.mark.skipif("SYSTOLIC_MINILM" not in os.environ, reason="needs a real layer's operands")
def test_a_real_layer_with_one_byte_in_ten_thousand_damaged(cli, tmp_path):
    files = [
        Path(os.environ["SYSTOLIC_MINILM"], f"{name}.npy") for name in ("activations", "weights")
    ]
    with serving("icebreaker", "--corrupt", "1e-4") as (_, path):
        report = json.loads(cli("run", *files, "-o", "c.npy", "--port", path, "--json").stdout)
    a, b = (np.load(file).astype(int) for file in files)
    assert np.array_equal(np.load(tmp_path / "c.npy"), a @ b) and report["link"]["retries"] > 10
