import numpy as np
import pytest
from support import design_of

from systolic.boards.board import BOARDS
from systolic.boards.self_test import SelfTest
from systolic.sim.compiler.generate import compile_component
from systolic.sim.machine import Machine

DESIGNS = [
    *(board.design for board in BOARDS.values()),
    design_of(size=1, dtype="uint2", dataflow="ws"),
    design_of(size="3x2", dtype="int12,uint5", multiplier="lut"),
    design_of(size="2x3", dataflow="ws", max_k=2),
]


def lights_after(machine, cycles):
    for _ in range(cycles):
        machine.step()
    return machine["passed"].item(), machine["failed"].item()


@pytest.mark.parametrize("design", DESIGNS, ids=str)
def test_it_passes_with_every_cell_busy(design):
    machine = Machine(compile_component(SelfTest(design)))
    assert lights_after(machine, 10) == (0, 0)
    assert lights_after(machine, 500) == (1, 0)
    before = machine.event("macs").count
    assert lights_after(machine, 1000) == (1, 0)
    assert machine.event("macs").count - before == 1000 * design.cells


def test_one_flipped_bit_in_any_cell_fails_it_for_good():
    design = BOARDS["icebreaker"].design
    program = compile_component(SelfTest(design))
    for row, col in np.ndindex(design.rows, design.cols):
        machine = Machine(program)
        assert lights_after(machine, 200 + row + col) == (1, 0)
        slot = machine.slots["array.partial_value"]
        machine.state[slot.offset + slot.cells.place(row, col) * slot.word_bits // 8] ^= 1 << col
        assert lights_after(machine, 500) == (0, 1)
