"""The exported engine as an SoC's builder meets it: through C, and through another's AXI models."""

import ctypes
import subprocess
from pathlib import Path

import numpy as np
import pytest
from support import DATAFLOWS, engine_of, operands

from systolic.backends.engine import EngineDriver
from systolic.backends.simulation import Simulation
from systolic.export.files import export_verilog
from systolic.hdl.engine.registers import OFFSETS, Error
from systolic.sim.compiled import compiled
from systolic.sim.machine import Machine

BUILD = (
    "cc -std=c99 -pedantic -Wall -Wextra -Werror -shared -fPIC -o program.so program.c"
    " && c++ -fsyntax-only -x c++ systolic.h"
)
PROGRAM = """
#include <stdint.h>
void (*write_register)(uintptr_t, uint32_t);
uint32_t (*read_register)(uintptr_t);
const char *memory;
#define SYSTOLIC_WRITE(address, value) write_register(address, value)
#define SYSTOLIC_READ(address) read_register(address)
#define SYSTOLIC_BUS_ADDRESS(pointer) ((uint32_t)((const char *)(pointer) - memory))
#include "systolic.h"

int multiply(void (*write)(uintptr_t, uint32_t), uint32_t (*read)(uintptr_t), char *start,
             uint32_t m, uint32_t k, uint32_t n) {
  write_register = write, read_register = read, memory = start;
  return systolic_matmul(0x1000, (void *)(start + 1), (void *)(start + 1000),
                         (void *)(start + 2000), m, k, n);
}
"""


def test_the_register_table_and_the_header_list_every_register(tmp_path):
    export_verilog(tmp_path, size=2, name="mm")
    table, header = ((tmp_path / name).read_text() for name in ("mm_registers.md", "mm.h"))
    for name, offset in OFFSETS.items():
        assert f"| 0x{offset:02x} | `{name}` |" in table
        assert f"MM_{name.upper()} = 0x{offset:02x}," in header


@pytest.mark.tools
@pytest.mark.parametrize("dataflow", DATAFLOWS)
def test_the_c_function_against_the_rtl(tmp_path, dataflow):
    options = {"size": "4x3", "dataflow": dataflow, "dtype": "uint8,int8"}
    export_verilog(tmp_path, **options)
    (tmp_path / "program.c").write_text(PROGRAM)
    subprocess.run(BUILD, shell=True, cwd=tmp_path, check=True)

    design, memory = engine_of(**options), np.zeros(8192, np.uint8)
    engine = EngineDriver(Simulation(Machine(compiled(design)), design))
    engine.simulation.machine.attach(memory, 8, 10)
    names = {0x1000 + offset: name for name, offset in OFFSETS.items()}
    write = ctypes.CFUNCTYPE(None, ctypes.c_size_t, ctypes.c_uint32)(
        lambda at, value: engine.write(names[at], value)
    )
    read = ctypes.CFUNCTYPE(ctypes.c_uint32, ctypes.c_size_t)(lambda at: engine.read(names[at]))

    def multiply(*shape):
        program = ctypes.CDLL(tmp_path / "program.so")
        return program.multiply(write, read, ctypes.c_void_p(memory.ctypes.data), *shape)

    a, b = operands(design, 21, 30, 11)
    memory[1:][: a.size], memory[1000:][: b.size] = a.ravel(), b.ravel()
    assert multiply(21, 0, 11) == Error.ZERO_SIZE
    assert multiply(21, 2**20, 11) == Error.SUM_TOO_LONG
    assert multiply(21, 30, 11) == Error.NONE
    assert np.array_equal(memory[2000:].view("<i4")[: 21 * 11].reshape(21, 11), a @ b)


@pytest.mark.tools
@pytest.mark.parametrize(("dataflow", "bandwidth"), [("os", 1), ("ws", 4), ("os", 8), ("ws", 64)])
def test_cocotbext_axi(tmp_path, monkeypatch, dataflow, bandwidth):
    # Imported here, because `make test` does without cocotb.
    from cocotb_tools.runner import get_results, get_runner

    export_verilog(tmp_path, size="4x5", dataflow=dataflow, bandwidth=bandwidth)
    monkeypatch.syspath_prepend(Path(__file__).parent)
    runner, where = (
        get_runner("icarus"),
        {"hdl_toplevel": "systolic_engine", "build_dir": tmp_path / "sim"},
    )
    runner.build(sources=[tmp_path / "systolic.v"], build_args=["-g2005"], **where)
    results = runner.test("axi_client", extra_env={"COCOTB_LOG_LEVEL": "WARNING"}, **where)
    assert get_results(results) == (1, 0)
