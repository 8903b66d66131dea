"""The on-chip self-test, which runs a pseudo-random job and checks it against numpy's result."""

from enum import IntEnum
from typing import Any

import numpy as np
from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import Out

from ..hdl.design import Design
from ..hdl.engine.identity import Identity
from ..hdl.engine.link_addresses import Page, lane_bits, word_bytes
from ..hdl.engine.linked import LinkedEngine
from ..hdl.errors import InputError
from ..hdl.integers import IntType, ceil_div, select_cycles
from ..hdl.pipeline import register, select
from .link.frames import POLYNOMIAL

_SEED = 0x2545F491
# The program of one block of one band fits in this many words.
_PROGRAM_WORDS = 32


class _Phase(IntEnum):
    REGISTERS = 0
    PROGRAM = 1
    A = 2
    B = 3
    START = 4
    RESULTS = 5


def _stirred(state: Any, byte: Any) -> Any:
    """Advance the LFSR by one step and XOR in a byte. It works on integers and on signals."""
    return state >> 1 ^ -(state & 1) & POLYNOMIAL ^ byte


def _span_bytes(design: Design) -> int:
    """Every phase visits these offsets of every addressable lane, so one counter serves all."""
    results = IntType(design.rows).container_bits * design.result.container_bytes
    return max(results, _PROGRAM_WORDS * word_bytes(design))


def _filled_words(design: Design, name: str) -> int:
    size: int = getattr(design, name).container_bytes
    return min(int(design.shell.words(name)), _span_bytes(design) // size)


def tested_shape(design: Design) -> tuple[int, int, int]:
    """The M, K and N of the test's job. Raises `InputError` if the design cannot run it."""
    if design.is_approximate:
        raise InputError("--self-test expects numpy's products, and cannot go with --approximate")
    if design.weight_stationary and design.max_k < design.rows:
        raise InputError(f"the self-test of {design} needs --max-k {design.rows} or more")
    m, rows = _span_bytes(design) // design.result.container_bytes, design.rows
    k = min(_filled_words(design, "a") // m * rows, _filled_words(design, "b"), design.max_k)
    return m, k - k % rows or k, design.cols


class SelfTest(wiring.Component):
    """A linked engine, and a state machine that drives it in place of a host.

    Each round fills the scratchpad, runs a job that keeps every cell busy, and reads every result.
    `program` is that job, of `tested_shape`, with both operands at word 0. One LFSR generates the
    operands and then compresses the results into a signature, which must equal the one computed
    with numpy. `passed` rises after the first correct round. A wrong round clears it and sets
    `failed` until reset. If neither rises, the engine is not answering.
    """

    passed: Signal
    failed: Signal

    def __init__(self, design: Design, program: bytes) -> None:
        self.design, self._program, self._span = design, program, _span_bytes(design)
        super().__init__({"passed": Out(1), "failed": Out(1)})

    def _expected_state(self) -> int:
        """The LFSR's state at the end of a correct round, computed with numpy."""
        design, lanes, state = self.design, 1 << lane_bits(self.design), _SEED
        written = np.zeros((_Phase.RESULTS, lanes, self._span), np.uint8)
        for place in np.ndindex(written.shape):
            written[place], state = state & 0xFF, _stirred(state, 0)

        def words(phase: _Phase, name: str) -> np.ndarray:
            kind = getattr(design, name)
            numbers = written[phase].view(f"<u{kind.container_bytes}").astype(object)
            return np.asarray(kind.wrap(numbers[:, -_filled_words(design, name) :])).T

        m, k, n = tested_shape(design)
        a = words(_Phase.A, "a")[: m * ceil_div(k, design.rows), : design.rows].reshape(m, -1)
        # The lanes of results repeat at a power of two, and those past the last column are zero.
        results = np.zeros((1 << (n - 1).bit_length(), m), object)
        results[:n] = (a[:, :k] @ words(_Phase.B, "b")[:k, :n]).T
        for result in np.resize(results, (lanes, m)).flat:
            for byte in int(result).to_bytes(design.result.container_bytes, "little", signed=True):
                state = _stirred(state, byte)
        return int(state)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.engine = engine = LinkedEngine(Identity(self.design))
        access, answer = engine.access, engine.answer
        offset, lane = Signal(range(self._span)), Signal(lane_bits(self.design))
        phase, parity = Signal(len(_Phase), init=1), Signal()
        state = Signal(32, init=_SEED)

        # A refused access is retried. A busy engine refuses, so this also waits for the job.
        done = register(m, "done", answer.valid & ~answer.refused, reset=True)
        read = register(m, "read", Mux(phase[_Phase.RESULTS], answer.data, 0))
        is_last = register(m, "is_last", Cat(offset, lane).all())
        with m.If(done):
            m.d.sync += Cat(offset, lane).eq(Cat(offset, lane) + 1), state.eq(_stirred(state, read))
            with m.If(is_last):
                m.d.sync += phase.eq(phase.rotate_left(1))
        ended = register(m, "ended", done & is_last & phase[_Phase.RESULTS], reset=True)
        differences = state ^ self._expected_state()
        wrong = register(m, "wrong", Cat(differences.word_select(n, 4).any() for n in range(8)))
        with m.If(ended):
            m.d.sync += state.eq(_SEED), parity.eq(~parity)
        with m.If(register(m, "judged", ended, reset=True)):
            m.d.sync += self.failed.eq(self.failed | wrong.any())
            m.d.sync += self.passed.eq(~self.failed & ~wrong.any())

        # The next access waits for the pipelined address, phase, LFSR and byte of the program.
        settling = Signal(3 + select_cycles(self._span), init=1)
        m.d.sync += settling.eq(Cat(answer.valid, settling))
        m.d.comb += access.valid.eq(settling[-1])
        program = Const(int.from_bytes(self._program, "little"), 8 * self._span)
        program_byte = select(m, "program", program, 8, offset, enable=Const(1))
        is_control = phase[_Phase.REGISTERS] | phase[_Phase.PROGRAM] | phase[_Phase.START]
        page = Mux(phase[_Phase.PROGRAM], Page.PROGRAM, Page.REGISTERS)
        page = Mux(phase[_Phase.START], Page.START, page)
        m.d.comb += [
            access.payload.window.eq(
                Cat(
                    phase[_Phase.A] | phase[_Phase.RESULTS], phase[_Phase.B] | phase[_Phase.RESULTS]
                )
            ),
            access.payload.lane.eq(Mux(is_control, page, lane)),
            access.payload.offset.eq(Mux(phase[_Phase.START], parity, offset)),
            access.payload.write.eq(~phase[_Phase.RESULTS]),
            access.payload.data.eq(
                Mux(is_control, Mux(phase[_Phase.PROGRAM], program_byte, 0), state)
            ),
        ]
        return m
