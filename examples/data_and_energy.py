"""The same product costs more or less logic energy, depending on the data and the dataflow."""

import numpy as np

import systolic

rng = np.random.default_rng(0)
weights = rng.integers(-128, 128, (256, 256))
noise = rng.integers(-128, 128, (256, 256))
activations = {"random": noise, "after ReLU": noise.clip(0), "small, positive": noise % 8}

for name, a in activations.items():
    for dataflow in "os", "ws":
        result = systolic.matmul(a, weights, size=16, dataflow=dataflow, dtype="int8")
        pj = result.energy.cells / result.macs
        print(f"{name:16} {dataflow}  {result.cycles:,} cycles  {pj:.3f} pJ of logic per MAC")
