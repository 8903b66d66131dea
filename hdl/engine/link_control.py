"""The control window of a linked engine: its program, registers, status, labels and identity."""

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from ..activity import count_toggles
from ..design import Design
from ..pipeline import Bundle, register
from ..primitives import TABLE_WORDS, Ram, Table
from ..shells import EngineShell
from .identity import IDENTITY_BYTES, Identity
from .instructions import Unit, index_bits
from .link_addresses import LABEL_BYTES, STATUS, Page, longest_job_cycles, registers, word_bytes
from .link_port import ACCESS
from .registers import Error
from .sequencer import program_port


def settings(design: Design[EngineShell]) -> wiring.Signature:
    return wiring.Signature({name: Out(field.bits) for name, field in registers(design).items()})


class LinkControl(wiring.Component):
    """Acts on the port's requests. `byte` is what the access in `held` reads, `read_cycles` later.

    `failed` rises after a `fault`, and falls when the next job starts.
    """

    held: data.View
    write_page: Signal
    settings: Bundle
    program: Bundle
    start: Signal
    busy: Signal
    beat: Signal
    fault: Signal
    failed: Signal
    byte: Signal
    watched: Signal

    def __init__(self, identity: Identity, watched_bits: int) -> None:
        self.identity, self.design = identity, identity.design
        super().__init__(
            {
                "held": In(ACCESS),
                "write_page": In(len(Page)),
                "settings": Out(settings(self.design)),
                "program": Out(program_port(self.design)),
                "start": Out(1),
                "busy": In(1),
                "beat": In(1),
                "fault": In(1),
                "failed": Out(1),
                "byte": Out(8),
            }
            | ({"watched": In(watched_bits)} if self.design.shell.counts_toggles else {})
        )

    def elaborate(self, platform: object) -> Module:
        m, lane = Module(), self.held.lane
        self._write_registers(m)
        self._write_program(m)
        status = register(m, "status_byte", self._status(m).word_select(self.held.offset[:4], 8))
        identity = register(m, "identity_byte", self._identity(m))
        fixed = Mux(lane[0] == Page.STATUS, status, identity)
        m.d.comb += self.byte.eq(Mux(lane[Page.LABELS.bit_length() - 1], self._labels(m), fixed))
        return m

    def _write_registers(self, m: Module) -> None:
        held, fields = self.held, registers(self.design)
        offset = held.offset[: index_bits(sum(field.size for field in fields.values()))]
        # Decoded in two halves, each with a cycle to itself: the registers are all over the chip.
        low = register(m, "low", self.write_page[Page.REGISTERS] << offset[:2])
        high = register(m, "high", 1 << offset[2:])
        for name, field in fields.items():
            parts = [
                register(m, f"{name}{place}", held.data, enable=low[place % 4] & high[place // 4])
                for place in range(field.offset, field.offset + field.size)
            ]
            m.d.comb += getattr(self.settings, name).eq(Cat(parts))

    def _write_program(self, m: Module) -> None:
        held, size, writing = self.held, word_bytes(self.design), self.write_page[Page.PROGRAM]
        earlier, byte_bits = Signal(8 * size - 8, reset_less=True), index_bits(size)
        word = Cat(earlier, held.data)
        with m.If(writing):
            m.d.sync += earlier.eq(word[8:])
        is_last = register(m, "is_last", held.offset[:byte_bits].all())
        m.d.comb += [
            self.program.write[Unit.COMPUTE].eq(writing & is_last),
            self.program.address.eq(held.offset[byte_bits:]),
            self.program.word.eq(word),
        ]

    def _status(self, m: Module) -> Value:
        """Start jobs, and count their cycles. Returns the status page."""
        parity, clear = Signal(), register(m, "clear", self.start)
        m.d.sync += [
            self.start.eq(self.write_page[Page.START] & (self.held.offset[0] == parity)),
            parity.eq(parity ^ self.start),
            self.failed.eq(~self.start & (self.failed | self.fault)),
        ]
        error = Mux(self.failed, Error.BAD_PROGRAM, Error.NONE)
        status: dict[str, Value] = {"busy": self.busy, "parity": parity, "error": error}
        steps: dict[str, Value] = {
            name: register(m, f"{name}_step", counting)
            for name, counting in (("cycles", self.busy), ("busy_cycles", self.beat))
        }
        if self.design.shell.counts_toggles:
            steps["toggles"] = count_toggles(m, self.watched, self.busy)
        for name, step in steps.items():
            most = longest_job_cycles(self.design) * (2 ** len(step) - 1)
            count = Signal(min(most.bit_length(), STATUS[name].bits), name=name, reset_less=True)
            m.d.sync += count.eq(Mux(clear, 0, count + step))
            status[name] = count
        return Cat(Cat(x, Const(0, 8 * STATUS[n].size - len(x))) for n, x in status.items())

    def _labels(self, m: Module) -> Value:
        held, cycles = self.held, self.design.shell.read_cycles
        m.submodules.labels = ram = Ram(8, LABEL_BYTES, cycles, one_address=True)
        m.d.comb += ram.address.eq(held.offset), ram.read.eq(~held.write)
        m.d.comb += ram.data.eq(held.data), ram.write.eq(self.write_page[Page.LABELS])
        return ram.word

    def _identity(self, m: Module) -> Value:
        page, offset, tables = self.identity.to_bytes(), self.held.offset, []
        for start in range(0, IDENTITY_BYTES, TABLE_WORDS):
            m.submodules[f"identity{start}"] = table = Table(8, page[start:][:TABLE_WORDS])
            m.d.comb += table.index.eq(offset)
            tables.append(table)
        which = offset[len(table.index) : index_bits(IDENTITY_BYTES)]
        return Cat(table.word for table in tables).word_select(which, 8)
