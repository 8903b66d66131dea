"""Programs that the compiler does not write: chained products, long rows, and random words."""

import numpy as np
import pytest
from assembly import COMPUTE, LOAD, STORE, compute, load, store, then
from axi_memory import AxiMemory
from engine_bench import SMALL, Bench, engine_with
from support import operands

from systolic.compiler.assembler import Program
from systolic.compiler.job import program_writes, start_writes
from systolic.hdl.engine.instructions import PROGRAM_WORDS, Buffer, Op, StoreMode, Unit
from systolic.hdl.engine.registers import OFFSETS, Error
from systolic.hdl.integers import INT8, ceil_div
from systolic.sim.golden import Finish, finished_product
from systolic.sim.integers import to_bytes

small = pytest.mark.parametrize("design", SMALL.values(), ids=SMALL)


def run(bench, program, buffers, memory=None):
    bench.engine.send(program_writes(program) + start_writes(bench.design, buffers))
    if memory:
        memory.serve()
    assert bench.wait() is Error.NONE
    bench.assert_memory_is_right()


@small
@pytest.mark.parametrize("is_awkward", [False, True])
def test_results_stay_in_the_scratchpad_while_loads_run(design, is_awkward):
    """The first product goes to main memory several times, and to the second product as its A."""
    m, k, n, copies, b_word = 5, 6, 9, 3, 64 * design.shell.is_pooled
    tiles, bands = (ceil_div(n, side) for side in (design.rows, design.cols))
    for seed in range(4 if is_awkward else 30):
        bench, program = (
            Bench(design, seed, latency=seed // 3, pauses=seed % 3 / 4),
            Program(design),
        )
        a, b = operands(design, m, k + n, n, seed)
        scale = np.full(n, 2**-8, np.float32)
        hidden = finished_product(a[:, :k], b[:k], Finish(scale=scale, c_zero=-3))
        raw = np.vstack([a[:, :k] @ b[:k]] * copies + [hidden @ b[k:]])
        buffers = {
            Buffer.A: bench.place(to_bytes(a[:, :k], INT8)),
            Buffer.B: bench.place(to_bytes(b, INT8)),
            Buffer.SCALE: bench.place(scale.view(np.uint8)[None]),
            Buffer.C: bench.place(to_bytes(raw, design.result), is_result=True),
        }

        load(program, Buffer.A, m, k, pitch=ceil_div(k, design.rows))
        load(program, Buffer.B, k, n, word=b_word, pitch=bands)
        load(program, Buffer.SCALE, 1, 4 * n)
        then(program, LOAD, COMPUTE)
        compute(program, (m, k, n), b=b_word)
        then(program, COMPUTE, STORE)
        for copy in range(copies):
            store(program, m, 4 * n, offset=copy * m * 4 * n)
        # Short bursts fill the queue of addresses, as long ones fill that of beats.
        for _ in range(seed % 2 * 4):
            store(program, m, 1, stride=4 * n)
        # The second B arrives with the results. On the awkward bus it has been arriving all along.
        if not is_awkward:
            then(program, STORE, LOAD)
        on_chip = StoreMode.REQUANTIZE | StoreMode.TO_SCRATCHPAD
        store(program, m, n, mode=on_chip, word=20, pitch=tiles, c_zero=-3)
        then(program, STORE, COMPUTE)
        with program.loop(20 if is_awkward else 1):
            load(program, Buffer.B, n, n, offset=k * n, word=b_word + k * bands, pitch=bands)
        then(program, LOAD, COMPUTE)
        compute(program, (m, n, n), a=20, b=b_word + k * bands)
        then(program, COMPUTE, STORE)
        store(program, m, 4 * n, offset=copies * m * 4 * n)
        run(bench, program, buffers, AxiMemory(bench, w=0.1) if is_awkward else None)


@pytest.mark.parametrize(("bus_bytes", "longest"), [(1, 256), (8, 256), (64, 64)])
def test_long_rows_are_cut_at_pages_and_at_256_beats(bus_bytes, longest):
    n, shell = min(700 * bus_bytes, 4500), {"sum_rows": 2048}
    design = engine_with((), shell, size="1x4", dataflow="ws", bandwidth=bus_bytes, scratchpad=9000)
    bench, program = Bench(design), Program(design)
    a, b = operands(design, 1, 1, n)
    buffers = {
        Buffer.A: bench.place(to_bytes(a, INT8)),
        Buffer.B: bench.place(to_bytes(b, INT8)),
        Buffer.C: bench.place(to_bytes(a @ b, design.result), is_result=True),
    }
    load(program, Buffer.A, 1, 1)
    load(program, Buffer.B, 1, n)
    then(program, LOAD, COMPUTE)
    compute(program, (1, 1, n))
    then(program, COMPUTE, STORE)
    store(program, 1, 4 * n)
    run(bench, program, buffers, memory := AxiMemory(bench))
    assert max(beats for _, beats in memory.bursts) == longest
    assert sum(channel == "ar" for channel, _ in memory.bursts) > 2


def mutated(writes, rng):
    """Change a few values or control parts of a program, a little or a lot."""
    writes = list(writes)
    places = [n for n, (offset, _) in enumerate(writes) if offset != OFFSETS["program_address"]]
    for place in rng.choice(places, rng.integers(1, 5)):
        offset, value = writes[place]
        bits = 32 if offset == OFFSETS["program_value"] else 15
        choices = value ^ 1 << int(rng.integers(bits)), value + 1, value - 1, rng.integers(2**bits)
        writes[place] = offset, int(rng.choice(choices)) % 2**32
    return writes


def random_words(rng):
    """Fill all three programs with words, most of which exist."""
    writes = []
    for unit in Unit:
        writes.append((OFFSETS["program_address"], unit * PROGRAM_WORDS))
        for _ in range(PROGRAM_WORDS):
            op = rng.choice([Op.SET] * 20 + [Op.RUN] * 4 + [Op.COUNT, Op.LOOP] * 2 + list(Op))
            indexes = {Op.SET: 11, Op.ADD: 11, Op.WRAP: 11, Op.WAIT: 3, Op.SIGNAL: 3}
            control = op | rng.integers(indexes.get(op, 1)) << 4
            value = rng.integers(-2, 40) if rng.random() < 0.98 else rng.integers(2**32)
            writes.append((OFFSETS["program_value"], int(value) % 2**32))
            writes.append((OFFSETS["program_control"], int(control)))
    return writes


@small
def test_any_program_ends_and_writes_nothing_outside_its_result(design):
    errors = set()
    for seed in range(250):
        bench = Bench(design, seed, latency=seed % 20, pauses=seed % 2 / 2)
        job = bench.job(11, 23, 14, serial=seed % 3 == 0, **bench.finishing(14))
        program = mutated(program_writes(job.program), bench.rng)
        bench.engine.send(program if seed % 10 else random_words(bench.rng))
        bench.engine.send(start_writes(design, job.buffers))
        if not bench.ends_within(20_000):
            bench.engine.write("stop", 1)
        errors.add(bench.wait())
        bench.assert_only_changed(job.buffers[Buffer.C])
        bench.check(job)
    assert errors >= {Error.NONE, Error.BAD_PROGRAM, Error.DEADLOCK, Error.BAD_OPERAND_BUFFER}
