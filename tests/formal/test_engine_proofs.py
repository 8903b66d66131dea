"""Proofs about the engine. docs/verification.md says what each covers, and what it assumes."""

from itertools import pairwise

import pytest
from amaranth import Cat, Const, Mux, Signal
from amaranth.lib import data, wiring
from engine_bench import engine_with
from prover import Harness

from systolic.hdl.engine import queue, store
from systolic.hdl.engine.bus import axi4
from systolic.hdl.engine.compute import Compute
from systolic.hdl.engine.control import Control
from systolic.hdl.engine.instructions import PROGRAM_WORDS, Unit, control_cycles
from systolic.hdl.engine.latencies import shortest_tile_cycles
from systolic.hdl.engine.load import Load
from systolic.hdl.engine.output_stage import OutputStage
from systolic.hdl.engine.queue import Queue
from systolic.hdl.engine.rows import Bursts, Rows
from systolic.hdl.engine.sequencer import Sequencer
from systolic.hdl.engine.store import Store
from systolic.hdl.engine.top import Engine
from systolic.hdl.engine.walk import Walk
from systolic.hdl.primitives import Ram

pytestmark = pytest.mark.formal


def tiny(dataflow="ws", **shell):
    options = {"size": 2, "dtype": "int2", "max_k": 4, "scratchpad": 24, "bandwidth": 4}
    return engine_with(
        (), {"sum_rows": 4, "rows_in_flight": 16} | shell, dataflow=dataflow, **options
    )


@pytest.fixture
def h():
    return Harness()


@pytest.fixture
def leave_out(h, monkeypatch):
    """Components of these classes have no logic, and can give any outputs."""

    def replace(*kinds):
        for kind in kinds:
            monkeypatch.setattr(kind, "elaborate", lambda self, _: h.black_box(self))

    return replace


def bus_for(h):
    """A bus whose subordinate can do anything."""
    axi = axi4(4).create()
    h.set_free(axi, wiring.In)
    return axi


def moves(h, bus, channel, *, assumed=False):
    """What is offered on a channel stays until it is taken. Returns whether a beat moves."""
    names = [x for x in bus.signature.members if x.startswith(channel)]
    payload = [getattr(bus, x) for x in names if not x.endswith(("valid", "ready"))]
    valid, ready = (getattr(bus, channel + name) for name in ("valid", "ready"))
    return h.stream(valid, ready, *payload, assumed=assumed)


def is_used_well(fifo, held):
    """Whether a queue neither overflows nor underflows on this cycle."""
    is_full = held["last"] + 1 == 1 << len(held["head"])
    return Mux(fifo.pop, fifo.valid, ~(fifo.push & is_full))


def last_byte(address, beats_less_one, size):
    return (address >> size << size) + (beats_less_one + 1 << size) - 1


def test_the_registers_obey_axi_lite(h, tmp_path):
    bus = h.add(Control(tiny())).bus
    aw, w, ar = (moves(h, bus, channel, assumed=True) for channel in ("aw", "w", "ar"))
    h.check(aw == w)
    for asked, channel in (aw, "b"), (ar, "r"):
        answered, is_offered, owed = (
            moves(h, bus, channel),
            getattr(bus, f"{channel}valid"),
            Signal(),
        )
        h.m.d.sync += owed.eq(asked | owed & ~answered)
        h.check(owed, when=is_offered)
        h.check(~owed, when=asked)
        h.check(~h.lasted(owed & ~is_offered, 5))
        h.cover(answered & h.past(is_offered))
    h.prove(tmp_path, 9, unbounded=True)


@pytest.mark.parametrize("unit", [Load, Store])
def test_the_bus_obeys_axi_and_no_queue_overflows(h, tmp_path, leave_out, unit):
    leave_out(OutputStage)
    axi = bus_for(h)
    h.add(unit(tiny(), axi))
    for part, held in h.parts(Queue):
        head, tail, level = held["head"], held["tail"], held["last"] + 1
        h.check((level >= 0) & (level <= 1 << len(head)) & ((head + level)[: len(head)] == tail))
        # The store's pieces and beats are sure of their places far ahead. A bounded proof has them.
        is_planned = {"piece", "strb"} & part.entering.shape().members.keys()
        (h.assume if is_planned else h.check)(is_used_well(part, held))
    for channel in ["ar"] if unit is Load else ["aw", "w"]:
        h.cover(moves(h, axi, channel) & h.past(getattr(axi, f"{channel}valid")))
    h.prove(tmp_path, 10, unbounded=True, cover_depth=26)


@pytest.mark.parametrize("is_deep", [False, True])
def test_a_queue_keeps_its_entries_in_order(h, tmp_path, monkeypatch, is_deep):
    monkeypatch.setattr(queue, "is_deep", lambda depth: is_deep and depth > 4)
    fifo, number = h.add(Queue(data.StructLayout({"bit": 1}), 8, margin=1)), h.constant(4)
    h.assume(fifo.push & ~fifo.room & ~h.past(fifo.room) | fifo.pop & ~fifo.valid, never=True)
    pushed, popped = h.count(fifo.push), h.count(fifo.pop)
    h.assume(fifo.entering.bit == (pushed == number))
    h.check((popped < pushed) & (fifo.oldest.bit == (popped == number)), when=fifo.valid)
    h.check(~h.lasted((popped < pushed) & ~fifo.valid, 2))
    h.cover(~fifo.room & fifo.push & (pushed > 4))
    h.prove(tmp_path, 16)


@pytest.mark.parametrize("address_bits", [32, 64])
def test_every_row_is_inside_its_buffer(h, tmp_path, leave_out, address_bits):
    leave_out(Bursts)
    shell = tiny(address_bits=address_bits).shell
    bursts = Bursts(shell, None, "aw")
    rows = h.add(Rows(shell, bursts, 4))
    ((_, held),), given, buffer = h.parts(Rows), rows.instruction, rows.buffer
    h.hold(Cat(buffer.address, buffer.size, buffer.cut))
    end = buffer.address + buffer.size
    is_usable = ~buffer.cut & ~end[-1]
    is_inside = (buffer.address <= bursts.address) & (bursts.address + rows.row.last_byte < end)
    h.check(is_usable & is_inside, when=bursts.valid)
    h.check(bursts.reach == rows.row.start + rows.row.last_byte, when=bursts.valid)
    # For induction: `spare` is what is left of the buffer after the row.
    address, spare = held["address"], held["spare"]
    h.check(held["free"] + sum(held["preparing"]) + held["walking"] == 1)
    with h.m.If(held["walking"] & ~held["failed"] & ~held["on_chip"]):
        h.check(held["wraps"] == ~is_usable)
        h.check((held["end"] == end) & (held["is_cut"] == buffer.cut))
        is_counted = (buffer.address <= address) & (address + held["last_byte"] + 1 + spare == end)
        h.check(is_counted, when=is_usable & ~spare[-1])
    h.cover(rows.fault & h.past(bursts.valid) & ~given.on_chip)
    h.prove(tmp_path, 5, unbounded=True, cover_depth=10)


def test_bursts_cover_their_row_and_cross_no_page(h, tmp_path):
    axi = bus_for(h)
    bursts, start, length = h.add(Bursts(tiny().shell, axi, "aw")), h.constant(32), h.constant(16)
    h.assume((bursts.address == start) & (bursts.reach == start[:10] + length))
    h.assume(~(end := start + length)[-1])
    # The same row comes again and again. This is the offset of the next byte that is due.
    due, last = Signal(16), last_byte(axi.awaddr, axi.awlen, axi.awsize)
    with h.m.If(axi.awvalid & axi.awready):
        h.m.d.sync += due.eq(Mux(last >= end, 0, last + 1 - start))
    h.check((axi.awaddr == start + due) & (last[2:] <= end[2:]), when=axi.awvalid)
    h.check((last[12:] == axi.awaddr[12:]) & (axi.awsize <= 2), when=axi.awvalid)
    h.cover(axi.awvalid & (due != 0) & (axi.awlen == 255))
    h.prove(tmp_path, 9)


def one_instruction(h, unit, **values):
    """The unit is offered one instruction, with these fields. Returns when that has been taken."""
    given = unit.instruction
    taken = h.count(given.valid & given.ready).any()
    h.assume(given.valid == ~taken)
    for name, value in values.items():
        h.assume(getattr(given, name) == value)
    return taken


def test_a_store_strobes_exactly_its_row_and_its_beats_have_room(
    h, tmp_path, leave_out, monkeypatch
):
    leave_out(OutputStage)
    monkeypatch.setattr(store, "WRITE_QUEUE_BEATS", 4)
    axi, start, length = bus_for(h), h.constant(12), h.constant(5)
    unit = h.add(Store(tiny(), axi))
    one_instruction(h, unit, offset=start, last_byte=length, last_row=0, mode=0)
    h.assume((unit.buffer.address == 0) & ~unit.buffer.cut)
    sent, beats = axi.wvalid & axi.wready, h.count(axi.wvalid & axi.wready)
    beat, end = start[2:] + beats, start + length
    for lane, strobe in enumerate(axi.wstrb):
        place = Cat(Const(lane, 2), beat)
        h.check(strobe == (start <= place) & (place <= end), when=axi.wvalid)
    h.check(axi.wlast == (beat == end[2:]) | beat[:8].all(), when=axi.wvalid)
    h.check(beat <= end[2:], when=axi.wvalid)
    for part, held in h.parts(Queue):
        h.check(is_used_well(part, held))
    h.cover(sent & axi.wlast & (beats == 2))
    h.prove(tmp_path, 26)


@pytest.mark.parametrize("read_cycles", [1, 2])
def test_every_program_ends(h, tmp_path, read_cycles):
    """A number of fixed width never falls, and soon rises unless the program is waiting."""
    design = tiny(read_cycles=read_cycles)
    sequencer = h.add(Sequencer(design, Unit.STORE))
    running, following, given = sequencer.running, sequencer.following, sequencer.instruction
    h.assume(sequencer.start & (running | h.past(running)), never=True)
    # From its top: each open loop's start and its count negated, outermost first, then the address.
    width = len(following) + 1 + len(sequencer.counts[0])
    rank = Cat(Const(0, width * (len(sequencer.counts) + 1) - len(following)), following)
    for is_open, start, count in zip(
        sequencer.opened, sequencer.starts, sequencer.counts, strict=True
    ):
        rank = Mux(is_open, Cat(rank[width:], ~count[:-1], count[-1], 1, start), rank)
    # A faulty word can do anything, but the program then stops at once.
    goes_on = h.lasted(running, 1) & ~sequencer.fault
    h.check(~running, when=h.past(sequencer.fault & ~sequencer.start))
    h.check(rank >= h.past(rank), when=goes_on)
    ((_, held),) = h.parts(Sequencer)
    is_signalling = held["is_signal"] & given.marks.bit_select(given.buffer, 1)
    waits = sequencer.waiting.any() | (given.valid | is_signalling) & ~given.ready
    is_stuck = goes_on & ~waits & (rank == h.past(rank))
    h.check(~h.lasted(is_stuck, control_cycles(design) + 1))
    # For induction: a word that waits or signals has its peer decoded, and no other word is held.
    with h.m.If(held["is_signal"] | held["is_wait"]):
        for peer in Unit.LOAD, Unit.COMPUTE:
            h.check(held[f"is_{peer.name.lower()}"] == (given.buffer == peer))
    kinds = Cat(held[f"is_{name}"] for name in ("run", "wait", "signal"))
    ((program, _),) = h.parts(Ram)
    h.check((kinds & kinds - 1 == 0) & ~program.read, when=kinds.any())
    # The open loops are the innermost, and each starts after the one around it.
    with h.m.If(running & ~sequencer.fault):
        h.check(following <= PROGRAM_WORDS + 1)
        h.check(sequencer.starts[0] <= following, when=sequencer.opened[0])
        for (inner, later), (outer, earlier) in pairwise(
            zip(sequencer.opened, sequencer.starts, strict=True)
        ):
            h.check(inner & (earlier < later), when=outer)
    h.cover(running & (following < h.past(following)))
    h.prove(tmp_path, control_cycles(design) + 7, unbounded=True, cover_depth=16)


@pytest.mark.parametrize("dataflow", ["os", "ws"])
def test_a_compute_instruction_ends(h, tmp_path, dataflow):
    design = tiny(dataflow)
    walk = h.add(Walk(design))
    given = walk.instruction
    h.assume(given.last_tile < 4)
    h.check(~h.lasted(~given.ready, 4 * shortest_tile_cycles(design) - 1))
    h.cover(h.lasted(~given.ready, 4 * shortest_tile_cycles(design) - 2))
    h.prove(tmp_path, 24)


@pytest.mark.parametrize("kind", [Load, Store])
def test_a_transfer_ends_when_the_bus_owes_nothing(h, tmp_path, leave_out, kind):
    """Up to two rows of up to four bytes, on a bus that is always ready and answers soon."""
    leave_out(OutputStage)
    axi, owed, offset = bus_for(h), Signal(4), h.constant(3)
    unit = h.add(kind(tiny(), axi))
    values = {"stride": 7, "last_row": h.constant(1), "last_byte": h.constant(2), "marks": 0}
    h.assume(axi.arready & axi.awready & axi.wready)
    if kind is Load:
        values |= {"buffer": 0, "a_offset": offset}
        buffer, answer = unit.buffers[0], axi.rvalid
        h.assume(~unit.reserved)
        h.m.d.sync += owed.eq(owed + Mux(axi.arvalid, axi.arlen + 1, 0) - (answer & axi.rready))
    else:
        values |= {"mode": 0, "offset": offset}
        buffer, answer = unit.buffer, axi.bvalid
        h.m.d.sync += owed.eq(owed + (axi.wvalid & axi.wlast) - (answer & axi.bready))
    h.assume(
        (answer == h.lasted(owed.any(), 3))
        & (buffer.address == 0)
        & (buffer.size == 16)
        & ~buffer.cut
    )
    has_begun = h.past(one_instruction(h, unit, **values))
    h.check(~(owed.any() | axi.arvalid | axi.awvalid | axi.wvalid), when=has_begun & unit.idle)
    h.check(unit.idle, when=h.count(1) >= 34)
    h.cover(has_begun & unit.idle & (h.count(answer) >= 2))
    h.prove(tmp_path, 36)


def test_a_job_holds_still_and_ends_once_no_unit_can_move(h, tmp_path, leave_out):
    leave_out(Load, Compute, Store)
    h.add(Engine(tiny()))
    ((control, _),), sequencers = h.parts(Control), [part for part, _ in h.parts(Sequencer)]
    units = [part for part, _ in h.parts((Load, Compute, Store))]
    assert len(sequencers) == len(units) == len(Unit)
    running = Cat(sequencer.running for sequencer in sequencers).any()
    h.check(control.busy, when=running | h.past(running))
    h.check(~control.busy, when=control.start | control.program.write.any())
    declared = Cat(Cat(x.address, x.size, x.cut) for x in control.buffers)
    h.check(declared == h.past(declared), when=control.busy)
    resting = [~sequencer.running | sequencer.waiting.any() for sequencer in sequencers]
    h.check(~h.lasted(control.busy & Cat(*resting, *(unit.idle for unit in units)).all(), 13))
    h.cover(h.past(control.busy) & ~control.busy)
    h.prove(tmp_path, 15, unbounded=True, cover_depth=24)
