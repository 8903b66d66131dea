"""`estimate` against the RTL, on random designs and shapes. The argument is a seed."""

import sys
from collections import defaultdict

import numpy as np

import systolic
from systolic.options import configure

DESIGNS, SHAPES = 64, 40


def random_design(rng: np.random.Generator) -> dict:
    options = {
        "size": tuple(rng.choice([1, 2, 3, 4, 5, 8, 12, 16, 24, 32], 2).tolist()),
        "dataflow": str(rng.choice(["os", "ws"])),
        "dtype": str(rng.choice(["int8", "int8", "int16", "uint8,int16"])),
        "multiplier": str(rng.choice(["plain", "plain", "lut"])),
        "max_k": 512,
    }
    usual = configure(**options).design.on_chip_bytes
    return options | {"scratchpad": usual // int(rng.choice([1, 2, 8]))}


if __name__ == "__main__":
    rng, errors = np.random.default_rng(int("".join(sys.argv[1:]) or 9471)), defaultdict(list)
    for index in range(DESIGNS):
        options, bus = random_design(rng), 2 ** int(rng.integers(8))
        for _ in range(SHAPES):
            m, k, n = np.exp(rng.uniform(0, np.log(500), 3)).astype(int).tolist()
            options["latency"] = int(rng.choice([0, 0, 0, 10, 50, 200]))
            # Bandwidths that share a bus share a netlist too.
            if index % 2:
                options["bandwidth"] = int(rng.integers(bus // 2, bus)) + 1
            ones = np.ones((m, k), int), np.ones((k, n), int)
            run = systolic.matmul(*ones, activity="registers", **options)
            found = systolic.estimate((m, k, n), **options)["total"]
            assert found["events"] == run.events.to_dict(), (m, k, n, options)
            error = abs(found["cycles"] / run.cycles - 1)
            errors["Any other" if index % 2 else "Default"].append(error)
            if error > 0.01:
                print(
                    f"{found['cycles']} for {run.cycles}: {m}x{k}x{n}, {options}", file=sys.stderr
                )
    print("| Bandwidth | Jobs | Exact | Within 1% | Worst |\n|---|---|---|---|---|")
    for name, shares in errors.items():
        within = " | ".join(str(sum(x <= most for x in shares)) for most in (0, 0.01))
        print(f"| {name} | {len(shares)} | {within} | {max(shares):.2%} |")
