"""What the 32×32 engine achieves, in simulated cycles and bytes."""

import numpy as np
import pytest
from support import DATAFLOWS

import systolic

pytestmark = pytest.mark.parametrize("dataflow", DATAFLOWS)


def run(dataflow, m, k, n, **options):
    rng = np.random.default_rng(0)
    a, b = rng.integers(-128, 128, (m, k)), rng.integers(-128, 128, (k, n))
    usual = {"size": 32, "scratchpad": "192KiB", "bandwidth": 64, "latency": 50, "max_k": 4095}
    return systolic.matmul(a, b, dataflow=dataflow, **usual | options)


@pytest.mark.parametrize(("n", "least"), [(256, 0.95), (512, 0.98)])
def test_utilisation(dataflow, n, least):
    result = run(dataflow, n, n, n)
    assert result.utilization >= least and result.engine.bottleneck == "compute"


@pytest.mark.parametrize("shape", [(256, 256, 256), (2048, 512, 64), (35, 1536, 384)])
def test_each_byte_crosses_the_bus_once(dataflow, shape):
    (m, k, n), result = shape, run(dataflow, *shape)
    events, counters = result.events, result.engine.counters
    assert events.dram_reads == events.sram_writes == counters["bytes_in"] == m * k + k * n
    assert events.dram_writes == counters["bytes_out"] / 4 == m * n


@pytest.mark.parametrize("shape", [(33, 2100, 33), (100, 1100, 70), (373, 321, 225)])
def test_operands_that_fit_the_scratchpad_together_are_read_once(dataflow, shape):
    m, k, n = shape
    assert run(dataflow, *shape).events.dram_reads == m * k + k * n


def test_read_bursts_are_long(dataflow):
    engine = run(dataflow, 512, 512, 512).engine
    assert engine.counters["bytes_in"] / engine.read_bursts >= 128


def test_a_few_rows_keep_only_a_weight_stationary_array_busy(dataflow):
    assert (run(dataflow, 35, 1536, 384).utilization >= 0.9) == (dataflow == "ws")


def test_a_job_that_does_not_fit(dataflow):
    assert run(dataflow, 1024, 1024, 1024).engine.counters["bytes_in"] <= 10.5 * 2**20


@pytest.mark.parametrize("bandwidth", [1, 7, 8, 9, 16])
def test_low_bandwidth(dataflow, bandwidth):
    result = run(dataflow, 512, 512, 512, bandwidth=bandwidth)
    floor = max(131_072, 1_048_576 / bandwidth)
    assert floor <= result.cycles <= 1.3 * floor
    assert result.engine.bottleneck == ("stores" if bandwidth < 8 else "compute")


def test_what_overlap_buys(dataflow):
    together, in_turn = (
        run(dataflow, 256, 256, 256, bandwidth=16, overlap=x) for x in (True, False)
    )
    loads, compute, stores = 2 * 256**2 / 16, 256**3 / 1024, 4 * 256**2 / 16
    assert together.cycles < compute + loads < loads + compute + stores < 1.1 * in_turn.cycles


def test_the_report_names_loads_as_the_bottleneck(dataflow):
    assert run(dataflow, 32, 2000, 32, bandwidth=16).engine.bottleneck == "loads"
