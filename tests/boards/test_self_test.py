from functools import partial

import numpy as np
import pytest
from support import compile_component, linked_design

from systolic.boards.catalog import BOARDS
from systolic.boards.self_test import SelfTest
from systolic.compiler.linked_job import self_test_program
from systolic.hdl.integers import IntType
from systolic.sim.machine import Machine

DESIGNS = [
    BOARDS["icebreaker"].design,
    linked_design(1, 1, a=IntType(3), b=IntType(13, False), max_k=1),
    linked_design(3, 5, dataflow="os", read_cycles=3),
    linked_design(2, 1, dataflow="os", multiplier="plain", a=IntType(20), b=IntType(8)),
]


def step_until(machine, is_done):
    for _ in range(500_000):
        machine.step()
        if is_done():
            return
    raise TimeoutError


def lights(machine):
    return machine.port("passed"), machine.port("failed")


@pytest.mark.parametrize("design", DESIGNS, ids=str)
def test_it_passes_round_after_round_with_every_cell_busy(design):
    machine = Machine(compile_component(SelfTest(design, self_test_program(design))))
    step_until(machine, lambda: any(lights(machine)))
    cycles, macs = machine.cycle, machine.event("macs").count
    assert lights(machine) == (1, 0) and macs % design.cells == 0 < macs
    step_until(machine, lambda: machine.cycle > 3.5 * cycles)
    assert lights(machine) == (1, 0) and machine.event("macs").count >= 3 * macs


def test_one_wrong_bit_in_any_cell_fails_it_for_good():
    design = linked_design(4, 3, cell_rows=2)
    program = compile_component(SelfTest(design, self_test_program(design)))
    for row, col in np.ndindex(design.grid_rows, design.cols):
        machine = Machine(program)
        step_until(machine, partial(machine.port, "passed"))
        cycles, macs = machine.cycle, machine.event("macs").count
        while machine.event("macs").count < 1.5 * macs:
            machine.step()
        slot = machine.slots["array.partial_value"]
        machine.state[slot.offset + slot.cells.place(row, col) * slot.word_bits // 8] ^= 1 << col
        for _ in range(3 * cycles):
            machine.step()
        assert lights(machine) == (0, 1)
