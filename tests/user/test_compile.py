"""`systolic compile`: its files, as Python, Verilog and C read them, and on the engine's RTL."""

import json
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from support import engine_of, operands

import systolic
from systolic.backends.engine import EngineDriver
from systolic.backends.simulation import Simulation
from systolic.hdl.engine.registers import OFFSETS, Error
from systolic.sim.compiled import compiled
from systolic.sim.golden import Finish, finished_product
from systolic.sim.machine import Machine

OPTIONS = {"size": "4x3", "dataflow": "ws", "scratchpad": 1500}
READERS = {
    "read.v": """module top;
  reg [39:0] writes [0:WRITES - 1];
  integer n;
  initial begin
    $readmemh("systolic_program.hex", writes);
    for (n = 0; n < WRITES; n = n + 1) $display("%0d %0d", writes[n][39:32], writes[n][31:0]);
  end
endmodule""",
    "read.c": """#include <stdio.h>
#include "systolic_program.h"
int main(void) {
  for (int n = 0; n < SYSTOLIC_PROGRAM_WRITES; n++)
    printf("%u %u\\n", systolic_program[n].offset, systolic_program[n].value);
}""",
}


def writes_of(path):
    lines = Path(path).read_text().splitlines()
    return [divmod(int(line, 16), 2**32) for line in lines if not line.startswith("//")]


def run(engine, writes):
    engine.send(writes)
    engine.simulation.until(lambda: engine.simulation.machine.port("irq"))
    return engine.read("error")


def test_the_program_runs_twice_and_only_on_its_design(cli, tmp_path):
    design, memory = engine_of(**OPTIONS), np.zeros(2**14, np.uint8)
    engine = EngineDriver(Simulation(Machine(compiled(design)), design))
    engine.simulation.machine.attach(memory, design.shell.bus_bytes, 10)
    ran = cli(
        *("compile", "9x50x7", "-o", "out", "--json", "--base", "0xf01", "--zero-points", "1,-2,3"),
        *("--add-bias", "--requantize", "--relu", *(f"--{x}={y}" for x, y in OPTIONS.items())),
    )
    report = json.loads(ran.stdout)
    writes = writes_of(tmp_path / report["files"]["writes"])
    areas = {name: memory[x["address"] :][: x["bytes"]] for name, x in report["buffers"].items()}
    assert report["buffers"]["a"]["address"] == 0xF01 and report["writes"] == len(writes)

    bias, scale = np.arange(7, dtype="<i4") * 999, np.linspace(1e-3, 2e-3, 7, dtype="<f4")
    finish = Finish(a_zero=1, b_zero=-2, c_zero=3, bias=bias, scale=scale, relu=True)
    for seed, start in enumerate([writes, writes[writes.index((OFFSETS["done"], 0)) :]]):
        a, b = (x.astype("i1") for x in operands(design, 9, 50, 7, seed))
        for name, values in {"a": a, "b": b, "bias": bias, "scale": scale}.items():
            areas[name][:] = values.ravel().view(np.uint8)
        assert run(engine, start) == Error.NONE
        assert np.array_equal(areas["c"].view("i1").reshape(9, 7), finished_product(a, b, finish))

    other = systolic.compile((9, 50, 7), tmp_path, **OPTIONS | {"scratchpad": 3000})
    assert run(engine, writes_of(other["files"]["writes"])) == Error.WRONG_DESIGN


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ("4x0x4", {}, "a shape must look like"),
        ("4", {"scratchpad": 0}, "only an engine has programs"),
        ("4x70000x4", {}, "70,000"),
        ("300000000x1x1", {}, "each of M, K and N"),
        ("40000x1x40000", {"address_bits": 64}, "C takes 4 GiB or more"),
        ("4", {"base": 2**32 - 40}, "--address-bits 32 cannot reach"),
        ("4", {"base": -1}, "--base"),
        ("4", {"zero_points": (0, 128)}, "the zero point of B"),
        ("4", {"zero_points": (0, 0, 1)}, "only with --requantize"),
        ("4", {"name": "a-b"}, "--name"),
    ],
)
def test_a_mistake_is_refused_and_writes_nothing(tmp_path, shape, options, message):
    with pytest.raises(systolic.InputError, match=message):
        systolic.compile(shape, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


@pytest.mark.tools
def test_verilog_and_c_read_the_same_writes_as_python(tmp_path):
    report = systolic.compile("35x384x100", tmp_path, base=2**40, address_bits=64)
    for name, text in READERS.items():
        (tmp_path / name).write_text(re.sub(r"\bWRITES", str(report["writes"]), text))
    expected = "".join(f"{at} {value}\n" for at, value in writes_of(report["files"]["writes"]))
    for command in "iverilog read.v && vvp a.out", "cc -std=c99 -Wall -Werror read.c && ./a.out":
        assert subprocess.check_output(command, shell=True, cwd=tmp_path, text=True) == expected
