"""The LiteX example, run as its README says: a CPU, an SDRAM and the engine, in Verilator."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

SOC = Path(__file__).parents[2] / "examples/litex/soc.py"


@pytest.mark.tools
def test_a_cpu_multiplies_matrices_in_sdram_through_the_engine(tmp_path):
    run = subprocess.run(
        [sys.executable, SOC, "simulate", "-o", tmp_path],
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert run.returncode == 0, run.stdout[-2000:] + run.stderr[-2000:]
    assert run.stdout.splitlines()[-1] == "PASS: both products are right"
    rates = re.findall(r"([\d.]+) GMAC/s", run.stdout.partition("256x256 times")[2])
    assert len(rates) == 2 and min(map(float, rates)) >= 4
