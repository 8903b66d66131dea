from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import compile_component, drive, exact, linked_design, operands, simulated_bus

import systolic
from systolic import InputError
from systolic.backends.linked.driver import identify
from systolic.backends.linked.simulated_bus import SimulatedBus
from systolic.backends.simulation import Simulation
from systolic.boards.catalog import BOARDS
from systolic.boards.link.bus import Burst
from systolic.compiler.assembler import Program, Word
from systolic.compiler.job_sizes import best_job_sizes
from systolic.compiler.linked_job import LinkedJob, a_lanes, b_lanes, compile_job, program_bytes
from systolic.hdl.engine.identity import Identity
from systolic.hdl.engine.instructions import PROGRAM_WORDS, Op, Unit
from systolic.hdl.engine.link_addresses import (
    STATUS,
    Page,
    Window,
    address,
    longest_job_cycles,
    unpack,
)
from systolic.hdl.engine.linked import LinkedEngine, slowest_answer_cycles
from systolic.hdl.integers import IntType, ceil_div
from systolic.sim.bill import Events
from systolic.sim.machine import Machine

SHARED = linked_design(8, 3, cell_rows=4, cell_dsps=1, dsp_cycles=3, read_cycles=3)
DESIGNS = [
    SHARED,
    linked_design(1, 1),
    linked_design(5, 2, cell_rows=5, cell_dsps=4, a=IntType(8, False), b=IntType(5)),
    linked_design(3, 5, multiplier="dsp", a=IntType(12), b=IntType(16, False)),
    linked_design(4, 2, multiplier="plain", cell_rows=2, a=IntType(32), b=IntType(32)),
    linked_design(3, 2, dataflow="os", read_cycles=3),
    linked_design(1, 4, dataflow="os", multiplier="dsp", a=IntType(4, False), b=IntType(4, False)),
]
STATUS_READ = Burst.read(address(Window.CONTROL, Page.STATUS), 11)


@pytest.mark.parametrize("design", DESIGNS, ids=str)
def test_products_of_any_shape_one_after_another(design):
    bus = simulated_bus(design)
    assert identify(bus) == Identity(design)
    rows, cols = design.rows, design.cols
    shapes = [(1, 1, 1), (rows, rows, cols), (20, 33, 9), (150, 70, 11), (3, 700, 5), (2, 3, 140)]
    for seed, (m, k, n) in enumerate(shapes):
        a, b = operands(design, m, k, n, seed)
        before = bus.simulation.machine.event("macs").count
        assert np.array_equal(drive(bus, design, a, b)[0], exact(a, b))
        assert bus.simulation.machine.event("macs").count - before == m * k * n


@pytest.mark.parametrize("design", [DESIGNS[n] for n in (0, 3, 5)], ids=str)
def test_zero_points_bias_and_relu(design):
    a, b = operands(design, 130, 21, 7)
    bias, zeros = np.arange(7) * 5000 - 15_000, {"a_zero": design.a.min, "b_zero": design.b.max}
    expected = exact(a - design.a.min, b - design.b.max) + bias
    bus = simulated_bus(design)
    assert np.array_equal(drive(bus, design, a, b, bias=bias, **zeros)[0], expected)
    with_relu = drive(bus, design, a, b, bias=bias, relu=True, a_zero=3)[0]
    assert np.array_equal(with_relu, np.maximum(exact(a - 3, b) + bias, 0))


SCALES = st.floats(width=32, allow_nan=False, allow_infinity=False) | st.builds(
    lambda factor, shift: factor / 2**shift, st.integers(-7, 7), st.integers(0, 34)
)


@settings(max_examples=150)
@given(
    st.integers(-(2**31) + 9, 2**31 - 9) | st.integers(-600, 600),
    SCALES,
    st.integers(-128, 127),
    st.booleans(),
)
def test_requantising_is_exact_with_ties_to_even(bias, scale, c_zero, relu):
    a, b = np.arange(-8, 9)[:, None], np.ones((1, 1), int)
    finish = {
        "bias": np.array([bias]),
        "scale": np.float32([scale]),
        "c_zero": c_zero,
        "relu": relu,
    }
    rounded = [round((int(x) + bias) * Fraction(scale)) for x in a.flat]
    expected = [min(max((max(x, 0) if relu else x) + c_zero, -128), 127) for x in rounded]
    assert drive(simulated_bus(SHARED), SHARED, a, b, **finish)[0].ravel().tolist() == expected


def test_a_bias_that_could_overflow_is_refused():
    one = np.ones((1, 1), int)
    assert (
        drive(simulated_bus(SHARED), SHARED, one, one, bias=np.array([2**31 - 2]))[0] == 2**31 - 1
    )
    with pytest.raises(InputError, match="could overflow int32"):
        drive(simulated_bus(SHARED), SHARED, one, one, bias=np.array([2**31 - 1]))


@pytest.mark.parametrize("signs", [(True, True), (True, False), (False, True), (False, False)])
def test_every_pair_of_bytes_in_every_row_of_a_shared_cell(signs):
    a_kind, b_kind = (IntType(8, signed) for signed in signs)
    design = linked_design(4, 4, (512, 512, 512), cell_rows=4, cell_dsps=1, a=a_kind, b=b_kind)
    # Each row of A has one element, in each of the cell's rows in turn.
    a = np.kron(np.eye(4, dtype=int), np.arange(a_kind.min, a_kind.max + 1)[:, None])
    b = np.tile(np.arange(b_kind.min, b_kind.max + 1), (4, 1))
    assert np.array_equal(drive(simulated_bus(design), design, a, b)[0], a @ b)


@pytest.mark.parametrize(("a_type", "b_type"), [("u1", "i1"), ("i1", "u1"), ("u1", "u1")])
def test_unsigned_operands_on_a_signed_design(a_type, b_type):
    rng = np.random.default_rng(1)
    a, b = (
        rng.integers(0, 256, (9, 40)).astype(a_type),
        rng.integers(0, 256, (40, 6)).astype(b_type),
    )
    a[0], b[:, 0] = np.iinfo(a_type).max, np.iinfo(b_type).max
    result = systolic.matmul(a, b, board="icebreaker", zero_points=(a.max(), 5))
    assert result.design.a.signed and result.design.b.signed
    assert np.array_equal(result.product, exact(a.astype(int) - a.max(), b.astype(int) - 5))


def test_the_longest_sum_of_the_largest_products():
    design = linked_design(4, 1, (2048, 2048, 128), cell_rows=4, max_k=4095)
    a, b = np.full((1, 4095), -128), np.full((4095, 1), -128)
    assert drive(simulated_bus(design), design, a, b)[0] == 4095 * 128 * 128
    with pytest.raises(InputError, match="needs --max-k 4096"):
        drive(simulated_bus(design), design, np.ones((1, 4096), int), np.ones((4096, 1), int))


@pytest.mark.parametrize("name", BOARDS)
def test_a_job_that_fits_the_chip_sustains_nine_tenths_of_the_peak(name):
    design = BOARDS[name].design
    a, b = operands(design, 64, 8 * design.rows, 4 * design.cols)
    result = systolic.matmul(a, b, board=name)
    counters = result.engine.counters
    assert result.engine.jobs == 1 and counters["busy_cycles"] == 64 * 8 * 4
    assert result.cycles == counters["cycles"] and result.macs == a.size * b.shape[1]
    assert 0.9 < result.utilization < 1


def test_weights_stay_on_the_chip_until_others_take_their_place():
    bus = simulated_bus(SHARED)
    writes = lambda: bus.simulation.machine.event("b_sram_writes").count  # noqa: E731

    def were_there(seed, k=24, n=9):
        a, b = operands(SHARED, 5, k, n, seed)
        before = writes()
        product, report = drive(bus, SHARED, a, b, b_zero=seed)
        assert np.array_equal(product, exact(a, b - seed))
        assert report.weights_were_on_chip == (writes() == before)
        return report.weights_were_on_chip

    # Three of these fit, and the fourth takes the place of the first.
    assert [were_there(seed) for seed in (0, 1, 2, 0, 1, 2)] == [False] * 3 + [True] * 3
    assert [were_there(seed) for seed in (3, 1, 2, 3, 0, 1)] == [
        False,
        True,
        True,
        True,
        False,
        False,
    ]
    assert [were_there(4, n=90), were_there(4, n=90), were_there(1)] == [False] * 3


def test_skipping_still_grids_changes_no_count():
    a, b = operands(SHARED, 20, 33, 9)
    a[5:], b[16:] = 0, 0
    seen = []
    for mostly_idle in False, True:
        machine = Machine(
            compile_component(LinkedEngine(Identity(SHARED)), mostly_idle=mostly_idle)
        )
        drive(SimulatedBus(Simulation(machine, SHARED)), SHARED, a, b)
        seen.append((machine.toggles, Events.observed(machine, SHARED), machine.event("macs")))
    assert seen[0] == seen[1]


def start(bus, design, job):
    bus.run([Burst(address(Window.CONTROL, Page.PROGRAM), program_bytes(compile_job(design, job)))])
    bus.run([Burst(address(Window.CONTROL, Page.START), b"\0")])


def start_a_long_job(bus, design):
    start(bus, design, LinkedJob(64, 2 * design.rows, 2 * design.cols, b_pitch=2))


@pytest.mark.parametrize(
    "burst",
    [
        Burst(address(Window.A, 0), b"x"),
        Burst(address(Window.B, 0), b"x"),
        Burst(address(Window.CONTROL, Page.REGISTERS), b"x"),
        Burst(address(Window.CONTROL, Page.PROGRAM), b"x"),
        Burst(address(Window.CONTROL, Page.START, 1), b"x"),
        Burst.read(address(Window.RESULTS, 0), 1),
    ],
)
def test_a_running_job_cannot_be_disturbed(burst):
    start_a_long_job(bus := simulated_bus(SHARED), SHARED)
    with pytest.raises(RuntimeError, match="refused"):
        bus.run([burst])
    assert unpack(STATUS, bus.run([STATUS_READ])[0])["busy"]
    assert not any(bus.simulation.machine.event(f"{x}_sram_writes").count for x in "ab")


def test_a_repeated_start_does_nothing():
    start_a_long_job(bus := simulated_bus(SHARED), SHARED)
    bus.wait(400)
    before = bus.run([STATUS_READ])[0]
    bus.run([Burst(address(Window.CONTROL, Page.START), b"\0")])
    assert bus.run([STATUS_READ])[0] == before
    status = unpack(STATUS, before)
    assert (status["busy"], status["parity"], status["busy_cycles"]) == (0, 1, 256)


@pytest.mark.parametrize("design", [SHARED, DESIGNS[5]], ids=str)
def test_a_reset_on_any_cycle_of_a_jobs_first_tiles(design):
    a, b = operands(design, 9, 20, 7)
    for cycles in range(100):
        start_a_long_job(bus := simulated_bus(design), design)
        for _ in range(cycles):
            bus.simulation.machine.step()
        bus.simulation.machine.reset()
        assert np.array_equal(drive(bus, design, a, b)[0], exact(a, b)), cycles


@pytest.mark.parametrize("design", [SHARED, DESIGNS[3]], ids=str)
def test_the_slowest_answer_is_as_stated(design):
    bus = simulated_bus(design)
    drive(bus, design, np.ones((1, 1), int), np.ones((1, 1), int), scale=np.float32([1]))
    before = bus.simulation.machine.cycle
    bus.run([Burst.read(address(Window.RESULTS, 0), 1)])
    assert bus.simulation.machine.cycle - before == slowest_answer_cycles(design)


def word(op, index=0, value=0):
    return Word(Unit.COMPUTE, op, index, value)


MALFORMED = {
    "no such field": lambda words: [word(Op.SET, 15), *words],
    "a field with no adder": lambda words: [*words[:-1], word(Op.ADD, 1), *words],
    "no unit to wait for": lambda words: [word(Op.WAIT, Unit.LOAD, -1), *words],
    "no loop to repeat": lambda words: [*words[:-1], word(Op.NEXT), *words],
    "loops too deep": lambda words: [word(Op.COUNT), word(Op.LOOP), word(Op.LOOP), *words],
    "no end": lambda words: (words[:-1] + [word(Op.COUNT)] * PROGRAM_WORDS)[:PROGRAM_WORDS],
}


@pytest.mark.parametrize("design", [SHARED, DESIGNS[4], DESIGNS[5]], ids=str)
@pytest.mark.parametrize("flaw", MALFORMED)
def test_a_malformed_program_is_reported_and_the_next_job_works(monkeypatch, design, flaw):
    bus, (a, b) = simulated_bus(design), operands(design, 9, 20, 7)
    words = Program.words
    with monkeypatch.context() as patch:
        patch.setattr(Program, "words", lambda *given: MALFORMED[flaw](words(*given)))
        with pytest.raises(RuntimeError, match="reports BAD_PROGRAM"):
            drive(bus, design, a, b)
    assert np.array_equal(drive(bus, design, a, b)[0], exact(a, b))


def test_a_zero_point_of_b_doubles_the_beats_but_not_the_macs():
    a, b = operands(SHARED, 20, 16, 4)
    plain, with_a, with_b = (
        systolic.matmul(a, b, board="hx8k", zero_points=zeros) for zeros in [(0, 0), (3, 0), (3, 5)]
    )
    beats = [x.engine.counters["busy_cycles"] for x in (plain, with_a, with_b)]
    assert beats == [beats[0], beats[0], 2 * beats[0]] and with_b.macs == 20 * 16 * 4


def test_a_zero_point_that_only_the_other_signedness_holds():
    a, b = np.arange(12).reshape(3, 4), np.arange(8, dtype=np.uint8).reshape(4, 2)
    product = drive(simulated_bus(SHARED), SHARED, a, b, b_zero=200)[0]
    assert np.array_equal(product, a @ (b.astype(int) - 200))


@pytest.mark.parametrize("design", [SHARED, DESIGNS[5]], ids=str)
def test_no_padding_of_k_is_written(design):
    bus, (m, k, n) = simulated_bus(design), (9, design.rows + 1, design.cols)
    drive(bus, design, *operands(design, m, k, n))
    assert [bus.simulation.machine.event(x).count for x in "ab"] == [m * k, k * n]


@settings(deadline=None)
@given(st.sampled_from(DESIGNS), *[st.integers(1, 3000) | st.integers(1, 12)] * 3)
def test_every_job_fits_the_memories_and_the_counters(design, m, k, n):
    sizes, shell = best_job_sizes(design, m, k, n), design.shell
    m, k, n = min(m, sizes.m), min(k, sizes.k), min(n, sizes.n)
    assert len(a_lanes(design, np.zeros((m, k)))[0]) <= shell.a_words
    assert b_lanes(design, np.zeros((k, n))).shape[1] <= shell.b_words
    assert m * ceil_div(n, design.cols) <= shell.sum_rows
    bus, job = simulated_bus(design), LinkedJob(m, k, n, b_zero=1)
    start(bus, design, job)
    started = bus.simulation.machine.cycle
    bus.wait(1)
    cycles = bus.simulation.machine.cycle - started
    # The job starts a few cycles before the answer to its start.
    assert 0 <= unpack(STATUS, bus.run([STATUS_READ])[0])["cycles"] - cycles < 8
    assert cycles < longest_job_cycles(design)
