"""Each error ends the job, with nothing written outside buffer `c`, and the next job is right."""

from dataclasses import replace

import numpy as np
import pytest
from engine_bench import MEMORY_BYTES, SMALL, Bench
from support import DATAFLOWS

from systolic.backends.surroundings import Surroundings
from systolic.compiler.assembler import Program, Word
from systolic.compiler.job import plan_job, program_writes, start_writes
from systolic.hdl.engine.instructions import PROGRAM_WORDS, Buffer, Op, Unit, design_key, fields
from systolic.hdl.engine.registers import OFFSETS, Error
from systolic.hdl.errors import InputError
from systolic.sim.golden import Finish

LOAD, COMPUTE, STORE = Unit
DESIGN = SMALL["pooled-ws"]
both = pytest.mark.parametrize("design", [SMALL["split-os"], DESIGN], ids=DATAFLOWS)


def bench_and_job(design=DESIGN, seed=0):
    bench = Bench(design, seed, latency=20, pauses=0.2)
    return bench, bench.job(19, 22, 13, bias=np.arange(13), scale=np.full(13, 0.01, np.float32))


def assert_fails(bench, job, writes, error):
    bench.engine.send(writes)
    assert bench.wait() is error
    bench.assert_only_changed(job.buffers[Buffer.C])
    bench.check(job)


def moved(job, buffer, start, size):
    return replace(job, buffers=job.buffers | {buffer: range(start, start + size)})


@both
@pytest.mark.parametrize("buffer", Buffer, ids=lambda buffer: buffer.name)
def test_a_bad_buffer(design, buffer):
    bench, job = bench_and_job(design)
    start, size, is_c = job.buffers[buffer].start, len(job.buffers[buffer]), buffer is Buffer.C
    outside = Error.BAD_RESULT_BUFFER if is_c else Error.BAD_OPERAND_BUFFER
    for area, error in [
        ((start, size - 1), outside),
        ((start, size // 2), outside),
        ((start, 0), outside),
        ((2**32 - size + 1, size), outside),
        ((2**32 + start, size), outside),
        ((MEMORY_BYTES, size), Error.WRITE_FAILED if is_c else Error.READ_FAILED),
    ]:
        bench.assert_only_changed(job.buffers[Buffer.C])
        bad = moved(job, buffer, *area)
        assert bench.run(bad) is error
        bench.assert_only_changed(bad.buffers[Buffer.C])
        bench.check(job)


def setting(unit, **values):
    names = list(fields(DESIGN, unit))
    return [Word(unit, Op.SET, names.index(name), value) for name, value in values.items()]


def one_tile(**values):
    usual = dict.fromkeys(fields(DESIGN, COMPUTE), 0) | {"b": 64, "last_row": 9, "last_tile": 3}
    return [*setting(COMPUTE, **usual | values), Word(COMPUTE, Op.RUN)]


def one_row(**values):
    usual = dict.fromkeys(fields(DESIGN, LOAD), 0)
    return [*setting(LOAD, **usual | values), Word(LOAD, Op.RUN, Buffer.A)]


WORDS = DESIGN.shell.a_words
PROGRAMS = {
    "nothing": ([], Error.NONE),
    "a tile": (one_tile(), Error.NONE),
    "the last word": (one_row(a_word=WORDS - 1), Error.NONE),
    "the longest": ([Word(STORE, Op.COUNT)] * (PROGRAM_WORDS - 1), Error.NONE),
    "the deepest": (
        [Word(LOAD, Op.COUNT), *[Word(LOAD, Op.LOOP)] * 6, *[Word(LOAD, Op.NEXT)] * 6],
        Error.NONE,
    ),
    "no end": ([Word(STORE, Op.COUNT)] * PROGRAM_WORDS, Error.BAD_PROGRAM),
    "no such field": ([Word(STORE, Op.SET, 15)], Error.BAD_PROGRAM),
    "no adder": ([Word(LOAD, Op.ADD, 0)], Error.BAD_PROGRAM),
    "a load from c": ([Word(LOAD, Op.RUN, Buffer.C)], Error.BAD_PROGRAM),
    "a signal to itself": ([Word(COMPUTE, Op.SIGNAL, COMPUTE)], Error.BAD_PROGRAM),
    "no loop": ([Word(COMPUTE, Op.NEXT)], Error.BAD_PROGRAM),
    "too deep": ([Word(LOAD, Op.LOOP)] * 7, Error.BAD_PROGRAM),
    "a write past the end": (one_row(a_word=WORDS), Error.BAD_PROGRAM),
    "a read past the end": (one_tile(a=WORDS - 1), Error.BAD_PROGRAM),
    "one bank": (one_tile(b=1), Error.BAD_PROGRAM),
    "no signal": ([Word(STORE, Op.WAIT, COMPUTE, -1)], Error.DEADLOCK),
    "a cycle": ([Word(x, Op.WAIT, (x + 1) % 3, -1) for x in Unit], Error.DEADLOCK),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_small_programs(name):
    (bench, job), (words, error) = bench_and_job(), PROGRAMS[name]
    writes = []
    for unit in Unit:
        writes.append((OFFSETS["program_address"], unit * PROGRAM_WORDS))
        for word in [*(x for x in words if x.unit is unit), Word(unit, Op.END)][:PROGRAM_WORDS]:
            writes.append((OFFSETS["program_value"], word.value % 2**32))
            writes.append((OFFSETS["program_control"], word.control))
    assert_fails(bench, job, writes + start_writes(DESIGN, job.buffers), error)


def test_a_program_for_another_design_does_not_start():
    bench, job = bench_and_job()
    bench.engine.send([*job.writes[:-1], (OFFSETS["start"], design_key(SMALL["pooled-os"]))])
    assert bench.wait() is Error.WRONG_DESIGN
    assert bench.engine.read("cycles") == 0 and bench.engine.read("design") == design_key(DESIGN)
    bench.check(job)


@both
def test_a_bias_that_overflows(design):
    bench, ones = Bench(design), np.ones((5, 5), int)
    job = bench.job(5, 5, 5, a=ones, b=ones, bias=np.full(5, 2**31 - 6))
    bench.memory[job.buffers[Buffer.BIAS][-4]] += 1
    assert bench.run(job) is Error.BIAS_OVERFLOW
    bench.memory[job.buffers[Buffer.BIAS][-4]] -= 1
    bench.check(job)


@both
def test_a_stop_at_any_moment(design):
    for cycles in range(1, 600, 3):
        bench, job = bench_and_job(design, cycles)
        bench.engine.send(job.writes)
        assert not bench.ends_within(cycles)
        assert_fails(bench, job, [(OFFSETS["stop"], 1)], Error.STOPPED)


def test_a_stop_ends_a_program_that_is_merely_long():
    (bench, job), program = bench_and_job(), Program(DESIGN)
    with program.loop(2**28), program.loop(2**28):
        program.set(LOAD, stride=0)
    bench.engine.send(program_writes(program) + start_writes(DESIGN, job.buffers))
    assert not bench.ends_within(10_000)
    assert_fails(bench, job, [(OFFSETS["stop"], 1)], Error.STOPPED)


@pytest.mark.parametrize(
    "name", ["start", "c_address", "c_address_high", "a_bytes", "program_control"]
)
def test_a_write_to_a_running_job_is_refused(name):
    bench, job = bench_and_job()
    bench.engine.send([*job.writes[:-1], (OFFSETS["program_address"], 30), job.writes[-1]])
    assert bench.machine.port("s_axil_bresp") == 0
    bench.engine.write(name, design_key(DESIGN) if name == "start" else 16)
    assert bench.machine.port("s_axil_bresp") == 0b10
    assert bench.wait() is Error.BUSY
    bench.assert_memory_is_right()
    assert bench.engine.read("done") == 1


def test_a_sum_that_could_overflow_is_refused():
    with pytest.raises(InputError, match="--max-k 256"):
        plan_job(DESIGN, np.ones((1, 256), int), np.ones((256, 1), int), Finish())


def test_the_driver_runs_a_job_after_one_that_failed():
    bench, job = bench_and_job()
    with pytest.raises(RuntimeError, match="outside its buffer"):
        bench.engine.run(moved(job, Buffer.A, 0, 1), Surroundings())
    bench.engine.run(job, Surroundings())
    bench.assert_memory_is_right()
