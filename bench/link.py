"""What a board sustains on the chip, and what its cable leaves of that, through `systolic serve`.

The cycles and the bytes are counted. A real cable's time is taken to be ten bits for each byte
sent, at the board's baud, which leaves out the latency of USB.
"""

import subprocess
import sys

import numpy as np

import systolic
from systolic.boards.catalog import BOARDS


def rows(name: str, port: str) -> None:
    board, rng = BOARDS[name], np.random.default_rng(0)
    fitting = 128, 8 * board.design.rows, 2 * board.design.cols
    jobs = {
        "One job": (fitting, {}),
        "New weights": ((256, 128, 96), {}),
        "Weights on the chip, int8 out": ((256, 128, 96), {"scale": 1e-3}),
        "Larger than the chip": ((35, 384, 384), {}),
    }
    weights = {(k, n): rng.integers(-128, 128, (k, n)) for (_, k, n), _ in jobs.values()}
    for job, ((m, k, n), options) in jobs.items():
        a = rng.integers(-128, 128, (m, k))
        result = systolic.matmul(a, weights[k, n], port=port, **options)
        sent = result.link["bytes_sent"]
        seconds = 10 * sent / board.baud + result.cycles / board.clock_hz
        print(
            f"| `{name}` | {job} | {m}×{k}×{n} | {result.utilization:.1%} | {result.gmacs:.3g} "
            f"| {sent / 1000:.0f} | {result.macs / seconds / 1e9:.2g} | {result.seconds:.1f} |",
            flush=True,
        )


if __name__ == "__main__":
    print("| Board | Job | M×K×N | Of the peak | On the chip | kB sent | End to end | `serve`, s |")
    print("|---|---|---|---|---|---|---|---|")
    for name in "icebreaker", "ulx3s-25f":
        command = [sys.executable, "-m", "systolic", "serve", "--board", name]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                rows(name, server.stdout.readline().strip())
            finally:
                server.kill()
