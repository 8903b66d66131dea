"""Runs inside Icarus, under cocotb: the exported engine against cocotbext-axi's manager and RAM."""

import itertools
import json
import os
import random

import cocotb
import numpy as np
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles, RisingEdge
from cocotbext.axi import (
    AddressSpace,
    AxiBus,
    AxiLiteBus,
    AxiLiteMaster,
    AxiSlave,
    MemoryRegion,
)

from systolic.compiler.job import program_writes, start_writes
from systolic.compiler.plain import compile_plain
from systolic.compiler.product import Product
from systolic.export.target import find_target
from systolic.hdl.engine.instructions import Buffer
from systolic.hdl.engine.registers import OFFSETS, Error

PAGE = 4096
DESIGN = find_target(json.loads(os.environ["SYSTOLIC_OPTIONS"])).design
# With 64 bits, the buffer that ends on page 2 crosses a multiple of 2³².
BASE = 0x12_0000_0000 - 2 * PAGE if DESIGN.shell.address_bits == 64 else 0x8000_0000


class System:
    """Eight pages of RAM, outside which every access is a bus error. Every channel stalls."""

    def __init__(self, dut):
        self.dut, self.rng = dut, np.random.default_rng(0)
        self.ram, space = MemoryRegion(8 * PAGE), AddressSpace(2**DESIGN.shell.address_bits)
        space.register_region(self.ram, BASE)
        # The model asserts that no burst crosses 4 KiB, and that each ends with its last beat.
        memory = AxiSlave(AxiBus.from_prefix(dut, "m_axi"), dut.clk, dut.rst, target=space)
        self.cpu = AxiLiteMaster(AxiLiteBus.from_prefix(dut, "s_axil"), dut.clk, dut.rst)
        dice = random.Random(0)
        for end, name in itertools.product((memory, self.cpu), ("aw", "w", "b", "ar", "r")):
            channel = getattr(end.read_if if "r" in name else end.write_if, f"{name}_channel")
            channel.set_pause_generator(dice.random() < 0.4 for _ in itertools.count())
        self.expected = bytearray(self.rng.bytes(8 * PAGE))
        self.ram[:] = self.expected

    async def reset(self):
        Clock(self.dut.clk, 10, "ns").start()
        self.dut.rst.value = 1
        await ClockCycles(self.dut.clk, 2)
        self.dut.rst.value = 0

    def place(self, page, matrix, *, is_result=False):
        """Put a matrix across the start of a page, or only expect it there. Returns its address."""
        start = page * PAGE - int(self.rng.integers(1, matrix.nbytes))
        for memory in [self.expected] if is_result else [self.expected, self.ram]:
            memory[start : start + matrix.nbytes] = matrix.tobytes()
        return BASE + start

    async def run(self, product, **addresses):
        """Returns the error, and clears it."""
        job, starts = compile_plain(DESIGN, product, {}), addresses.items()
        buffers = {Buffer[x]: range(at, at + job.span_bytes[Buffer[x]]) for x, at in starts}
        for offset, value in program_writes(job.program) + start_writes(DESIGN, buffers):
            await self.cpu.write_dword(offset, value)
        await RisingEdge(self.dut.irq)
        error = await self.cpu.read_dword(OFFSETS["error"])
        await self.cpu.write_dword(OFFSETS["error"], 0)
        return error

    def operand(self, *shape):
        return self.rng.integers(-128, 128, shape).astype("i1")


@cocotb.test(timeout_time=5, timeout_unit="ms")
async def a_job_reads_the_result_of_the_one_before(dut):
    await (system := System(dut)).reset()
    m, k, n, p = system.rng.integers(3, 12, 4).tolist()
    a, b, second = system.operand(m, k + 40), system.operand(k + 40, n), system.operand(n, p)
    bias = system.rng.integers(-9999, 9999, n).astype("<i4")
    sums = (a.astype(int) - 1) @ (b.astype(int) + 2) + bias
    hidden = np.rint(sums / 512).clip(-128, 127).astype("i1")
    inputs = {"A": a, "BIAS": bias, "B": b, "SCALE": np.full(n, 2**-9, "<f4")}
    first = {x: system.place(page, inputs[x]) for page, x in zip((1, 3, 4, 5), inputs, strict=True)}
    between, weights = system.place(2, hidden, is_result=True), system.place(6, second)
    result = system.place(7, (hidden.astype(int) @ second).astype("<i4"), is_result=True)

    product = Product(m=m, k=k + 40, n=n, a_zero=1, b_zero=-2, bias=True, requantize=True)
    assert await system.run(product, **first, C=between) == Error.NONE
    assert await system.run(Product(m=m, k=n, n=p), A=between, B=weights, C=result) == Error.NONE
    assert system.ram[:] == system.expected


@cocotb.test(timeout_time=5, timeout_unit="ms")
async def the_job_after_a_bus_error_runs_normally(dut):
    await (system := System(dut)).reset()
    a, b, product = system.operand(5, 9), system.operand(9, 6), Product(m=5, k=9, n=6)
    good = {"A": system.place(1, a), "B": system.place(2, b)}
    good["C"] = system.place(3, (a.astype(int) @ b).astype("<i4"), is_result=True)
    assert await system.run(product, **good | {"B": BASE + 8 * PAGE - 20}) == Error.READ_FAILED
    assert await system.run(product, **good | {"C": BASE + 9 * PAGE}) == Error.WRITE_FAILED
    assert await system.run(product, **good) == Error.NONE
    assert system.ram[:] == system.expected


@cocotb.test(timeout_time=1, timeout_unit="ms")
async def a_register_takes_a_single_byte(dut):
    await (system := System(dut)).reset()
    await system.cpu.write_dword(OFFSETS["a_bytes"], 0x11223344)
    await system.cpu.write_byte(OFFSETS["a_bytes"] + 2, 0xAA)
    assert await system.cpu.read_dword(OFFSETS["a_bytes"]) == 0x11AA3344
