"""The exported C driver: against the Python compiler, and against the engine's RTL."""

import ctypes
import random
import subprocess
from ctypes import CFUNCTYPE, c_int32, c_size_t, c_uint32, c_uint64

import numpy as np
import pytest
from support import DATAFLOWS, operands

from systolic.backends.engine import EngineDriver
from systolic.backends.simulation import Simulation
from systolic.compiler.job import program_writes
from systolic.compiler.plain import compile_plain, most_size
from systolic.compiler.product import Product
from systolic.export.driver import MODES, traced_job
from systolic.export.files import export_verilog
from systolic.export.target import find_target
from systolic.hdl.engine.instructions import PROGRAM_WORDS, Buffer, Unit
from systolic.hdl.engine.registers import OFFSETS, Error
from systolic.sim.compiled import compiled
from systolic.sim.golden import Finish, finished_product
from systolic.sim.machine import Machine

DESIGNS = [
    {"size": 32, "dataflow": "ws", "scratchpad": "192KiB", "bandwidth": 64},
    {"size": 2, "scratchpad": 96, "bandwidth": 4},
    {"size": "3x5", "dtype": "uint12,int7", "max_k": 2**31, "address_bits": 64},
    {"size": "5x3", "dtype": "uint32,int32", "dataflow": "ws", "scratchpad": "1MiB"},
    {"board": "ulx3s-25f", "size": "16x8"},
]
BUILD = (
    "cc -std=c99 -pedantic -Wall -Wextra -Wconversion -Werror -shared -fPIC -o driver.so driver.c"
    " -fsanitize=undefined -fsanitize-undefined-trap-on-error"
    " && c++ -fsyntax-only -x c++ systolic.h"
)
LIBRARY = """
#include <stdint.h>
void (*write_register)(uintptr_t, uint32_t);
uint32_t (*read_register)(uintptr_t);
void (*clean)(uint64_t, uint32_t), (*invalidate)(uint64_t, uint32_t);
uint32_t polls = 100000;
#define SYSTOLIC_WRITE(address, value) write_register(address, value)
#define SYSTOLIC_READ(address) read_register(address)
#define SYSTOLIC_CLEAN(address, bytes) clean(address, bytes)
#define SYSTOLIC_INVALIDATE(address, bytes) invalidate(address, bytes)
#define SYSTOLIC_TIMEOUT_POLLS polls
#define SYSTOLIC_STOP_POLLS 1000
#include "systolic.h"

void submit(const struct systolic_job *job) { systolic_submit(0x1000, job); }
int finish(void) { return systolic_wait(0x1000); }
int matmul(void *a, void *b, void *c, uint32_t m, uint32_t k, uint32_t n) {
  return systolic_matmul(0x1000, a, b, c, m, k, n);
}
"""
HOOKED = "clean", "start", "invalidate"
NAMES = {0x1000 + offset: name for name, offset in OFFSETS.items()}


class Job(ctypes.Structure):
    _fields_ = [
        (name, kind)
        for names, kind in [
            ("a_address b_address c_address", c_uint64),
            ("m k n a_stride b_stride c_stride mode bands", c_uint32),
            ("bias_address scale_address", c_uint64),
            ("a_zero b_zero c_zero", c_int32),
        ]
        for name in names.split()
    ]


class Driver:
    """The compiled header, with its registers in `engine`. `events` lists all but its reads."""

    def __init__(self, folder, options, engine=None):
        export_verilog(folder, **options)
        (folder / "driver.c").write_text(LIBRARY)
        subprocess.run(BUILD, shell=True, cwd=folder, check=True)
        self.c, self.events = ctypes.CDLL(folder / "driver.so"), []

        def write(address, value):
            self.events.append((NAMES[address], value))
            if engine:
                engine.write(NAMES[address], value)

        area = CFUNCTYPE(None, c_uint64, c_uint32)
        self._hooks = {
            "write_register": CFUNCTYPE(None, c_size_t, c_uint32)(write),
            "read_register": CFUNCTYPE(c_uint32, c_size_t)(
                lambda address: engine.read(NAMES[address]) if engine else 0
            ),
            "clean": area(lambda *span: self.events.append(("clean", span))),
            "invalidate": area(lambda *span: self.events.append(("invalidate", span))),
        }
        for name, hook in self._hooks.items():
            ctypes.c_void_p.in_dll(self.c, name).value = ctypes.cast(hook, ctypes.c_void_p).value

    def submit(self, *flags, **fields):
        mode = sum(1 << list(MODES).index(flag) for flag in flags)
        self.c.submit(ctypes.byref(Job(mode=mode, **fields)))

    def matmul(self, addresses, *shape):
        return self.c.matmul(*map(ctypes.c_void_p, addresses), *shape)


def on_the_rtl(folder, **options):
    design, memory = find_target(options).design, np.zeros(2**14, np.uint8)
    engine = EngineDriver(Simulation(Machine(compiled(design)), design))
    engine.simulation.machine.attach(memory, design.shell.bus_bytes, 10)
    return Driver(folder, options, engine), design, memory


def put(memory, address, matrix, stride=0):
    for index, row in enumerate(np.atleast_2d(matrix)):
        memory[address + index * (stride or row.nbytes) :][: row.nbytes] = row.view(np.uint8)


@pytest.mark.parametrize("options", DESIGNS, ids=str)
def test_no_program_is_too_long(options):
    """The traced program has every word that any job can have."""
    program = traced_job(find_target(options).design).program
    assert max(len(program.words(unit)) for unit in Unit) <= PROGRAM_WORDS


def random_job(dice, design):
    bits = dice.choice([4, 7, 10, 16, 29])
    m, k, n = (max(1, round(2 ** dice.uniform(0, bits)) - dice.randrange(2)) for _ in "mkn")
    job = {"m": m, "k": min(k, design.max_k_with_zero_points), "n": n}
    for name, kind in ("a", design.a), ("b", design.b):
        job[f"{name}_zero"] = dice.choice([0, dice.randint(kind.min, kind.max)])
    job["c_zero"] = dice.randint(-128, 127)
    flags = [flag for flag in ("serial", "bias", "requantize", "relu") if dice.random() < 0.5]
    strides = {x: dice.choice([0, 0, int(2 ** dice.uniform(0, 32))]) for x in "abc"}
    return job, flags, strides


@pytest.mark.tools
@pytest.mark.parametrize("options", DESIGNS, ids=str)
def test_c_writes_the_same_programs_as_python(tmp_path, options):
    driver, design, dice = Driver(tmp_path, options), find_target(options).design, random.Random(0)
    accepted = 0
    for _ in range(1000):
        job, flags, strides = random_job(dice, design)
        driver.events.clear()
        driver.submit(*flags, **job, **{f"{x}_stride": stride for x, stride in strides.items()})
        m, k, n, raw_bytes = job["m"], job["k"], job["n"], design.result.container_bytes
        rows = {
            "a": (m, k * design.a.container_bytes),
            "b": (k, n * design.b.container_bytes),
            "c": (m, n * (1 if "requantize" in flags else raw_bytes)),
        }
        spans = {x: (count - 1) * (strides[x] or row) + row for x, (count, row) in rows.items()}
        spans |= {
            "bias": n * raw_bytes * ("bias" in flags),
            "scale": 4 * n * ("requantize" in flags),
        }
        overlaps = 0 < strides["c"] < rows["c"][1]
        if max(m, k, n) > most_size(design) or max(spans.values()) >= 2**32 or overlaps:
            assert [name for name, _ in driver.events] == ["error"], job
            continue
        accepted += 1
        product = Product(**job, **dict.fromkeys(flags, True))
        plain = compile_plain(design, product, {Buffer[x.upper()]: strides[x] for x in strides})
        written = [(OFFSETS[name], x) for name, x in driver.events if name.startswith("program")]
        assert written == program_writes(plain.program), (job, flags, strides)
        assert {(f"{name}_bytes", size) for name, size in spans.items()} <= set(driver.events)
    assert 400 < accepted < 1000


@pytest.mark.tools
@pytest.mark.parametrize("dataflow", DATAFLOWS)
def test_a_job_reads_the_result_of_the_one_before(tmp_path, dataflow):
    driver, design, memory = on_the_rtl(tmp_path, size="4x3", dataflow=dataflow, scratchpad=1500)
    (a, b), (_, second) = operands(design, 21, 70, 11), operands(design, 1, 11, 9, seed=1)
    bias, scale = np.arange(-5, 6, dtype="<i4") * 999, np.linspace(1e-3, 2e-3, 11, dtype="<f4")
    put(memory, 1, a.astype("i1"), stride=75)
    put(memory, 2000, b.astype("i1"))
    put(memory, 3001, bias)
    put(memory, 3102, scale)
    put(memory, 3200, second.astype("i1"), stride=16)
    zeros = {"a_zero": 3, "b_zero": -7, "c_zero": -20}
    hidden = finished_product(a, b, Finish(bias=bias, scale=scale, relu=True, **zeros))
    expected = memory.copy()
    put(expected, 4090, hidden.astype("i1"), stride=13)
    put(expected, 8003, (hidden @ second).astype("<i4"))

    driver.submit(
        *("bias", "requantize", "relu", "keep_b"),
        **{"m": 21, "k": 70, "n": 11, "a_stride": 75, "c_stride": 13, "bands": 999} | zeros,
        **{"a_address": 1, "b_address": 2000, "c_address": 4090},
        **{"bias_address": 3001, "scale_address": 3102},
    )
    driver.submit(
        m=21, k=11, n=9, a_address=4090, a_stride=13, b_address=3200, b_stride=16, c_address=8003
    )
    assert driver.c.finish() == driver.c.finish() == Error.NONE
    assert np.array_equal(memory, expected)
    hooks = [x if x[0] != "start" else "start" for x in driver.events if x[0] in HOOKED]
    assert hooks == [
        *(("clean", x) for x in [(1, 1570), (2000, 770), (3001, 44), (3102, 44), (4090, 271)]),
        "start",
        ("invalidate", (4090, 271)),
        *(("clean", x) for x in [(4090, 271), (3200, 169), (8003, 756)]),
        "start",
        ("invalidate", (8003, 756)),
    ]


@pytest.mark.tools
def test_refusals_and_a_time_out_leave_the_engine_usable(tmp_path):
    driver, design, memory = on_the_rtl(tmp_path, size="4x3", dtype="uint8,int8")
    a, b = operands(design, 21, 30, 11)
    put(memory, 1, a.astype("u1"))
    put(memory, 1000, b.astype("i1"))
    before, addresses = memory.copy(), (1, 1000, 2000)
    job = {"m": 21, "k": 30, "n": 11, "a_address": 1, "b_address": 1000, "c_address": 2000}
    for fields, error in [
        ({"k": 0}, Error.ZERO_SIZE),
        ({"k": design.max_k + 1}, Error.SUM_TOO_LONG),
        ({"k": design.max_k_with_zero_points + 1, "b_zero": 1}, Error.SUM_TOO_LONG),
        ({"a_zero": -1}, Error.BAD_ZERO_POINT),
        ({"b_zero": 128}, Error.BAD_ZERO_POINT),
        ({"c_zero": -129}, Error.BAD_ZERO_POINT),
        ({"m": most_size(design) + 1, "k": 1, "n": 1}, Error.BLOCK_TOO_LARGE),
        ({"c_stride": 43}, Error.BAD_RESULT_BUFFER),
        ({"c_stride": 2**31}, Error.BAD_RESULT_BUFFER),
        ({"c_address": 2**32 - 100}, Error.BAD_RESULT_BUFFER),
        ({"b_stride": 2**31}, Error.BAD_OPERAND_BUFFER),
    ]:
        driver.submit(**job | fields)
        assert driver.c.finish() == error, fields
    # A pointer that the engine's 32 bits cannot reach is not cut short.
    assert driver.matmul((2**32 + 1, 1000, 2000), 21, 30, 11) == Error.BAD_OPERAND_BUFFER
    assert driver.matmul((1, 1000, 2**32 + 2000), 21, 30, 11) == Error.BAD_RESULT_BUFFER
    assert np.array_equal(memory, before)

    polls = c_uint32.in_dll(driver.c, "polls")
    polls.value = 3
    assert driver.matmul(addresses, 21, 30, 11) == Error.STOPPED
    polls.value = 100_000
    assert driver.matmul(addresses, 21, 30, 11) == Error.NONE
    assert np.array_equal(memory[2000:].view("<i4")[: 21 * 11].reshape(21, 11), a @ b)


@pytest.mark.tools
def test_addresses_of_64_bits_reach_their_registers(tmp_path):
    driver = Driver(tmp_path, {"size": 2, "address_bits": 64})
    driver.matmul((0x1_0000_0002, 0x3_0000_0004, 0xF000_0005_0000_0006), 2, 2, 2)
    written = dict(driver.events)
    parts = [written[f"{x}_address{part}"] for x in "abc" for part in ("_high", "")]
    assert parts == [1, 2, 3, 4, 0xF000_0005, 6] and "start" in written
