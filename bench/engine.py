"""The 32×32 engine's utilisation and traffic, which are simulated and so the same on any host."""

import numpy as np

import systolic

DESIGN = {"size": 32, "scratchpad": "192KiB", "latency": 50, "max_k": 4095}
SHAPES = (256,) * 3, (512,) * 3, (1024,) * 3, (2048, 512, 64), (35, 1536, 384), (500, 500, 500)
SHAPES += (33, 2100, 33), (100, 1100, 70)


def both_dataflows(m: int, k: int, n: int, **options) -> list[systolic.Result]:
    rng = np.random.default_rng(0)
    a, b = rng.integers(-128, 128, (m, k)), rng.integers(-128, 128, (k, n))
    return [systolic.matmul(a, b, dataflow=flow, **DESIGN, **options) for flow in ("os", "ws")]


if __name__ == "__main__":
    print("| M×K×N | Utilisation, os | ws | Reads of each element | KiB read | Bytes a burst |")
    print("|---|---|---|---|---|---|")
    for m, k, n in SHAPES:
        os, ws = both_dataflows(m, k, n, bandwidth=64)
        print(
            f"| {m}×{k}×{n} | {os.utilization:.1%} | {ws.utilization:.1%} "
            f"| {os.events.dram_reads / (m * k + k * n):.2f} "
            f"| {os.engine.counters['bytes_in'] / 1024:,.0f} "
            f"| {os.engine.counters['bytes_in'] / os.engine.read_bursts:.0f} |"
        )
    print("\n| Bytes a cycle | Cycles ÷ floor, os | ws | os with `--no-overlap` | Bottleneck |")
    print("|---|---|---|---|---|")
    for bandwidth in 1, 2, 4, 7, 8, 9, 16, 32, 64:
        floor = max(512**3 / 32**2, 4 * 512**2 / bandwidth)
        os, ws = both_dataflows(512, 512, 512, bandwidth=bandwidth)
        serial, _ = both_dataflows(512, 512, 512, bandwidth=bandwidth, overlap=False)
        ratios = " | ".join(f"{result.cycles / floor:.2f}" for result in (os, ws, serial))
        print(f"| {bandwidth} | {ratios} | {os.engine.bottleneck} |")
