"""The engine as a component of your own Amaranth design, with no CPU.

A small state machine writes one job's registers, and a small RAM is its main memory.
"""

import numpy as np
from amaranth import Array, Const, Module, Signal
from amaranth.lib import memory, wiring
from amaranth.lib.wiring import Out
from amaranth.sim import Simulator

from systolic.hdl.design import Design
from systolic.hdl.engine.registers import OFFSETS
from systolic.hdl.engine.top import Engine

A = np.arange(-6, 6, dtype=np.int8).reshape(3, 4)
B = np.arange(8, dtype=np.int8).reshape(4, 2)
JOB = {"a_address": 0, "b_address": 12, "c_address": 20, "m": 3, "k": 4, "n": 2}


class Multiply(wiring.Component):
    def __init__(self):
        words = np.frombuffer(A.tobytes() + B.tobytes(), "<u4")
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
        writes = JOB | {"interrupt": 1, "start": 1}
        written = Signal(range(len(writes) + 1))
        m.d.comb += [
            bus.awaddr.eq(Array(Const(OFFSETS[name]) for name in writes)[written]),
            bus.wdata.eq(Array(map(Const, writes.values()))[written]),
            bus.wstrb.eq(0b1111),
            bus.awvalid.eq(written < len(writes)),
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
    words = [ctx.get(top.ram.data[word]) for word in range(5, 11)]
    product = np.array(words, np.uint32).view(np.int32).reshape(3, 2)
    assert np.array_equal(product, A.astype(int) @ B)
    print(product)


simulator = Simulator(top)
simulator.add_clock(1e-8)
simulator.add_testbench(check)
simulator.run()
