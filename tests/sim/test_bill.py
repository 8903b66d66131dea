import numpy as np
import pytest
from support import bare_matmul

import systolic
from systolic import InputError
from systolic.sim.technology import load_technology

PRICES = """
dram_pj_per_bit = 1
sram_pj_per_bit = { 1 = 0.25, 16 = 1 }
hop_pj_per_bit = 0.5
mac_pj = { int8 = 3, int32 = 40 }
"""


def cell_pj_per_mac(bits, **options):
    """The array alone, on uniformly random operands, by its registers and by its gates."""
    a, b = np.random.default_rng(1).integers(-(2 ** (bits - 1)), 2 ** (bits - 1), (2, 32, 4096))
    result = bare_matmul(a[:8], b[:8].T, size=8, **options)
    by_registers = result.register_toggles["array"] * result.technology.toggle_pj(result.design)
    return np.array([by_registers, result.logic.by_cell.sum()]) / result.macs


@pytest.mark.parametrize(
    ("tech", "bits", "published_pj"),
    [("45nm", 8, 0.3), ("7nm", 8, 0.1), ("7nm", 32, 1.51), ("ladder", 32, 4)],
)
def test_the_plain_cell_costs_the_published_figure(tech, bits, published_pj):
    assert cell_pj_per_mac(bits, tech=tech) == pytest.approx(published_pj, rel=0.03)


def test_other_cells_reuse_the_prices():
    assert (cell_pj_per_mac(8, multiplier="lut") > 1.03 * cell_pj_per_mac(8)).all()


def test_the_data_decides_the_energy():
    noisy = np.random.default_rng(0).integers(-128, 128, (64, 64))
    loud, quiet = (bare_matmul(a, a, dtype="int8").energy for a in (noisy, 0 * noisy))
    assert quiet.cells < loud.cells / 2
    assert quiet.dram == loud.dram


@pytest.mark.parametrize(
    ("dataflow", "a_reads", "b_reads", "b_hops"),
    [("os", 5 * 7 * 2, 7 * 6 * 2, 7 * 6 * 2 * 2), ("ws", 5 * 7 * 2, 7 * 6, 6 * (0 + 1 + 2) * 2)],
)
def test_a_ragged_job_priced_by_a_users_file(tmp_path, dataflow, a_reads, b_reads, b_hops):
    (tech := tmp_path / "mine.toml").write_text("\ufeff" + PRICES)
    a, b = np.ones((5, 7), int), np.ones((7, 6), int)
    result = bare_matmul(
        a, b, size="3x4", dtype="int4,int8", dataflow=dataflow, tech=tech, activity="registers"
    )
    events, energy = result.events, result.energy
    assert (events.a_reads, events.b_reads, events.dram_writes) == (a_reads, b_reads, 30)
    assert (events.a_hops, events.b_hops) == (3 * a_reads, b_hops)
    read_bits = 4 * a_reads + 8 * b_reads
    assert energy.dram == read_bits + 30 * 14
    assert energy.operand_movement == read_bits + (4 * 3 * a_reads + 8 * b_hops) / 2
    assert energy.total == energy.dram + energy.cells


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PRICES.replace("dram", "dramm"), "unknown key 'dramm_pj_per_bit'"),
        (PRICES.replace(", int32 = 40", ""), "mac_pj.int32 is missing"),
        (PRICES.replace("0.5", "-1"), "hop_pj_per_bit must be a positive number"),
        (PRICES.replace("0.5", "nan"), "hop_pj_per_bit must be a positive number"),
        (PRICES.replace("0.5", '"2 pJ"'), "hop_pj_per_bit must be a positive number"),
        (PRICES.replace("16 =", "big ="), "sram_pj_per_bit must give prices by KiB"),
        (PRICES + "assumptions = 3", "list of strings"),
        (PRICES + "oops", "end of document"),
    ],
)
def test_bad_technology_files(tmp_path, text, message):
    (path := tmp_path / "mine.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        load_technology(path)


@pytest.mark.parametrize("dataflow", ["os", "ws"])
def test_an_engine_pays_for_its_scratchpad_once(tmp_path, dataflow):
    (tech := tmp_path / "mine.toml").write_text(PRICES)
    a, b = np.ones((12, 8), int), np.ones((8, 8), int)
    result = systolic.matmul(
        a, b, size=4, scratchpad="4KiB", dataflow=dataflow, tech=tech, activity="registers"
    )
    events, energy = result.events, result.energy
    # Stationary weights serve all twelve rows. Otherwise each four rows read them again.
    b_reads = 64 if dataflow == "ws" else 3 * 64
    assert (events.a_sram_reads, events.b_sram_reads, events.sram_writes) == (2 * 96, b_reads, 160)
    assert events.a_hops == 3 * events.a_sram_reads
    # 4 KiB is half way from 1 to 16, in octaves.
    assert energy.sram == pytest.approx(8 * (events.sram_reads + events.sram_writes) * 0.5)
    assert energy.dram == 8 * 160 + 32 * 96
    assert not any("banks" in block for block in result.toggles)
