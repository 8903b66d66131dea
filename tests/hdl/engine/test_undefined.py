"""The engine relies on nothing that real registers and RAMs leave undefined."""

import numpy as np
import pytest
from amaranth import Module, Mux, Signal
from engine_bench import SMALL, Bench, engine_with

from systolic.hdl.engine.top import Engine
from systolic.hdl.pipeline import add_memory, delay, register
from systolic.sim.compiler.generate import compile_netlist
from systolic.sim.compiler.layout import Role
from systolic.sim.machine import Machine
from systolic.sim.netlist.elaborate import netlist_of

DESIGNS = {
    "os": SMALL["split-os"],
    "ws": engine_with(
        {"cell_rows": 2, "cell_dsps": 1},
        {"read_cycles": 2, "sum_rows": 16},
        size=4,
        dataflow="ws",
        multiplier="lut",
        scratchpad=900,
        output_lanes=4,
    ),
}


def careless_ram(ram):
    """Gives noise without a read, and for a word that is read as it is written."""
    m, noise = Module(), Signal(ram.bits)
    words = add_memory(m, "words", ram.bits, ram.words)
    read, write = words.read_port(), words.write_port()
    collides = ram.write & (ram.write_address == ram.address)
    word = Mux(register(m, "is_defined", ram.read & ~collides), read.data, noise)
    m.d.sync += noise.eq(5 * noise + 1)
    m.d.comb += [
        read.addr.eq(ram.address),
        ram.word.eq(delay(m, "word", word, ram.cycles - 1)),
        write.en.eq(ram.write),
        write.addr.eq(ram.write_address),
        write.data.eq(ram.data),
    ]
    return m


@pytest.mark.parametrize("design", DESIGNS.values(), ids=DESIGNS)
def test_one_cycle_of_reset_is_enough_from_any_state_with_careless_rams(design):
    program = compile_netlist(netlist_of(Engine(design), get_ram=careless_ram))
    for seed in range(100):
        machine, rng = Machine(program), np.random.default_rng(seed)
        for slot in machine.slots.values():
            if slot.role in (Role.REGISTER, Role.MEMORY):
                noise = np.frombuffer(rng.bytes(slot.size_bytes), np.uint8)
                machine.state[slot.offset :][: slot.size_bytes] = noise
        machine.reset()
        bench = Bench(design, seed, latency=seed % 3 * 9, pauses=seed % 2 / 2, machine=machine)
        m, k, n = rng.integers(1, 30, 3).tolist()
        assert bench.engine.read("error") == bench.engine.read("cycles") == 0
        bench.check(bench.job(m, k, n, **bench.finishing(n)))
