"""The compiled simulator against Amaranth's own, on every port, every cycle, and in toggles."""

import random

import pytest
from amaranth import Cat, ClockDomain, Fragment, Module, Mux, Signal, Value, signed, unsigned
from amaranth.hdl import MemoryInstance
from amaranth.lib import data, memory, wiring
from amaranth.lib.wiring import In, Out
from amaranth.sim import Simulator
from assembly import compute, load, store, then
from engine_bench import engine_with
from support import compile_component, design_of

from systolic.compiler.assembler import Program
from systolic.compiler.job import program_writes, start_writes
from systolic.hdl.core import Core
from systolic.hdl.direction import Direction
from systolic.hdl.engine.instructions import LOADED, Buffer, StoreMode, Unit
from systolic.hdl.engine.top import Engine
from systolic.hdl.grid import Grid
from systolic.hdl.hop import Hop
from systolic.hdl.pipeline import register
from systolic.hdl.shells import StreamShell
from systolic.sim.machine import Machine
from systolic.sim.netlist.graph import UnsupportedNetlistError


def stored_words(fragment):
    """Every register and memory row below a fragment, found without our own netlist reader."""
    if isinstance(fragment, MemoryInstance):
        yield from (fragment._data[row] for row in range(fragment._data.depth))
        for port in fragment._read_ports:
            if port._domain != "comb":
                # Amaranth's simulator resets a read port's register. Its netlists do not.
                port._data._reset_less = True
                yield port._data
    elif "sync" in fragment.statements:
        yield from fragment.statements["sync"]._lhs_signals()
    for child, *_ in fragment.subfragments:
        yield from stored_words(child)


def ports_of(component):
    """Each of the compiled design's ports, as (is an input, its lanes in Amaranth)."""
    for path, member, value in component.signature.flatten(component):
        fields = {"_".join(path): value}
        if isinstance(member.shape, data.StructLayout):
            fields = {f"{path[0]}_{name}": value[name] for name, _ in member.shape}
        for name, field in fields.items():
            lanes = list(field) if isinstance(field, data.View) else [field]
            yield name, (member.flow is In, [Value.cast(lane).as_unsigned() for lane in lanes])


def assert_equal_to_amaranth(make, cycles, bias=None, script=lambda cycle: {}):
    """Drives both with `script`'s values, or with random bits that are high with their `bias`."""
    machine, reference = Machine(compile_component(make())), make()
    top = Module()
    top.domains.sync = sync = ClockDomain()
    top.submodules.reference = reference
    fragment = Fragment.get(top, None)
    state = [Value.cast(word) for word in stored_words(fragment)]
    ports = dict(ports_of(reference), rst=(True, [sync.rst]))
    rng, bias = random.Random(0), {"rst": 0.01} | (bias or {})

    async def bench(ctx):
        def snapshot():
            return [ctx.get(word) % (1 << len(word)) for word in state]

        before, toggles = snapshot(), 0
        for cycle in range(cycles):
            for name, (is_input, lanes) in ports.items():
                if is_input:
                    high = bias.get(name, 0.5)
                    values = [sum((rng.random() < high) << n for n in range(len(x))) for x in lanes]
                    values = [script(cycle)[name]] if name in script(cycle) else values
                    machine.set(name, *values)
                    for lane, value in zip(lanes, values, strict=True):
                        ctx.set(lane, value)
            machine.step()
            for name, (_, lanes) in ports.items():
                assert list(machine[name][0]) == [ctx.get(lane) for lane in lanes], (name, cycle)
            await ctx.tick()
            after = snapshot()
            toggles += sum((old ^ new).bit_count() for old, new in zip(before, after, strict=True))
            assert sum(machine.toggles.values()) == toggles, cycle
            before = after
        assert toggles > 0

    simulator = Simulator(fragment)
    simulator.add_clock(1e-6)
    simulator.add_testbench(bench)
    simulator.run()
    return machine


@pytest.mark.parametrize("dataflow", ["os", "ws"])
@pytest.mark.parametrize(
    ("size", "dtype", "multiplier"),
    [
        ("1", "int8", "plain"),
        ("2x3", "uint8,int8", "lut"),
        ("3x2", "int32", "plain"),
        ("4x3", "uint2,int5", "lut"),
        ("2x11", "uint32,int31", "lut"),
        ("10x2", "int32,int3", "plain"),
        ("2x35", "int8", "plain"),
    ],
)
def test_the_core(dataflow, size, dtype, multiplier):
    options = {"size": size, "dtype": dtype, "multiplier": multiplier, "dataflow": dataflow}
    # Few rows and not a power of two, so that random tiles run off the end of the accumulators.
    design = design_of(**options)
    design = design.inside(StreamShell(accumulator_rows=5))
    bias = {"a_valid": 0.8, "b_valid": 0.8, "a_last": 0.2, "a_keep": 0.9, "b_keep": 0.9}
    machine = assert_equal_to_amaranth(lambda: Core(design), 200, bias)
    assert machine.event("macs").count > 0


@pytest.mark.parametrize(
    ("dataflow", "size", "bandwidth", "mode"),
    [("os", "3x5", 32, StoreMode.BIAS), ("ws", "2x2", 2, StoreMode.BIAS | StoreMode.REQUANTIZE)],
)
def test_the_engine(dataflow, size, bandwidth, mode):
    options = {"size": size, "dataflow": dataflow, "bandwidth": bandwidth, "scratchpad": 132}
    design = engine_with((), {"sum_rows": 4, "rows_in_flight": 64}, **options)
    program, rows, cols = Program(design), design.rows, design.cols
    for buffer in LOADED:
        load(
            program,
            buffer,
            rows,
            7,
            word=32 * (buffer is Buffer.B and design.shell.is_pooled),
            pitch=1,
        )
    then(program, Unit.LOAD, Unit.COMPUTE)
    compute(program, (2, rows, cols), b=32 * design.shell.is_pooled)
    then(program, Unit.COMPUTE, Unit.STORE)
    store(program, 2, cols * (1 if StoreMode.REQUANTIZE in mode else 4), mode=mode)
    script = program_writes(program) + start_writes(
        design, dict.fromkeys(Buffer, range(4093, 5000))
    )
    period = 7

    def inputs(cycle):
        offset, value = script[min(cycle // period, len(script) - 1)]
        offered = int(cycle // period < len(script) and cycle % period < 2)
        write = {"awaddr": offset, "wdata": value, "awvalid": offered, "wvalid": offered}
        return {f"s_axil_{signal}": value for signal, value in write.items()}

    bias = {"rst": 0, "s_axil_bready": 1, "s_axil_wstrb": 1, "m_axi_rvalid": 0.9}
    bias |= dict.fromkeys(["m_axi_rresp", "m_axi_bresp", "m_axi_bvalid"], 0)
    cycles = period * len(script) + 400
    machine = assert_equal_to_amaranth(lambda: Engine(design), cycles, bias, inputs)
    assert machine.event("c").count == 2 * cols


class WideLogic(wiring.Component):
    """What the compiler holds in memory: shifts by bytes and by bits, joins, slices and logic."""

    def __init__(self, width):
        super().__init__({"x": In(width), "y": In(width), "n": In(7), "z": Out(width)})

    def elaborate(self, platform):
        m, x, y, n = Module(), self.x, self.y, self.n
        moved = [x >> n.shift_left(3), x << n * 16, y >> n, y << n, x.as_signed() >> n]
        mixed = [
            Cat(x[8:], n, y),
            Cat(x[:16], y[3:]),
            Cat(y[:24], x),
            ~x & y | x ^ y[5:],
            x + y,
            Mux(x == y, x, y[:130]),
        ]
        for index, word in enumerate(moved + mixed):
            held = register(m, f"held{index}", word, shape=x.shape(), enable=n[index % 7])
            y = y ^ held
        m.d.comb += self.z.eq(y)
        return m


@pytest.mark.parametrize("width", [136, 256, 333])
def test_wide_words(width):
    assert_equal_to_amaranth(lambda: WideLogic(width), 100)


class RandomLogic(wiring.Component):
    """A cell of random operators on words of awkward widths."""

    def __init__(self, seed):
        self.seed, rng = seed, random.Random(seed)
        widths = [1, 2, 7, 8, 9, 16, 31, 33, 64, 70]
        shapes = [rng.choice([signed, unsigned])(rng.choice(widths)) for _ in range(4)]
        hops = {
            direction.name.lower(): Out(Hop(direction, {"x": shape}))
            for direction, shape in zip(Direction, shapes, strict=False)
        }
        super().__init__({"common": In(shapes[-1]), **hops})

    def elaborate(self, platform):
        m, rng = Module(), random.Random(self.seed)
        links = self.east, self.south, self.north
        feedback = Signal(signed(12), init=-5)
        words = [self.common, feedback, *(link.i.x for link in links)]
        operators = [
            *(lambda x, y: x + y, lambda x, y: x - y, lambda x, y: x * y, lambda x, y: -x),
            *(lambda x, y: x & y, lambda x, y: x | y, lambda x, y: x ^ y, lambda x, y: ~x),
            *(lambda x, y: x == y, lambda x, y: x != y, lambda x, y: x < y, lambda x, y: x >= y),
            *(lambda x, y: x > y, lambda x, y: x <= 3, lambda x, y: x.any(), lambda x, y: x.all()),
            lambda x, y: Cat(x[: rng.randint(1, len(x))], 1, y[-1].replicate(3), y),
            lambda x, y: x[rng.randrange(len(x)) :].as_signed(),
            *(
                lambda x, y: x << y[:3].as_unsigned(),
                lambda x, y: x >> y[:7],
                lambda x, y: x.bit_select(y[:5], 9),
            ),
            lambda x, y: Mux(x[0], y, rng.choice(words)),
        ]
        for _ in range(30):
            value = rng.choice(operators)(rng.choice(words), rng.choice(words))
            words.append(Signal.like(value[:80] if len(value) > 80 else value))
            m.d.comb += words[-1].eq(value)
        with m.Switch(words[-1][0] + 2 * words[2][0]):
            for case in range(3):
                with m.Case(case):
                    m.d.sync += feedback.eq(rng.choice(words))
        for index, word in enumerate(words[5:]):
            register(m, f"seen{index}", word)
        for link in links:
            mixed = link.i.x + rng.choice(words)
            m.d.comb += link.o.x.eq(register(m, "out", mixed, shape=link.o.x.shape()))
        return m


class Wrapper(wiring.Component):
    """Puts a grid below a top, with each of its edges one wide port."""

    def __init__(self, grid):
        self.grid = grid
        super().__init__(grid.signature)

    def elaborate(self, platform):
        m = Module()
        m.submodules.grid = self.grid
        wiring.connect(m, wiring.flipped(self), self.grid)
        return m


@pytest.mark.parametrize("seed", range(12))
def test_random_logic_as_a_scalar(seed):
    assert_equal_to_amaranth(lambda: RandomLogic(seed), 60)


@pytest.mark.parametrize("seed", range(8))
def test_random_logic_as_lanes(seed):
    rows, cols = [(1, 1), (3, 2), (2, 9), (1, 3)][seed % 4]
    assert_equal_to_amaranth(
        lambda: Wrapper(Grid("grid", lambda: RandomLogic(seed), rows, cols)), 25
    )


class Custom(wiring.Component):
    def __init__(self, body):
        self.body = body
        super().__init__({"link": Out(Hop(Direction.EAST, {"x": 8}))})

    def elaborate(self, platform):
        m = Module()
        self.body(m, self.link.i.x, self.link.o.x)
        return m


def test_arithmetic_on_single_bits():
    def body(m, x, y):
        bits = (x[0] + x[1])[0], (x[2] - x[3])[0], (x[4] * x[5])[0], (-x[6])[0]
        m.d.comb += y.eq(register(m, "bits", Cat(*bits, x[4:])))

    assert_equal_to_amaranth(lambda: Wrapper(Grid("grid", lambda: Custom(body), 2, 2)), 20)


def divider(m, x, y):
    m.d.sync += y.eq(y // x)


def falling_edge(m, x, y):
    m.domains.other = other = ClockDomain(clk_edge="neg", local=True)
    m.d.comb += other.clk.eq(x[0])
    m.d.other += y.eq(x)


def rom(m, x, y):
    m.submodules.rom = words = memory.Memory(shape=8, depth=4, init=[1, 2, 3])
    port = words.read_port()
    m.d.comb += port.addr.eq(x), y.eq(port.data)


def loop(m, x, y):
    wire = Signal(8)
    m.d.comb += wire.eq(wire + x), y.eq(register(m, "held", wire))


def through(m, x, y):
    m.d.comb += y.eq(x + register(m, "held", x))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (divider, r"\$divfloor"),
        (falling_edge, "second clock"),
        (loop, "depends on itself"),
        (rom, "initial contents"),
        (through, "must be a register"),
    ],
)
def test_what_it_does_not_know_is_refused(body, message):
    with pytest.raises(UnsupportedNetlistError, match=message):
        compile_component(Wrapper(Grid("grid", lambda: Custom(body), 2, 2)))
