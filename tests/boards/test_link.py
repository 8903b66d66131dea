"""The host's end and the board's gateware, joined by a wire that the test can damage."""

from contextlib import nullcontext

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import drive, exact, linked_design, operands

import systolic
from systolic.backends.linked.driver import identify
from systolic.backends.linked.serve import SimulatedBoard, damaged
from systolic.boards.link import frames
from systolic.boards.link.bridge import fastest_baud, least_bit_cycles
from systolic.boards.link.bus import Burst
from systolic.boards.link.cable import Cable, LinkError
from systolic.hdl.engine.identity import Identity
from systolic.hdl.engine.link_addresses import Page, Window, address

DESIGN = linked_design(2, 2, cell_rows=2)
IDENTITY = Identity(DESIGN, 49.5e6, "a long name")
STARTS = frames.request(address(Window.CONTROL, Page.START), b"\0", b"mark", write=True)
FAULTS = {
    "lost": lambda byte: b"",
    "repeated": lambda byte: byte * 2,
    "flipped": lambda byte: bytes([byte[0] ^ 1]),
    "made a flag": lambda byte: bytes([frames.FLAG]),
    "made an escape": lambda byte: bytes([frames.ESCAPE]),
}


class Wire:
    """As much of pyserial's port as the cable uses."""

    name, baudrate = "the wire", 0

    def __init__(self, board=None, outward=bytes, inward=bytes):
        self.board = board or SimulatedBoard(IDENTITY)
        self.outward, self.inward, self.waiting = outward, inward, b""

    @property
    def in_waiting(self):
        return len(self.waiting)

    def write(self, data):
        self.waiting += self.inward(self.board.exchange(self.outward(data)))

    def read(self, size):
        taken, self.waiting = self.waiting[:size], self.waiting[size:]
        return taken


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr("systolic.boards.link.cable.SILENCE_SECONDS", 0)


def once_at(place, fault):
    passed = 0

    def harm(data):
        nonlocal passed
        at, passed = place - passed, passed + len(data)
        return (
            data[:at] + fault(data[at : at + 1]) + data[at + 1 :] if 0 <= at < len(data) else data
        )

    return harm


@pytest.mark.parametrize("way", ["outward", "inward"])
@pytest.mark.parametrize("fault", FAULTS)
def test_one_fault_anywhere_in_a_product_of_two_jobs(way, fault):
    design = linked_design(1, 2, (128, 128, 128))
    board, retries = SimulatedBoard(Identity(design)), 0
    rng = np.random.default_rng(0)
    a, b = operands(design, 1, 129, 2)
    clean = Cable(Wire(board))
    assert drive(clean, design, a, b)[1].jobs == 2
    size = clean.traffic.bytes_sent if way == "outward" else clean.traffic.bytes_received
    # Each fault has its own fifth of the places, and between them they cover every byte.
    for place in range(list(FAULTS).index(fault), size, len(FAULTS)):
        a, b, bias = *operands(design, 1, 129, 2, seed=place), rng.integers(-999, 999, 2)
        cable = Cable(Wire(board, **{way: once_at(place, FAULTS[fault])}))
        assert np.array_equal(drive(cable, design, a, b, bias=bias)[0], exact(a, b) + bias), place
        retries += cable.traffic.retries
    assert retries > size / 20


@pytest.mark.parametrize("rate", [1e-3, 5e-3])
def test_a_noisy_wire(rate):
    rng = np.random.default_rng(0)
    cable = Cable(Wire(None, *[lambda data: damaged(data, rate, rng)] * 2))
    a, b = operands(DESIGN, 30, 40, 9)
    scale = np.linspace(1e-3, 2e-3, 9, dtype=np.float32)
    expected = np.clip(np.rint((a - 1) @ (b - 2) * scale.astype(float)), -128, 127)
    assert np.array_equal(drive(cable, DESIGN, a, b, a_zero=1, b_zero=2, scale=scale)[0], expected)
    assert cable.traffic.retries > 5


def test_a_hopeless_wire_and_a_dead_one_say_so_and_the_next_job_works():
    rng, board = np.random.default_rng(0), SimulatedBoard(IDENTITY)
    long_write = [Burst(address(Window.A, 0), rng.bytes(512))]
    with pytest.raises(LinkError, match="damages too many bytes"):
        Cable(Wire(board, lambda data: damaged(data, 0.02, rng))).run(long_write)
    with pytest.raises(LinkError, match="has stopped answering"):
        Cable(Wire(board, lambda data: data[:100], lambda data: b"")).run(long_write)
    a, b = operands(DESIGN, 3, 4, 5)
    assert np.array_equal(drive(Cable(Wire(board)), DESIGN, a, b)[0], a @ b)


def test_operands_that_look_like_the_framing():
    a = np.resize([frames.FLAG, frames.ESCAPE, frames.FLAG ^ frames.FLIP, frames.ESCAPE], (7, 9))
    assert np.array_equal(drive(Cable(Wire()), DESIGN, a, a.T)[0], a @ a.T)


def test_a_header_that_is_wrong_in_any_bit_is_ignored():
    board, tag = SimulatedBoard(IDENTITY), b"mark"
    frame = frames.request(address(Window.CONTROL, Page.IDENTITY), b"\0", tag, write=False)
    flush = bytes([frames.FLAG] * frames.LAG_BYTES)
    assert frames.answer(board.exchange(frame + flush), b"\0", tag, write=False) == b"S"
    for bit in range(8, 8 * (1 + frames.HEADER_BYTES + frames.CRC_BYTES)):
        wrong = (int.from_bytes(frame, "little") ^ 1 << bit).to_bytes(len(frame), "little")
        assert board.exchange(wrong + flush) == b""


@pytest.mark.parametrize("bit_cycles", [least_bit_cycles(DESIGN), 49.5 / 3, 212 / 3])
@pytest.mark.parametrize("error", [0.98, 1.02])
def test_real_rates_with_a_host_whose_clock_is_off(bit_cycles, error):
    board = SimulatedBoard(IDENTITY, bit_cycles)
    board.host_bit_cycles = bit_cycles * error
    cable = Cable(Wire(board))
    assert identify(cable) == IDENTITY
    a, b = operands(DESIGN, 4, 5, 3)
    expected = np.clip(np.rint(a @ b / 256), -128, 127)
    assert np.array_equal(drive(cable, DESIGN, a, b, scale=np.float32([1 / 256] * 3))[0], expected)
    assert cable.traffic.retries == 0


class FirstVersion(Identity):
    """The first released bitstreams had this magic number, at the same address."""

    def to_bytes(self):
        return b"S\x01" + super().to_bytes()[2:]


def test_a_board_with_an_older_bitstream_is_told_to_rebuild(monkeypatch):
    cable = Cable(Wire(SimulatedBoard(FirstVersion(DESIGN))))
    monkeypatch.setattr("systolic.backends.board.open_cable", lambda port: nullcontext(cable))
    with pytest.raises(LinkError, match=r"another version of the engine\. Rebuild its bitstream"):
        systolic.matmul([[1]], [[1]], port="the wire")


def test_a_slow_clock_gets_a_slower_link():
    bauds = [fastest_baud(DESIGN, mhz * 1e6, 12_000_000) for mhz in (200, 49.5, 16, 10)]
    assert bauds == [12_000_000, 3_000_000, 1_000_000, 115_200]


@settings(max_examples=60)
@given(st.lists(st.binary(max_size=12) | st.sampled_from([b"\x7e", b"\x7d", STARTS, STARTS[:9]])))
def test_any_bytes_leave_a_board_that_works(junk):
    board = SimulatedBoard(IDENTITY)
    board.exchange(b"".join(junk))
    # And what is left on the wire for the next client to read.
    wire = Wire(board)
    wire.waiting = b"".join(reversed(junk))
    a, b = operands(DESIGN, 3, 4, 3)
    assert np.array_equal(drive(Cable(wire), DESIGN, a, b)[0], a @ b)
