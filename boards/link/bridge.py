"""The board's end of the link: frames from a UART become accesses on the engine's bus."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from ...hdl.design import Design
from ...hdl.engine.link_port import ACCESSES, ANSWERS
from ...hdl.engine.linked import slowest_answer_cycles
from ...hdl.pipeline import Bundle, register
from ...hdl.streams import Stream
from . import frames
from .uart import MIN_BIT_CYCLES, Uart

# The bridge spends this many cycles on each byte, in addition to the engine's latency.
_BYTE_CYCLES = 16
_BEFORE_DATA = frames.HEADER_BYTES + frames.CRC_BYTES + frames.TAG_BYTES


def least_bit_cycles(design: Design) -> float:
    """The fewest clock cycles per UART bit at which the engine can keep up.

    The ten bits of a byte must outlast the engine's slowest answer, even if the host's baud rate is
    5% too high.
    """
    return max(MIN_BIT_CYCLES, (slowest_answer_cycles(design) + _BYTE_CYCLES) / 9.5)


def fastest_baud(design: Design, clock_hz: float, most_baud: int) -> int:
    """The highest supported baud rate, up to `most_baud`, that the design can keep up with."""
    most = min(most_baud, clock_hz / least_bit_cycles(design))
    return max(baud for baud in frames.BAUDS if baud <= most)


class Bridge(wiring.Component):
    """Decodes the protocol of `frames` into bus accesses, and sends the responses.

    The engine must answer each access before the next byte arrives. If it refuses an access, the
    bridge abandons the frame, so the host gets no valid response and retries.
    """

    rx: Signal
    tx: Signal
    access: Stream
    answer: Bundle

    def __init__(self, bit_cycles: float) -> None:
        self._bit_cycles = bit_cycles
        bus = {"access": Out(ACCESSES), "answer": In(ANSWERS)}
        super().__init__({"rx": In(1, init=1), "tx": Out(1, init=1), **bus})

    def elaborate(self, platform: object) -> Module:
        m, access, answer = Module(), self.access, self.answer
        m.submodules.uart = uart = Uart(self._bit_cycles)
        byte, is_sent = Signal(8, reset_less=True), Signal()
        m.d.comb += uart.rx.eq(self.rx), self.tx.eq(uart.tx)
        m.d.comb += uart.outgoing.eq(byte), uart.sending.eq(is_sent)

        def hears(name: str, code: int) -> Signal:
            return register(m, name, uart.exchange & (uart.received == code))

        flag, escape = hears("flag", frames.FLAG), hears("escape", frames.ESCAPE)
        heard = register(m, "heard", uart.exchange)
        escaped = register(m, "escaped", escape, enable=heard)
        begun = register(m, "begun", heard & ~flag & ~escape)

        # `place` is the one-hot position in the frame, with one state for all the data bytes.
        # It is zero between frames.
        place = Signal(_BEFORE_DATA + 1 + frames.CRC_BYTES)
        in_data = place[_BEFORE_DATA]
        in_check = register(m, "in_check", place[frames.HEADER_BYTES :][: frames.CRC_BYTES].any())
        in_tag = register(m, "in_tag", place[:_BEFORE_DATA][-frames.TAG_BYTES :].any())
        in_trailer = register(m, "in_trailer", place[-frames.CRC_BYTES :].any())

        # Each byte is rotated through the bit-serial CRC. In the trailer, the CRC is shifted out.
        crc, turns = Signal(32, reset_less=True), Signal(9)
        turning = Signal()
        settled = register(m, "settled", begun & ~in_data | answer.valid)
        ended = turns[-1]
        m.d.sync += turns.eq(Cat(settled, turns)), turning.eq(settled | turning & ~turns[-2])
        bit = Mux(in_trailer, crc[0], byte[0])
        differs = register(m, "differs", turning & (byte[0] ^ crc[0]) & in_check)
        with m.If(flag):
            m.d.sync += crc.eq(-1)
        with m.Elif(turning):
            m.d.sync += crc.eq(crc >> 1 ^ (bit ^ crc[0]).as_signed() & frames.POLYNOMIAL)

        header: Any = Signal(data.StructLayout(frames.HEADER_FIELDS), reset_less=True)
        with m.If(uart.exchange):
            m.d.sync += byte.eq(uart.received ^ escaped.as_signed() & frames.FLIP)
        with m.Elif(answer.valid & ~header.write):
            m.d.sync += byte.eq(answer.data)
        with m.Elif(turning):
            m.d.sync += byte.eq(Cat(byte[1:], bit))
        with m.If(uart.exchange | ended):
            m.d.sync += is_sent.eq(ended & (in_tag | in_trailer | in_data & ~header.write))

        with m.If(register(m, "next_offset", ended & in_data)):
            m.d.sync += header.offset.eq(header.offset + 1)
        for index in range(frames.HEADER_BYTES):
            with m.If(register(m, f"header{index}", begun & place[index])):
                m.d.sync += header.as_value()[8 * index :][:8].eq(byte)

        is_last = register(m, "is_last", header.offset[: frames.LAST_BITS] == header.last)
        failed = register(m, "failed", differs | answer.valid & answer.refused)
        advance = register(m, "advance", turns[-2] & (~in_data | is_last))
        with m.If(flag | failed):
            m.d.sync += place.eq(flag)
        with m.Elif(advance):
            m.d.sync += place.eq(place << 1)

        m.d.sync += access.valid.eq(begun & in_data | access.valid & ~access.ready)
        m.d.comb += access.payload.data.eq(byte)
        m.d.comb += [access.payload[n].eq(header[n]) for n in ("offset", "lane", "window", "write")]
        return m
