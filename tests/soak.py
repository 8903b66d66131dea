"""Seeded jobs on seeded designs, with stalls and resets, against numpy.

python tests/soak.py [FIRST [COUNT]]
"""

import sys
import traceback
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import replace

import numpy as np
from support import exact, finishing, operands

from systolic.backends.dispatch import drive, plan_for
from systolic.backends.simulation import Simulation
from systolic.backends.surroundings import Surroundings
from systolic.hdl.shells import row_bytes
from systolic.options import configure
from systolic.problem.request import Request
from systolic.sim.compiled import compiled
from systolic.sim.golden import Finish, finished_product
from systolic.sim.machine import Machine

JOBS_PER_DESIGN = 100


class Reset(Exception):
    pass


def options_of(number: int) -> dict:
    rng = np.random.default_rng([0, number])

    def any_of(*choices):
        return choices[rng.integers(len(choices))]

    kind = any_of("core", "core", "core", "engine", "engine", "board", "cannon", "cores", "tiled")
    widths = (2, 3, 4, 8, 8, 8, 12, 16, 32)[: 8 if kind == "board" else 9]
    options = {
        "size": (any_of(1, 2, 3, 4, 5, 8), any_of(1, 2, 3, 4, 7, 9)),
        "dtype": ",".join(f"{any_of('int', 'uint')}{any_of(*widths)}" for _ in "ab"),
        "dataflow": any_of("os", "ws") if kind in ("core", "engine", "board") else kind,
        "multiplier": any_of("plain", "plain", "lut", "dsp", "low-power"),
        "max_k": any_of(1, 7, 64, 300),
    }
    if kind == "board":
        return options | {"board": "ulx3s-85f", "multiplier": any_of("plain", "lut", "dsp")}
    if kind == "engine":
        (rows, cols), array = options["size"], configure(**options, scratchpad=0).design
        least_bytes = 2 * rows * (2 * row_bytes(array, "a") + row_bytes(array, "b"))
        return options | {
            "scratchpad": any_of(least_bytes, 3 * least_bytes, 2000, 8000),
            "bandwidth": any_of(1, 3, 8, 16, 50),
            "output_lanes": any_of(*(x for x in range(1, cols + 1) if cols % x == 0)),
            "address_bits": any_of(32, 64),
        }
    return options | {
        "scratchpad": any_of(0, 20_000) * (kind == "cannon"),
        "bandwidth": any_of(None, None, 2),
    }


def run_job(number: int) -> None:
    options = options_of(number // JOBS_PER_DESIGN)
    design, _, bandwidth = configure(**options)
    is_board = design.is_engine and "board" in options
    has_main_memory = design.is_engine and not is_board
    rng, machine = np.random.default_rng([1, number]), Machine(compiled(design))

    def job():
        m, k, n = np.exp(rng.uniform(0, np.log([40, design.max_k + 1, 30]))).astype(int).tolist()
        a, b = operands(design, m, k, n, seed=rng)
        if rng.random() < 0.2:
            a[:], b[:] = (rng.choice([kind.min, kind.max]) for kind in (design.a, design.b))
        gaps, stalls = rng.choice([0, 0, 0.3, 0.8], 2) * (not is_board)
        latency = int(rng.choice([0, 5, 150])) * has_main_memory
        surroundings = Surroundings(
            bandwidth=bandwidth,
            latency_cycles=latency,
            overlap=not has_main_memory or rng.random() < 0.8,
            input_gaps=gaps,
            output_stalls=stalls,
            seed=number,
        )
        problem, expected = Request.of(a, b, (0, 0)).on(design), exact(a, b)
        if design.is_engine and k <= design.max_k_with_zero_points and rng.random() < 0.6:
            problem = replace(problem, finish=Finish(**finishing(design, n, rng)))
            expected = finished_product(a, b, problem.finish)
        return expected, (plan_for(design, problem, surroundings), surroundings)

    # Another job comes first, and is cut short by a reset, or else ends.
    if rng.random() < 0.4:
        end = int(np.exp(rng.uniform(0, 7)))

        def until_reset() -> int:
            if machine.cycle >= end:
                raise Reset
            return end - machine.cycle

        with suppress(Reset):
            drive(Simulation(machine, design, tracer=until_reset), *job()[1])
        machine.reset()
    expected, second = job()
    assert np.array_equal(drive(Simulation(machine, design), *second)["product"], expected)


def failures(numbers: range) -> list[str]:
    found = []
    for number in numbers:
        try:
            run_job(number)
        except Exception:
            options = options_of(number // JOBS_PER_DESIGN)
            found.append(
                f"{traceback.format_exc()}{options}\n"
                f"To repeat it: .venv/bin/python tests/soak.py {number} 1"
            )
            break
    return found


if __name__ == "__main__":
    first, count = [*map(int, sys.argv[1:]), *[0, 10_000][len(sys.argv) - 1 :]]
    numbers = range(first, first + count)
    batches = [
        numbers[start : start + JOBS_PER_DESIGN] for start in range(0, count, JOBS_PER_DESIGN)
    ]
    with ProcessPoolExecutor() as pool:
        failed = [
            print(text, flush=True) for texts in pool.map(failures, batches) for text in texts
        ]
    print(f"{len(failed)} of {len(batches)} designs failed, in {count:,} jobs")
    sys.exit(bool(failed))
