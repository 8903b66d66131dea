"""The engine's products, through its registers and main memory, on the compiled simulator."""

from dataclasses import replace

import numpy as np
import pytest
from axi_memory import AxiMemory
from engine_bench import SMALL, Bench, engine_with
from support import DATAFLOWS

from systolic.compiler.job import start_writes
from systolic.hdl.engine.instructions import Buffer
from systolic.hdl.engine.registers import COUNTERS, STALLS, Error

small = pytest.mark.parametrize("design", SMALL.values(), ids=SMALL)
both = pytest.mark.parametrize("design", [SMALL["split-os"], SMALL["pooled-ws"]], ids=DATAFLOWS)
# Each is a design's options, the fields of its shell, and those of its array.
OTHERS = {
    "1x1": ({"size": 1, "dtype": "int2", "bandwidth": 1, "scratchpad": 6}, {"sum_rows": 1}, {}),
    "5x1": ({"size": "5x1", "dtype": "uint8", "multiplier": "dsp", "scratchpad": 110}, {}, {}),
    "3x10": (
        {"size": "3x10", "dtype": "int13,uint7", "bandwidth": 2, "output_lanes": 10},
        {"read_cycles": 3, "rows_in_flight": 16},
        {"multiplier": "lut"},
    ),
    "9x2": (
        {"size": "9x2", "dtype": "uint32,int32", "bandwidth": 1024, "output_lanes": 1},
        {"read_cycles": 2, "address_bits": 64},
        {},
    ),
    "low-power": ({"size": "5x6", "multiplier": "low-power", "output_lanes": 3}, {}, {}),
    "least-pooled": ({"size": 3, "bandwidth": 32, "scratchpad": 54}, {"sum_rows": 4}, {}),
}


def check_random_jobs(design, count, largest):
    """Returns the jobs, which have every option, and meet pauses and latency."""
    jobs = []
    for seed in range(count):
        bench = Bench(design, seed, latency=seed % 3 * 40, pauses=seed % 4 / 4)
        m, k, n = np.exp(bench.rng.uniform(0, np.log(largest))).astype(int).tolist()
        jobs.append(bench.job(m, k, n, serial=seed % 5 == 0, **bench.finishing(n)))
        bench.check(jobs[-1])
        assert bench.machine.event("macs").count == jobs[-1].passes * m * k * n
    return jobs


@small
def test_every_blocking_at_odd_addresses_and_strides_with_pauses(design):
    jobs = check_random_jobs(design, 300, [80, 200, 60])
    kinds = {(x.keeps_b, x.holds, x.group > 1) for x in (job.blocking for job in jobs)}
    assert kinds >= {(keeps_b, True, many) for keeps_b in (True, False) for many in (True, False)}
    assert not all(job.blocking.holds for job in jobs)
    assert {job.passes for job in jobs} == {1, 2, 4}


@small
@pytest.mark.parametrize("k", [1, 9])
def test_slow_writes_hold_back_the_sums_and_the_biases(design, k):
    bench = Bench(design)
    bench.machine.pause("w", 0.97, seed=0)
    bench.check(bench.job(9, k, 200, bias=np.arange(200)))


@pytest.mark.parametrize("dataflow", DATAFLOWS)
@pytest.mark.parametrize("name", OTHERS)
def test_other_sizes_types_multipliers_and_buses(name, dataflow):
    options, shell, array = OTHERS[name]
    check_random_jobs(engine_with(array, shell, dataflow=dataflow, **options), 30, [30, 50, 40])


def test_rows_that_share_a_cell_with_dsps():
    array = {"cell_rows": 3, "cell_dsps": 1, "dsp_cycles": 2}
    design = engine_with(array, size="6x2", dataflow="ws", multiplier="lut", scratchpad=900)
    check_random_jobs(design, 30, [30, 50, 40])


def test_the_longest_output_stage():
    options = {"size": "1x8", "dtype": "uint32", "output_lanes": 1, "bandwidth": 16}
    check_random_jobs(engine_with((), {"read_cycles": 8}, **options), 20, [60, 4, 60])


@small
def test_the_largest_sums_with_zero_points(design):
    for a, b in (-128, -128), (-128, 127), (127, 127):
        bench, zeros = Bench(design), {"a_zero": ~a, "b_zero": ~b}
        bench.check(bench.job(5, 255, 5, a=np.full((5, 255), a), b=np.full((255, 5), b), **zeros))


@pytest.mark.parametrize(("name", "base"), [("3x10", 2**32 - 2**19), ("9x2", 2**47 - 4096)])
def test_an_awkward_bus_at_high_addresses(name, base):
    options, shell, array = OTHERS[name]
    for seed, slow in enumerate(["ar", "aw", "r", "w", "b"]):
        bench = Bench(engine_with(array, shell, dataflow="ws", **options), seed)
        job, memory = (
            bench.job(17, 21, 13, **bench.finishing(13)),
            AxiMemory(bench, base, **{slow: 0.2}),
        )
        moved = {x: range(base + area.start, base + area.stop) for x, area in job.buffers.items()}
        bench.engine.send(replace(job, buffers=moved).writes)
        memory.serve()
        assert bench.wait() is Error.NONE
        bench.assert_memory_is_right()


@both
def test_jobs_follow_one_another_and_read_the_last_result(design):
    bench = Bench(design, latency=60, pauses=0.3)
    first = bench.job(9, 10, 11, scale=np.full(11, 2**-8, np.float32), gaps=0)
    for _ in range(4):
        bench.check(first)
        a = first.result()
        second = bench.job(9, 11, 11, a=a, scale=np.full(11, 2**-8, np.float32), gaps=0)
        first = replace(second, buffers=second.buffers | {Buffer.A: first.buffers[Buffer.C]})


@both
def test_a_program_runs_again_on_other_buffers(design):
    bench = Bench(design)
    bench.check(bench.job(19, 30, 11, gaps=0))
    bench.engine.send(start_writes(design, bench.job(19, 30, 11, gaps=0).buffers))
    assert bench.wait() is Error.NONE
    bench.assert_memory_is_right()


@both
def test_a_reset_at_any_moment(design):
    for cycles in range(1, 500):
        bench = Bench(design, cycles, latency=5)
        job = bench.job(9, 10, 7, **bench.finishing(7))
        bench.engine.send(job.writes)
        bench.machine.run(cycles)
        bench.machine.reset()
        # The program outlasts a reset, so the next job starts soon after it.
        bench.engine.send(start_writes(design, job.buffers))
        assert bench.wait() is Error.NONE
        bench.assert_memory_is_right()


@both
def test_software_reads_the_counters(design):
    bench = Bench(design, latency=30)
    bench.check(bench.job(16, 12, 12))
    counters = {name: bench.engine.read(name) for name in COUNTERS}
    assert counters == {name: bench.machine.event(name).count for name in COUNTERS}
    assert counters["busy_cycles"] == 16 * 12 * 12 // design.cells
    assert counters["load_stalls"] > 30 < counters["store_stalls"] and counters["array_stalls"]
    assert counters["cycles"] == counters["busy_cycles"] + sum(counters[name] for name in STALLS)
    assert counters["bytes_in"] >= 28 * 12 and counters["bytes_out"] >= 16 * 12 * 4
    assert bench.engine.read("done") == 1
    bench.engine.write("cycles", 0)
    assert bench.engine.read("cycles") == 0
