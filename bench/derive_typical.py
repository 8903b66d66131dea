"""Fits systolic/analysis/typical.toml: the prices of the logic's energy in `estimate`."""

import itertools
from pathlib import Path

import numpy as np

import systolic
from systolic.analysis.estimator import logic_work, typical_operands
from systolic.options import configure

TARGET = Path(__file__).parents[1] / "systolic/analysis/typical.toml"
DESIGNS = {"size": 8}, {"size": 32}, {"size": 16, "scratchpad": 0}
SHAPES = (128, 256, 128), (35, 384, 96), (1, 256, 256), (200, 27, 64), (96, 200, 5)
HEADER = """# Written by bench/derive_typical.py, from simulations on typical int8 data.
# The price of each term of `logic_work`, as a share of the technology's MAC.
"""


def prices(**kind: str) -> list[float]:
    """By least squares of the relative error, dropping any term whose price would be negative."""
    shares = []
    for options, shape, gaps in itertools.product(DESIGNS, SHAPES, (0, 0.8)):
        a, b = typical_operands(configure().design, *shape)
        run = systolic.matmul(a, b, dtype="int8", max_k=1024, input_gaps=gaps, **kind, **options)
        work = logic_work(run.design, run.macs, run.cycles, run.events)
        shares.append(np.array(work) * run.technology.mac_pj(run.design) / run.energy.cells)
    shares, kept = np.array(shares), np.ones(len(work), bool)
    while (found := np.linalg.lstsq(shares * kept, np.ones(len(shares)))[0] * kept).min() < 0:
        kept[found.argmin()] = False
    print(kind, f"is off by at most {abs(shares @ found - 1).max():.0%}", flush=True)
    return [abs(float(f"{price:.3g}")) for price in found]


if __name__ == "__main__":
    lines = []
    for dataflow in "os", "ws":
        lines += [f"\n[{dataflow}]"] + [
            f"{name} = {prices(dataflow=dataflow, multiplier=name)}"
            for name in ("plain", "lut", "dsp", "low-power")
        ]
    TARGET.write_text(HEADER + "\n".join(lines) + "\n")
