"""The engine as a component of your own Amaranth design, with no CPU.

`systolic.compile` gives the register writes for a fixed product. A small state machine makes them
from a ROM, and a small RAM is the engine's main memory.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from amaranth import Cat, Module, Signal
from amaranth.lib import memory, wiring
from amaranth.lib.wiring import Out
from amaranth.sim import Simulator

import systolic
from systolic.hdl.design import Design
from systolic.hdl.engine.top import Engine

A = np.arange(-6, 6, dtype=np.int8).reshape(3, 4)
B = np.arange(8, dtype=np.int8).reshape(4, 2)

with TemporaryDirectory() as folder:
    PROGRAM = systolic.compile("3x4x2", folder, size=2, scratchpad=96, bandwidth=4)
    lines = Path(PROGRAM["files"]["writes"]).read_text().splitlines()
WRITES = [int(line, 16) for line in lines if not line.startswith("//")]
ADDRESSES = {name: buffer["address"] for name, buffer in PROGRAM["buffers"].items()}


class Multiply(wiring.Component):
    def __init__(self):
        words = np.frombuffer(A.tobytes().ljust(ADDRESSES["b"]) + B.tobytes(), "<u4")
        self.ram = memory.Memory(shape=32, depth=16, init=words.tolist())
        super().__init__({"done": Out(1)})

    def elaborate(self, platform):
        m = Module()
        m.submodules.engine = engine = Engine(Design(rows=2, cols=2, scratchpad_bytes=96))
        m.submodules.ram = self.ram
        m.d.comb += self.done.eq(engine.irq)
        self.command(m, engine.s_axil)
        self.serve(m, engine.m_axi)
        return m

    def command(self, m, bus):
        m.submodules.rom = rom = memory.Memory(shape=40, depth=len(WRITES), init=WRITES)
        read, written = rom.read_port(domain="comb"), Signal(range(len(WRITES) + 1))
        m.d.comb += [
            read.addr.eq(written),
            Cat(bus.wdata, bus.awaddr).eq(read.data),
            bus.wstrb.eq(0b1111),
            bus.awvalid.eq(written < len(WRITES)),
            bus.wvalid.eq(bus.awvalid),
            bus.bready.eq(1),
        ]
        m.d.sync += written.eq(written + (bus.awvalid & bus.awready))

    def serve(self, m, bus):
        """An AXI4 RAM that takes one burst at a time in each direction."""
        read, write = self.ram.read_port(domain="comb"), self.ram.write_port(granularity=8)
        beats, writing = Signal(9), Signal()
        m.d.comb += [
            bus.arready.eq(beats == 0),
            bus.rvalid.eq(beats != 0),
            bus.rlast.eq(beats == 1),
            bus.rdata.eq(read.data),
            bus.awready.eq(~writing & ~bus.bvalid),
            bus.wready.eq(writing),
            write.data.eq(bus.wdata),
        ]
        with m.If(bus.arvalid & bus.arready):
            m.d.sync += read.addr.eq(bus.araddr[2:]), beats.eq(bus.arlen + 1)
        with m.If(bus.rvalid & bus.rready):
            m.d.sync += read.addr.eq(read.addr + 1), beats.eq(beats - 1)
        with m.If(bus.awvalid & bus.awready):
            m.d.sync += write.addr.eq(bus.awaddr[2:]), writing.eq(1)
        with m.If(bus.wvalid & bus.wready):
            m.d.comb += write.en.eq(bus.wstrb)
            m.d.sync += write.addr.eq(write.addr + 1), writing.eq(~bus.wlast)
            m.d.sync += bus.bvalid.eq(bus.wlast)
        with m.If(bus.bvalid & bus.bready):
            m.d.sync += bus.bvalid.eq(0)


top = Multiply()


async def check(ctx):
    await ctx.tick().until(top.done)
    words = [ctx.get(top.ram.data[ADDRESSES["c"] // 4 + n]) for n in range(6)]
    product = np.array(words, np.uint32).view(np.int32).reshape(3, 2)
    assert np.array_equal(product, A.astype(int) @ B)
    print(product)


simulator = Simulator(top)
simulator.add_clock(1e-8)
simulator.add_testbench(check)
simulator.run()
