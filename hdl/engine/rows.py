"""The address side of the load and store units: an instruction's rows, and their AXI bursts."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from ..pipeline import Bundle, any_of, named, probe, register
from ..shells import EngineShell, burst_bytes
from .instructions import ROW_BITS, Unit
from .queue import SHALLOW, Queue

_INCREMENTING = 1
# Normal memory, which may be buffered.
_CACHE = 0b0011


def buffer_port(shell: EngineShell) -> wiring.Signature:
    """An area of main memory that a job declares. One that is `cut` has an address too wide."""
    return wiring.Signature({"address": Out(shell.address_bits), "size": Out(32), "cut": Out(1)})


class Bursts(wiring.Component):
    """Cuts each row into bursts, one a cycle, and queues them for AXI's address `channel`.

    A row is taken when `valid` and `ready` are high, and is on the bus four cycles later. `ready`
    falls a cycle after `room` does. `reach` is the offset of the row's last byte from the start of
    its page. A row within one beat gets a beat no wider than it needs, so that a wide bus does not
    fetch its neighbours. `issued` pulses for each burst as it is queued, and `size_bytes` counts
    its beats after the bus has taken it.
    """

    room: Signal
    valid: Signal
    ready: Signal
    address: Signal
    reach: Signal
    issued: Signal
    size_bytes: Signal
    idle: Signal

    def __init__(self, shell: EngineShell, axi: Bundle, channel: str) -> None:
        self._shell, self._axi, self._channel = shell, axi, channel
        row = {"valid": In(1), "address": In(shell.address_bits), "reach": In(ROW_BITS + 1)}
        status = {"ready": Out(1), "issued": Out(1), "size_bytes": Out(13), "idle": Out(1)}
        super().__init__({"room": In(1)} | row | status)

    def _port(self, name: str) -> Signal:
        port: Signal = getattr(self._axi, self._channel + name)
        return port

    def elaborate(self, platform: object) -> Module:
        m, port = Module(), self._port
        beat_bits = self._shell.bus_bytes.bit_length() - 1
        page_bits = burst_bytes(self._shell.bus_bytes).bit_length() - 1
        layout = data.StructLayout({name: len(port(name)) for name in ("addr", "len", "size")})
        m.submodules.queue = queue = Queue(layout, SHALLOW, margin=3)
        room = register(m, "room", queue.room & self.room, reset=True)

        active, address = Signal(), Signal.like(self.address, name="first", reset_less=True)
        # The pages after this one, less one.
        pages = Signal(signed(len(self.reach) - page_bits + 1), init=-1)
        is_final, continues = pages[-1], Signal(reset_less=True)
        # `ready` enables every register of `Rows`, so it is worked out a cycle ahead.
        fits = ~self.valid | (self.reach[page_bits:] == 0)
        next_is_final = Mux(room, Mux(is_final, fits, pages[:-1] == 0), is_final)
        m.d.sync += self.ready.eq(queue.room & self.room & next_is_final)
        end = register(m, "end", self.reach[:page_bits], enable=self.ready)
        with m.If(room):
            following = (address[page_bits:] + 1).shift_left(page_bits)
            more = Mux(self.valid, self.reach[page_bits:] - 1, -1)
            m.d.sync += address.eq(Mux(is_final, self.address, following))
            m.d.sync += pages.eq(Mux(is_final, more, pages - 1))
            m.d.sync += active.eq(self.valid | ~is_final), continues.eq(~is_final)

        cut = register(m, "cut", active & room, reset=True)
        first = register(m, "burst_first", address, enable=active)
        reached = named(m, "reached", Mux(is_final, end, -1)[:page_bits])
        last = register(m, "burst_last", reached, enable=active)
        spread = register(m, "spread", address[:page_bits] ^ reached, enable=active)
        size = Signal.like(port("size"))
        is_wide = register(m, "is_wide", continues, enable=active)
        for bit in range(beat_bits):
            with m.If(spread[bit:].any() | is_wide):
                m.d.comb += size.eq(bit + 1)
        beats = (last[beat_bits:] - first[beat_bits:page_bits])[: page_bits - beat_bits]
        m.d.sync += self.issued.eq(cut)
        m.d.comb += [
            queue.push.eq(self.issued),
            queue.entering.addr.eq(register(m, "burst_address", first, enable=cut)),
            queue.entering.len.eq(register(m, "burst_beats", beats, enable=cut)),
            queue.entering.size.eq(register(m, "burst_size", size, enable=cut)),
            port("valid").eq(queue.valid),
            *(port(name).eq(Mux(queue.valid, queue.oldest[name], 0)) for name in layout.members),
            port("burst").eq(_INCREMENTING),
            port("cache").eq(_CACHE),
            queue.pop.eq(queue.valid & port("ready")),
            self.idle.eq(~active & ~cut & ~self.issued & ~queue.valid),
        ]
        probe(m, f"{self._channel}_bursts", queue.pop)
        # A burst of several beats is as wide as the bus.
        sent = {x: register(m, f"sent_{x}", port(x), enable=queue.valid) for x in ("len", "size")}
        size_bytes = sent["len"].shift_left(beat_bits) + (Const(1) << sent["size"])[: beat_bits + 1]
        m.d.sync += self.size_bytes.eq(
            Mux(register(m, "sent", queue.pop, reset=True), size_bytes, 0)
        )
        return m


class Rows(wiring.Component):
    """Walks an instruction's rows, one a cycle from four cycles after it is taken.

    Each row goes to the bus as bursts, unless the instruction is `on_chip`. If there is `room`, it
    is also a `row` for the data side, a cycle later. So are an instruction's `marks`, in their
    order. A row that would leave the buffer is a `fault`, and ends the instruction, as `halt` does.
    """

    instruction: Bundle
    buffer: Bundle
    halt: Signal
    room: Signal
    push: Signal
    row: Any
    fault: Signal
    idle: Signal

    def __init__(self, shell: EngineShell, bursts: Bursts, word_bits: int) -> None:
        self._shell, self._bursts = shell, bursts
        numbers = {"offset": 32, "stride": 32, "word": word_bits, "pitch": word_bits}
        numbers |= {"last_row": ROW_BITS, "last_byte": ROW_BITS, "kind": 2, "on_chip": 1}
        given = {name: Out(bits) for name, bits in numbers.items()}
        given |= {"valid": Out(1), "ready": In(1), "marks": Out(len(Unit))}
        page_bits = burst_bytes(shell.bus_bytes).bit_length() - 1
        row = {"valid": 1, "marks": len(Unit), "start": page_bits}
        row |= {name: numbers[name] for name in ("last_byte", "word", "kind")}
        super().__init__(
            {
                "instruction": In(wiring.Signature(given)),
                "buffer": In(buffer_port(shell)),
                "halt": In(1),
                "room": In(1),
                "push": Out(1),
                "row": Out(data.StructLayout(row)),
                "fault": Out(1),
                "idle": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, given, buffer = Module(), self.instruction, self.buffer
        m.submodules.bursts = bursts = self._bursts
        advance = bursts.ready
        free = Signal(init=1)
        preparing = Signal(3)
        walking = Signal()
        # Marks that are taken during a stall wait here, so that `ready` does not depend on stalls.
        waiting_marks = Signal.like(given.marks, name="waiting_marks")
        marks = waiting_marks | Mux(given.ready, given.marks, 0)
        m.d.sync += waiting_marks.eq(Mux(advance, 0, marks))
        has_marks = register(m, "has_marks", ~advance & marks.any(), reset=True)
        m.d.comb += given.ready.eq(free & ~has_marks), bursts.room.eq(self.room)
        names = "stride", "pitch", "last_byte", "kind", "on_chip"
        held = {name: register(m, name, getattr(given, name), enable=free) for name in names}

        # The adders that step from row to row first add the offset, and take off a row's length.
        address = Signal.like(buffer.address, name="address", reset_less=True)
        spare = Signal(signed(34), reset_less=True)
        step = Signal(32, reset_less=True)
        word = Signal.like(given.word, name="word", reset_less=True)
        left = Signal(signed(ROW_BITS + 1), reset_less=True)
        stepping = named(m, "stepping", walking & advance)
        with m.If(~walking):
            steps = [given.offset, held["last_byte"], Const(1), held["stride"]]
            m.d.sync += step.eq(any_of(Cat(free, preparing), steps))
        with m.If(free | preparing[0] | stepping):
            m.d.sync += address.eq(Mux(free, buffer.address, address + step))
        with m.If(~walking | advance):
            m.d.sync += spare.eq(Mux(free, buffer.size, spare - step))
        with m.If(free | stepping):
            m.d.sync += word.eq(Mux(free, given.word, word + held["pitch"]))
            m.d.sync += left.eq(Mux(free, given.last_row, left) - 1)
        end = register(m, "end", address + spare[:32], enable=preparing[0])
        is_cut = register(m, "is_cut", buffer.cut, enable=free)
        wraps = register(m, "wraps", (end[-1] | is_cut) & ~held["on_chip"])

        outside = named(m, "outside", spare[-1] & ~held["on_chip"] | wraps)
        # A fault ends the walk a little later, and no row leaves in between.
        stopping = register(m, "stopping", self.halt | self.fault)
        ending = named(m, "ending", stepping & (left[-1] | stopping))
        failed = Signal()
        taken = named(m, "taken", given.valid & given.ready)
        m.d.sync += [
            free.eq(free & ~taken | ending),
            preparing.eq(Cat(taken, preparing)),
            walking.eq(preparing[-1] | walking & ~ending),
            failed.eq(walking & (failed | outside)),
        ]

        def staged(name: str, value: Value, *, reset: bool = False) -> Signal:
            return register(m, f"row_{name}", value, enable=advance, reset=reset)

        start, row, is_row = address[: len(self.row.start)], self.row, walking & ~outside & ~failed
        m.d.comb += [
            row.valid.eq(staged("valid", is_row, reset=True)),
            row.marks.eq(staged("marks", marks, reset=True)),
            bursts.valid.eq(staged("bursts", is_row & ~held["on_chip"], reset=True)),
            bursts.address.eq(staged("address", address)),
            bursts.reach.eq(staged("reach", start + held["last_byte"])),
            row.start.eq(bursts.address),
            row.last_byte.eq(staged("last_byte", held["last_byte"])),
            row.word.eq(staged("word", word)),
            row.kind.eq(staged("kind", held["kind"])),
            self.fault.eq(failed),
            self.push.eq(advance & (row.valid | row.marks.any())),
            self.idle.eq(given.ready & ~row.valid & ~row.marks.any()),
        ]
        return m
