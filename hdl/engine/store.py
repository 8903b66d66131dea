"""The store unit: rows of sums go through the output stage, to main memory or the scratchpad."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out, connect, flipped

from ..design import Design
from ..pipeline import Bundle, countdown, delay, named, probe, register
from ..shells import EngineShell, burst_bytes, row_bytes
from .compute import results_port
from .instructions import StoreMode, Unit
from .latencies import WRITE_QUEUE_BEATS, output_cycles, rotate_cycles, store_drain_cycles
from .output_stage import OutputStage, parameter_port
from .pieces import Pieces, gather, place
from .queue import SHALLOW, Queue
from .rows import Bursts, Rows, buffer_port
from .scratchpad import write_port
from .sequencer import instruction_port

# With this many bits, up to 512 bursts can wait for their answers.
_UNANSWERED_BITS = 11


class Store(wiring.Component):
    """Writes rows at any address, with strobes on their own bytes and no others.

    An instruction is taken once the last has left the output stage, so its settings hold still. A
    signal to the load unit also waits until every write has been answered. Results that go to the
    scratchpad have its port `reserved` from before the first until after the last. A bus error is a
    `failure`, and an address outside the buffer a `fault`.
    """

    instruction: Bundle
    buffer: Bundle
    halt: Signal
    parameters: Bundle
    results: Bundle
    write: Bundle
    reserved: Signal
    signals: Signal
    size_bytes: Signal
    fault: Signal
    failure: Signal
    overflow: Signal
    idle: Signal

    def __init__(self, design: Design[EngineShell], axi: Bundle) -> None:
        self.design, self._axi = design, axi
        super().__init__(
            {
                "instruction": In(instruction_port(design, Unit.STORE)),
                "buffer": In(buffer_port(design.shell)),
                "halt": In(1),
                "parameters": In(parameter_port(design)),
                "results": Out(results_port(design)),
                "write": Out(write_port(design)),
                "signals": Out(len(Unit)),
                "size_bytes": Out(13),
                **dict.fromkeys(["reserved", "fault", "failure", "overflow", "idle"], Out(1)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, design, shell, given = Module(), self.design, self.design.shell, self.instruction
        bursts, lanes = Bursts(shell, self._axi, "aw"), shell.output_lanes
        m.submodules.rows = rows = Rows(shell, bursts, len(given.pitch))
        m.submodules.output = output = OutputStage(design)
        connect(m, flipped(self.buffer), rows.buffer)
        connect(m, flipped(self.parameters), output.parameters)
        connect(m, output.results, flipped(self.results))

        free, settled = Signal(init=1), Signal()
        names = "result", "band_pitch", "parameter", "c_zero", "mode"
        held = {name: register(m, name, getattr(given, name), enable=free) for name in names}
        scaled, on_chip = (
            held["mode"][flag.bit_length() - 1]
            for flag in (StoreMode.REQUANTIZE, StoreMode.TO_SCRATCHPAD)
        )
        able = named(m, "able", free & (settled | ~given.marks[Unit.LOAD]))
        for name in "offset", "stride", "word", "pitch", "last_row", "last_byte":
            m.d.comb += getattr(rows.instruction, name).eq(getattr(given, name))

        # A piece's target is a word of the scratchpad, or else a beat, numbered within its page.
        beat_bits, word_bytes = shell.bus_bytes.bit_length() - 1, row_bytes(design, "a")
        raw_bytes, row = lanes * design.result.container_bytes, rows.row
        tag = data.StructLayout({"target": max(len(row.word), len(row.start) - beat_bits)})
        pieces = Pieces(max(shell.bus_bytes, word_bytes, raw_bytes), tag, SHALLOW)
        m.submodules.pieces, entry = pieces, pieces.entering
        m.d.comb += [
            given.ready.eq(able),
            rows.instruction.valid.eq(able & given.valid),
            rows.instruction.on_chip.eq(given.mode & StoreMode.TO_SCRATCHPAD.value != 0),
            rows.halt.eq(self.halt),
            pieces.push.eq(rows.push),
            entry.row.eq(1),
            entry.last_byte.eq(row.last_byte),
            entry.source_bytes.eq(Mux(scaled, lanes, raw_bytes)),
            entry.target_start.eq(Mux(on_chip, 0, row.start & shell.bus_bytes - 1)),
            entry.target_bytes.eq(Mux(on_chip, word_bytes, shell.bus_bytes)),
            entry.tag.target.eq(Mux(on_chip, row.word, row.start[beat_bits:])),
            output.mode.eq(held["mode"]),
            output.c_zero.eq(held["c_zero"]),
            self.size_bytes.eq(bursts.size_bytes),
            self.fault.eq(rows.fault),
            self.overflow.eq(output.overflow),
        ]
        self._request(m, output, pieces.piece, held, free)
        beats_idle = self._send(m, pieces, output.data, scaled, on_chip)
        self._count_results(m, pieces.piece, scaled, on_chip)

        working = register(m, "working", free | ~rows.idle | ~pieces.idle)
        lasts = [store_drain_cycles(design, requantize=x) for x in (True, False)]
        drained = countdown(m, "draining", working, Mux(scaled, *lasts))[-1]
        answered, crowded = self._count_answers(m, bursts.issued)
        m.d.comb += rows.room.eq(register(m, "room", pieces.room & ~crowded))
        m.d.sync += [
            free.eq(Mux(free, ~(given.valid & given.ready), drained & ~working)),
            settled.eq(free & bursts.idle & beats_idle & answered),
            # Until its first row has come, an instruction may be waiting for the bus.
            self.reserved.eq(~free & on_chip & (self.reserved | ~pieces.idle)),
            self.signals.eq(Mux(given.ready, given.marks, 0)),
            self.idle.eq(free & settled & ~given.valid & ~given.marks.any()),
        ]
        return m

    def _request(
        self, m: Module, output: OutputStage, piece: Any, held: dict[str, Signal], free: Value
    ) -> None:
        """Ask the output stage for each piece's group of sums, unless the last piece had it too."""
        groups = self.design.cols // self.design.shell.output_lanes
        row = Signal.like(output.word, name="result_row", reset_less=True)
        wanted = named(m, "wanted", piece.valid & piece.new_source)
        with m.If(free | piece.valid & piece.last):
            m.d.sync += row.eq(Mux(free, self.instruction.result, row + 1))
        m.d.sync += output.request.eq(wanted)
        # How far the next group's row of sums is from this one's.
        step = Signal.like(output.word, name="result_step", reset_less=True)
        with m.If(wanted):
            group = Mux(piece.first | (output.group == groups - 1), 0, output.group + 1)
            ends_band = Mux(piece.first, groups == 1, output.group == (groups - 2) % groups)
            m.d.sync += [
                output.group.eq(group),
                step.eq(Mux(ends_band, held["band_pitch"], 0)),
                output.word.eq(Mux(piece.first, row, output.word + step)),
                output.parameter_word.eq(
                    Mux(piece.first, held["parameter"], output.parameter_word + 1)
                ),
            ]

    def _send(
        self, m: Module, pieces: Pieces, results: Value, scaled: Value, on_chip: Value
    ) -> Value:
        """Place and write each piece as its results come. Returns whether no beat is waiting."""
        design, shell, write = self.design, self.design.shell, self.write
        tag: Any = pieces.tag
        first_target = register(m, "first_target", tag.target, enable=pieces.active)
        arrived, arriving = self._await_results(
            m, Cat(pieces.piece, first_target), pieces.piece.valid, scaled
        )
        piece: Any = Signal(pieces.piece.shape(), name="piece")
        m.d.comb += piece.eq(arrived), piece.valid.eq(arriving)
        placed, mask = place(m, results, piece, max(shell.bus_bytes, row_bytes(design, "a")))

        target = Signal.like(first_target, name="target", reset_less=True)
        moves_on = register(m, "moves_on", piece.ends_target, enable=piece.valid)
        with m.If(piece.valid):
            m.d.sync += target.eq(Mux(piece.first, arrived[-len(target) :], target + moves_on))
        cycles = rotate_cycles(len(results) // 8)
        late_target = delay(m, "target", target, cycles - 1)
        staying = delay(m, "staying", piece.valid & on_chip, cycles, reset=True)
        leaving = delay(m, "leaving", piece.valid & ~on_chip, cycles, reset=True)
        ends, last = (delay(m, x, piece[x], cycles) for x in ("ends_target", "last"))
        m.d.comb += [
            write.a.eq(staying),
            write.word.eq(late_target),
            write.data.eq(placed),
            write.mask.eq(mask),
        ]
        size = shell.bus_bytes
        page_bits = (burst_bytes(size) // size).bit_length() - 1
        beat = gather(m, "beat", (placed[: 8 * size], mask[:size]), leaving, ends)
        return self._queue_beats(
            m,
            pieces,
            on_chip,
            push=register(m, "whole", leaving & ends, reset=True),
            data=beat.data,
            strb=beat.mask,
            last=register(m, "burst_ends", last | late_target[:page_bits].all()),
        )

    def _await_results(
        self, m: Module, described: Value, valid: Value, scaled: Value
    ) -> tuple[Value, Value]:
        """Delay a piece until its results come. It waits in a queue, and only its flag moves."""
        raw_cycles, scaled_cycles = (
            output_cycles(self.design, requantize=x) for x in (False, True)
        )
        raw = delay(m, "raw_piece", valid, raw_cycles, reset=True)
        longer = delay(m, "scaled_piece", raw & scaled, scaled_cycles - raw_cycles, reset=True)
        layout = data.StructLayout({"piece": len(described)})
        m.submodules.waiting = queue = Queue(
            layout, 1 << (scaled_cycles - 1).bit_length(), margin=0
        )
        m.d.comb += (
            queue.push.eq(valid),
            queue.entering.eq(described),
            queue.pop.eq(Mux(scaled, longer, raw)),
        )
        arrived = register(m, "arrived", queue.oldest.piece, enable=queue.pop)
        return arrived, register(m, "arriving", queue.pop, reset=True)

    def _queue_beats(
        self, m: Module, pieces: Pieces, on_chip: Value, push: Value, **beat: Value
    ) -> Value:
        """Queue the beats for the bus. A piece can go only if its beat is sure of a place."""
        axi = self._axi
        layout = data.StructLayout({name: len(value) for name, value in beat.items()})
        m.submodules.beats = queue = Queue(layout, WRITE_QUEUE_BEATS, margin=0)
        # Three pieces can go before this count has stopped them.
        places = Signal(signed(WRITE_QUEUE_BEATS.bit_length() + 1), init=WRITE_QUEUE_BEATS - 4)
        piece = pieces.piece
        taking = piece.valid & piece.ends_target & ~on_chip
        freeing = register(m, "freeing", queue.pop, reset=True)
        with m.If(taking != freeing):
            m.d.sync += places.eq(places + Mux(freeing, 1, -1))
        # Loads wait for pieces that stay, and a memory may finish a read before it takes a write.
        m.d.sync += pieces.allowed.eq(~places[-1] | on_chip)
        m.d.comb += [
            queue.push.eq(push),
            *(queue.entering[name].eq(value) for name, value in beat.items()),
            axi.wvalid.eq(queue.valid),
            axi.wdata.eq(queue.oldest.data),
            axi.wstrb.eq(queue.oldest.strb),
            axi.wlast.eq(queue.oldest.last),
            queue.pop.eq(queue.valid & axi.wready),
        ]
        probe(m, "stores", queue.pop)
        return ~queue.valid & ~push

    def _count_answers(self, m: Module, issued: Value) -> tuple[Value, Value]:
        """Returns whether every burst has been answered, and whether too many have not."""
        axi = self._axi
        # One less than their number, so that its sign says that there are none.
        unanswered = Signal(signed(_UNANSWERED_BITS), init=-1)
        answered = register(m, "answered", axi.bvalid, reset=True)
        with m.If(issued != answered):
            m.d.sync += unanswered.eq(unanswered + Mux(issued, 1, -1))
        m.d.comb += axi.bready.eq(1)
        m.d.sync += self.failure.eq(axi.bvalid & axi.bresp[1])
        return unanswered[-1], unanswered[-2] & ~unanswered[-1]

    def _count_results(self, m: Module, piece: Any, scaled: Value, on_chip: Value) -> None:
        start, end = Mux(piece.shift[-1], -piece.shift, 0), piece.end - piece.shift
        low_bits = self.design.result.container_bytes.bit_length() - 1
        count = Mux(scaled, end - start, end.shift_right(low_bits) - start.shift_right(low_bits))
        for event, is_meant in ("c", ~on_chip), ("a_sram_writes", on_chip):
            probe(m, event, Mux(piece.valid & is_meant, count.as_unsigned(), 0))
