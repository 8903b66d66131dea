"""The load unit, a DMA engine from main memory to the scratchpad and the output stage."""

from typing import Any

from amaranth import Array, Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from ..design import Design
from ..pipeline import Bundle, delay, probe, register
from ..shells import EngineShell
from .instructions import LOADED, Buffer, Unit, index_bits
from .latencies import rotate_cycles, word_bytes
from .output_stage import parameter_port
from .pieces import Pieces, gather, place
from .rows import Bursts, Rows, buffer_port
from .scratchpad import write_port
from .sequencer import instruction_port


class Load(wiring.Component):
    """Copies rows at any address. Each row starts a word, and goes on into the words after it.

    It asks for a row a cycle, with up to `rows_in_flight` on their way, and writes up to a word a
    cycle. It takes no beat while the scratchpad's port is `reserved`, and so leaves the port free
    1 + `rotate_cycles` later. A bus error is a `failure`, and an address outside the buffer is a
    `fault`.
    """

    instruction: Bundle
    buffers: list[Bundle]
    halt: Signal
    reserved: Signal
    write: Bundle
    parameters: Bundle
    signals: Signal
    size_bytes: Signal
    fault: Signal
    failure: Signal
    idle: Signal

    def __init__(self, design: Design[EngineShell], axi: Bundle) -> None:
        self.design, self._axi = design, axi
        super().__init__(
            {
                "instruction": In(instruction_port(design, Unit.LOAD)),
                "buffers": In(buffer_port(design.shell)).array(len(LOADED)),
                "halt": In(1),
                "reserved": In(1),
                "write": Out(write_port(design)),
                "parameters": Out(parameter_port(design)),
                "signals": Out(len(Unit)),
                "size_bytes": Out(13),
                **dict.fromkeys(["fault", "failure", "idle"], Out(1)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, shell, axi, given = Module(), self.design.shell, self._axi, self.instruction
        sizes, bursts = word_bytes(self.design), Bursts(shell, axi, "ar")
        m.submodules.rows = rows = Rows(shell, bursts, len(given.pitch))
        for name in "stride", "pitch", "last_row", "last_byte":
            m.d.comb += getattr(rows.instruction, name).eq(getattr(given, name))
        self._choose_buffer(m, rows)

        tag = data.StructLayout({x: rows.row.shape()[x].shape for x in ("word", "kind", "marks")})
        pieces = Pieces(max(shell.bus_bytes, *sizes.values()), tag, shell.rows_in_flight)
        m.submodules.pieces, row, entry = pieces, rows.row, pieces.entering
        table = Cat(Const(sizes[buffer], len(entry.target_bytes)) for buffer in LOADED)
        m.d.comb += [
            rows.halt.eq(self.halt),
            rows.room.eq(pieces.room),
            pieces.push.eq(rows.push),
            entry.row.eq(row.valid),
            entry.last_byte.eq(row.last_byte),
            entry.source_start.eq(row.start & shell.bus_bytes - 1),
            entry.source_bytes.eq(shell.bus_bytes),
            entry.target_bytes.eq(table.word_select(row.kind, len(entry.target_bytes))),
            *(entry.tag[name].eq(row[name]) for name in tag.members),
            pieces.allowed.eq(axi.rvalid & ~self.reserved),
            axi.rready.eq(pieces.active & pieces.ends_source & ~self.reserved),
            self.size_bytes.eq(bursts.size_bytes),
            self.fault.eq(rows.fault),
        ]
        m.d.sync += self.failure.eq(axi.rvalid & axi.rresp[1])
        m.d.sync += self.idle.eq(rows.idle & bursts.idle & pieces.idle & ~given.valid)
        self._write(m, pieces, register(m, "beat", axi.rdata, enable=axi.rvalid))
        return m

    def _choose_buffer(self, m: Module, rows: Rows) -> None:
        """Give `rows` the instruction a cycle late, with the pointers and limits of its buffer."""
        given, names = self.instruction, [buffer.name.lower() for buffer in LOADED]
        choices = [
            (getattr(rows.instruction, x), [getattr(given, f"{name}_{x}") for name in names])
            for x in ("offset", "word")
        ]
        choices += [
            (getattr(rows.buffer, x), [getattr(buffer, x) for buffer in self.buffers])
            for x in rows.buffer.signature.members
        ]
        for port, values in choices:
            chosen = Array(values)[given.buffer]
            m.d.comb += port.eq(register(m, f"chosen_{port.name}", chosen, enable=given.valid))
        offered = rows.instruction.valid
        m.d.sync += offered.eq(given.valid & ~(offered & rows.instruction.ready))
        m.d.comb += [
            rows.instruction.kind.eq(given.buffer),
            given.ready.eq(rows.instruction.ready & (offered | ~given.valid)),
            rows.instruction.marks.eq(Mux(offered | ~given.valid, given.marks, 0)),
        ]

    def _write(self, m: Module, pieces: Pieces, beat: Value) -> None:
        design, piece, write, parameters = self.design, pieces.piece, self.write, self.parameters
        sizes, cycles = word_bytes(design), rotate_cycles(design.shell.bus_bytes)
        tag: Any = pieces.tag
        kind = register(m, "kind", tag.kind, enable=pieces.active)
        first_word = register(m, "first_word", tag.word, enable=pieces.active)
        # The word of the piece that came a cycle ago.
        word = Signal.like(tag.word, name="word", reset_less=True)
        moves_on = register(m, "moves_on", piece.ends_target, enable=piece.valid)
        with m.If(piece.valid):
            m.d.sync += word.eq(Mux(piece.first, first_word, word + moves_on))
        late_word = delay(m, "word", word, cycles - 1)
        placed, mask = place(m, beat, piece, max(sizes.values()))
        meant = {x: piece.valid & (kind == x) for x in LOADED}
        late = {x: delay(m, x.name.lower(), flag, cycles, reset=True) for x, flag in meant.items()}
        m.d.comb += [
            write.a.eq(late[Buffer.A]),
            write.b.eq(late[Buffer.B]),
            write.word.eq(late_word),
            write.data.eq(placed),
            write.mask.eq(mask),
        ]

        size, ends = sizes[Buffer.BIAS], delay(m, "ends", piece.ends_target, cycles)
        take = late[Buffer.BIAS] | late[Buffer.SCALE]
        whole = gather(m, "parameter", (placed[: 8 * size], mask[:size]), take, ends)
        word_bits = index_bits(design.shell.parameter_words(design))
        m.d.sync += parameters.bias.eq(late[Buffer.BIAS] & ends)
        m.d.sync += parameters.scale.eq(late[Buffer.SCALE] & ends)
        m.d.comb += parameters.word.eq(
            register(m, "parameter_word", late_word[:word_bits], enable=take)
        )
        m.d.comb += parameters.data.eq(whole.data)
        # A signal leaves with the last write before it. The word is in its RAM before it is read.
        m.d.sync += self.signals.eq(Mux(pieces.passed, tag.marks, 0))

        start = Mux(piece.shift[-1], 0, piece.shift[:-1])
        element_bytes = design.a.container_bytes, design.b.container_bytes
        for buffer, each in zip(
            LOADED, (*element_bytes, design.result.container_bytes, 4), strict=True
        ):
            low_bits = each.bit_length() - 1
            count = Mux(meant[buffer], (piece.end[low_bits:] - start[low_bits:]).as_unsigned(), 0)
            probe(m, buffer.name.lower(), count)
            if buffer in (Buffer.A, Buffer.B):
                probe(m, f"{buffer.name.lower()}_sram_writes", count)
