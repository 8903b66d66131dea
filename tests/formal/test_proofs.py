"""Proofs about the array and the cores. docs/verification.md says what each covers."""

import pytest
from amaranth import Mux, Signal
from amaranth.hdl import Fragment
from amaranth.lib import wiring
from prover import Harness
from support import design_of, engine_of

from systolic.hdl.cell import OutputStationaryCell
from systolic.hdl.core import Core
from systolic.hdl.feeder import Feeder
from systolic.hdl.gateware import gateware_of
from systolic.hdl.grid import Grid
from systolic.hdl.pipeline import register

pytestmark = pytest.mark.formal
TINY = {"size": 2, "dtype": "int2", "max_k": 4}


@pytest.fixture
def h():
    return Harness()


@pytest.mark.parametrize("dataflow", ["os", "ws", "cores", "tiled", "cannon"])
def test_results_stay_until_they_are_taken(h, tmp_path, dataflow):
    memories = {"scratchpad": 32} if dataflow == "cannon" else {"scratchpad": 0}
    c = h.add(gateware_of(engine_of(dataflow=dataflow, **TINY, **memories))).c
    h.cover(h.stream(c.valid, c.ready, c.payload) & h.past(c.valid & ~c.ready))
    # The cores rely on what they remember, which induction cannot know.
    is_inductive = dataflow not in ("cores", "tiled")
    h.prove(tmp_path, 3 if is_inductive else 18, unbounded=is_inductive, cover_depth=24)


def in_order(h, core, moves):
    """Checks the core's handshakes. Returns which result is leaving, and whether one is."""
    for port in core.a, core.b:
        h.stream(port.valid, port.ready, port.payload, assumed=True)
        h.assume(port.payload.keep.all())
    leaves, c = core.c.valid & core.c.ready, core.c
    left = h.count(leaves)
    h.check(left < moves, when=c.valid)
    # None is lost: while one is owed, the next comes soon.
    is_late = ~c.valid & (left < moves)
    h.check(h.count(1, wrap=~is_late) < 10)
    h.cover(leaves & (left == 3) & (h.count(c.valid & ~c.ready) > 2))
    return left, c.valid


def test_the_output_stationary_core_loses_repeats_and_reorders_nothing(h, tmp_path):
    core, tile = h.add(Core(design_of(**TINY))), h.constant(2)
    a, b, sends = core.a.payload, core.b.payload, core.a.valid & core.a.ready
    h.check(sends == core.b.valid & core.b.ready)
    tiles = h.count(sends & a.last)
    left, is_shown = in_order(h, core, 2 * tiles)
    for row in range(2):
        expected = Signal(core.c.payload["values"][1].shape())
        with h.m.If(sends & (tiles == tile)):
            h.m.d.sync += expected.eq(expected + a["values"][row] * b["values"][1])
        h.check(core.c.payload["values"][1] == expected, when=is_shown & (left == 2 * tile + row))
    h.check(core.c.payload.last == left[0], when=is_shown)
    h.assume(h.count(sends, wrap=a.last) < 2)
    h.prove(tmp_path, 19)


def test_the_weight_stationary_core_loses_repeats_and_reorders_nothing(h, tmp_path):
    core, number = h.add(Core(design_of(dataflow="ws", **TINY))), h.constant(4)
    a, b, sends = core.a.payload, core.b.payload, core.a.valid & core.a.ready
    # Each result is then its row's first element, less its second.
    is_top_row = h.count(core.b.valid & core.b.ready)[0]
    h.assume(a.final & (b["values"][1] == Mux(is_top_row, 1, -1)))
    rows = h.count(sends)
    left, is_shown = in_order(h, core, rows)
    row = register(h.m, "row", a["values"][0] - a["values"][1], enable=sends & (rows == number))
    h.check(core.c.payload["values"][1] == row, when=is_shown & (left == number))
    h.prove(tmp_path, 22)


def test_the_skew_makes_operands_meet(h, tmp_path):
    design, cells = design_of(size="3x2", dtype="int4"), []
    array = Grid("array", lambda: cells.append(OutputStationaryCell(design)) or cells[-1], 3, 2)
    h.m.submodules += Fragment.get(array, None)
    # Both operands of a beat are one number, which any other beat may differ from.
    offered, send, number = h.free(1), h.free(1), h.free(4)
    h.assume(send & ~offered, never=True)
    for name, lanes, flags in ("a", 3, ("first", "last")), ("b", 2, ()):
        h.m.submodules += (feeder := Feeder(name, lanes, design.a_coding, flags=flags))
        h.m.d.comb += feeder.values.eq(number.replicate(lanes)), feeder.keep.eq(-1)
        h.m.d.comb += feeder.offered.eq(offered), feeder.send.eq(send)
        wiring.connect(h.m, feeder.skewed, getattr(array, name).i)
    assert len(cells) == 6
    for cell in cells:
        h.check(cell.a.o.valid == cell.b.o.valid)
        h.check(cell.a.o.value == cell.b.o.value, when=cell.a.o.valid)
    h.cover(cells[-1].a.o.valid & (cells[-1].a.o.value == 5))
    h.prove(tmp_path, 8, unbounded=True)
