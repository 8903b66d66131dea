"""Biases, ReLU and requantisation."""

import itertools

import numpy as np
import pytest
from engine_bench import Bench, engine_with
from support import DATAFLOWS, engine_of, operands

import systolic
from systolic import InputError

OPTIONS = {"size": "4x3", "dtype": "int8", "max_k": 255, "scratchpad": 264, "bandwidth": 8}


@pytest.mark.parametrize("dataflow", DATAFLOWS)
@pytest.mark.parametrize("overlap", [True, False])
def test_the_output_stage(dataflow, overlap):
    rng = np.random.default_rng(0)
    a, b = operands(engine_of(), 21, 10, 19)
    bias = rng.integers(-30_000, 30_000, 19)
    # Small multiples of powers of two: exact in float64, and often a tie.
    scale = rng.choice([-1, 1, 3], 19) / 2.0 ** rng.integers(6, 12, 19)
    for zeros, biased, scaled, relu in itertools.product(
        [(0, 0), (-128, 0), (5, 127)], *[(0, 1)] * 3
    ):
        expected = (a - zeros[0]) @ (b - zeros[1]) + biased * bias
        expected = np.rint(expected * scale) if scaled else expected
        expected = expected.clip(0) if relu else expected
        expected = (expected - 9).clip(-128, 127) if scaled else expected
        result = systolic.matmul(
            *(a, b),
            **OPTIONS,
            dataflow=dataflow,
            overlap=overlap,
            zero_points=(*zeros, -9 * scaled),
            bias=bias if biased else None,
            scale=scale if scaled else None,
            relu=bool(relu),
        )
        assert np.array_equal(result.product, expected)


def test_requantising_rounds_ties_to_even_and_saturates():
    sums = np.array([[-5], [-3], [-1], [0], [1], [3], [5], [127]])
    scales = [0.5, 100, 1e30, 1e-30, 0, 1e-42]
    result = systolic.matmul(sums, np.ones((1, 6), int), scale=scales, **OPTIONS).product.T.tolist()
    assert result[0] == [-2, -2, 0, 0, 0, 2, 2, 64]
    assert result[1] == [-128, -128, -100, 0, 100, 127, 127, 127]
    assert result[2] == [-128, -128, -128, 0, 127, 127, 127, 127]
    assert result[3:] == [[0] * 8] * 3


def test_requantising_is_exact_for_the_largest_sums():
    # 2³⁰ + 2²³ + 1 is just past a tie, which float32 arithmetic would miss.
    result = systolic.matmul([[0], [1]], [[1]], bias=2**30 + 2**23, scale=2**-24, **OPTIONS)
    assert result.product.tolist() == [[64], [65]]


def test_results_past_64_bits_take_a_bias_as_wide():
    assert (
        systolic.matmul([[3]], [[5]], size=2, dtype="uint32", bias=-(2**100)).product == 15 - 2**100
    )
    assert systolic.matmul([[3]], [[5]], size=2, dtype="uint32", bias=2**126, scale=0).product == 0


def test_the_default_type_holds_the_zero_point():
    assert systolic.matmul([[3]], [[5]], size=2, zero_points=np.array([128, 0])).product == -625


def test_a_bias_that_overflows_is_an_error():
    assert systolic.matmul([[1]], [[1]], bias=2**31 - 2, **OPTIONS).product == 2**31 - 1
    with pytest.raises(InputError, match="bias"):
        systolic.matmul([[1]], [[1]], bias=2**31 - 1, **OPTIONS)


@pytest.mark.parametrize("dtype", ["int8", "int16", "uint32"])
def test_extreme_sums_and_scales_against_the_golden_model(dtype):
    design, n = engine_with(size=2, dtype=dtype), 600
    a, b, kind = np.array([[0], [1], [2]]), np.ones((1, n), int), design.result
    for seed in range(20):
        bench = Bench(design, seed)
        rng = bench.rng
        # Few set bits make ties, and the rows then give a tie and its two neighbours.
        shifts = rng.integers(0, kind.bits - 1, n)
        bias = rng.integers(-300, 300, n).astype(object) * 2 ** shifts.astype(object) // 256 - 1
        bias[:4] = kind.min, kind.max, kind.min, kind.max
        significands = np.where(rng.random(n) < 0.5, rng.integers(-4, 5, n), rng.normal(0, 2, n))
        near = (significands * 2.0 ** (rng.integers(-2, 9, n) - shifts).clip(None, 100)).astype(
            "f4"
        )
        anything = rng.integers(0, 2**32, n, np.uint32).view(np.float32)
        scale = np.where((rng.random(n) < 0.3) & np.isfinite(anything), anything, near)
        scale[:2], scale[4:8] = 2.0 ** (6 - kind.bits), [1e-45, -1e-39, 3.4e38, -0.0]
        finishing = {"bias": bias.clip(kind.min, kind.max), "scale": scale, "relu": seed % 3 == 0}
        c_zero = int(rng.choice([-128, 0, 127, rng.integers(-128, 128)]))
        bench.check(bench.job(3, 1, n, a=a, b=b, c_zero=c_zero, **finishing))


def test_a_zero_point_that_no_bias_can_hold_is_multiplied_out():
    a, b = np.array([[5, -7]]), np.array([[100], [90]])
    result = systolic.matmul(a, b, zero_points=(-7, 0), bias=2**31 - 1201, **OPTIONS)
    assert result.product == 2**31 - 1
