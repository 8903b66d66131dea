"""Each board's design beside the textbook array, through the same Yosys and nextpnr."""

import json
import shutil
import subprocess
import sysconfig
import time
from pathlib import Path

from systolic.bitstream import build_bitstream

FOLDER = Path("build/bench").resolve()
SEEDS = 1, 2, 3
# The side of the largest textbook array that fits, and how to build for the board's chip.
BASELINES = {
    "icebreaker": (3, "synth_ice40", "nextpnr-ice40 --up5k --package sg48"),
    "ulx3s-25f": (5, "synth_ecp5", "nextpnr-ecp5 --25k --package CABGA381 --speed 6"),
}


def tool(folder: Path, name: str, *arguments: str) -> None:
    program = Path(sysconfig.get_path("scripts"), f"yowasp-{name}")
    subprocess.run([program, *arguments], cwd=folder, check=True, capture_output=True)


def textbook_mhz(board: str) -> float:
    """The best Fmax of several seeds."""
    side, synthesis, placement = BASELINES[board]
    folder = FOLDER / f"textbook-{board}"
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copy(Path(__file__).with_name("textbook_array.v"), folder)
    script = f"chparam -set N {side} textbook_top; {synthesis} -top textbook_top -json top.json"
    tool(folder, "yosys", "-p", script, "textbook_array.v")
    achieved = []
    for seed in SEEDS:
        options = f"--json top.json --freq 100 --timing-allow-fail --seed {seed} --report report"
        tool(folder, *placement.split(), *options.split())
        (clock,) = json.loads((folder / "report").read_text())["fmax"].values()
        achieved.append(clock["achieved"])
    return max(achieved)


if __name__ == "__main__":
    print("| Board | Design | MACs | Fmax, MHz | Clock, MHz | GMAC/s | Build, s |")
    print("|---|---|---|---|---|---|---|")
    for board, (side, *_) in BASELINES.items():
        started = time.perf_counter()
        ours = build_bitstream(FOLDER / board, board=board)
        print(
            f"| {board} | ours | {ours['macs_per_cycle']} | {ours['fmax_mhz']:.1f} "
            f"| {ours['clock_mhz']:.2f} | {ours['peak_gmacs']:.2f} "
            f"| {time.perf_counter() - started:.0f} |",
            flush=True,
        )
        mhz = textbook_mhz(board)
        print(f"| {board} | textbook | {side**2} | {mhz:.1f} | | {side**2 * mhz / 1000:.2f} | |")
