"""The bus of a linked engine: one byte at a time, and one answer for each."""

from amaranth import Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ..design import Design
from ..pipeline import Bundle, delay, named, probe, register
from ..shells import EngineShell
from ..streams import Stream
from .link_addresses import ADDRESS_FIELDS, Page, Window

ACCESS = data.StructLayout(ADDRESS_FIELDS | {"write": 1, "data": 8})
ACCESSES = stream.Signature(ACCESS)
ANSWERS = wiring.Signature({"valid": Out(1), "refused": Out(1), "data": Out(8)})
_WRITTEN_PAGES = Page.LABELS, Page.REGISTERS, Page.PROGRAM, Page.START


class Port(wiring.Component):
    """Takes each `access`, has it in `held` from the next cycle, and says what it asks for.

    `fill_a` and `fill_b` are high on that cycle, and the next access can follow at once. The other
    requests come a cycle later, and `held` stays until the answer. There are none while `busy`.
    `write_page` has a bit for each `Page`.
    """

    access: Stream
    answer: Bundle
    held: data.View
    busy: Signal
    fill_a: Signal
    fill_b: Signal
    write_page: Signal
    read_result: Signal
    control_byte: Signal
    result_byte: Signal
    result_done: Signal

    def __init__(self, design: Design[EngineShell]) -> None:
        # This is time enough for a page's byte to be read, and for a start to reach `busy`.
        self._control_cycles = design.shell.read_cycles + 3
        super().__init__(
            {
                "access": In(ACCESSES),
                "answer": Out(ANSWERS),
                "held": Out(ACCESS),
                "busy": In(1),
                **dict.fromkeys(["fill_a", "fill_b", "read_result"], Out(1)),
                "write_page": Out(len(Page)),
                "control_byte": In(8),
                "result_byte": In(8),
                "result_done": In(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, offered, held = Module(), self.access.payload, self.held
        ready = Signal(init=1)
        m.d.comb += held.eq(register(m, "access", offered, enable=ready))
        is_fill = offered.write & ((offered.window == Window.A) | (offered.window == Window.B))
        taken = named(m, "taken", self.access.valid & ready)
        filling = register(m, "filling", taken & is_fill, reset=True)
        asking = register(m, "asking", taken & ~is_fill, reset=True)
        for fill, window in (self.fill_a, Window.A), (self.fill_b, Window.B):
            m.d.sync += fill.eq(taken & ~self.busy & offered.write & (offered.window == window))

        is_control = named(m, "is_control", held.window == Window.CONTROL)
        is_result = named(m, "is_result", (held.window == Window.RESULTS) & ~held.write)
        granted = named(m, "granted", asking & ~self.busy)
        for page in _WRITTEN_PAGES:
            is_page = held.lane[: max(Page).bit_length()] == page
            m.d.sync += self.write_page[page].eq(granted & held.write & is_control & is_page)
        m.d.sync += self.read_result.eq(granted & is_result)

        refused = Mux(filling, ~self.fill_a & ~self.fill_b, self.busy & (held.write | ~is_control))
        at_once = register(m, "at_once", asking & (self.busy | ~is_result), reset=True)
        done = delay(m, "done", at_once, self._control_cycles - 1, reset=True) | self.result_done
        m.d.sync += [
            ready.eq(Mux(ready, ~self.access.valid | is_fill, done)),
            self.answer.valid.eq(filling | done),
        ]
        probe(m, "bytes_in", (filling | asking) & held.write)
        probe(m, "bytes_out", asking & ~held.write)
        byte = Mux(is_control, self.control_byte, self.result_byte)
        m.d.comb += [
            self.access.ready.eq(ready),
            self.answer.refused.eq(register(m, "refused", refused, enable=filling | asking)),
            self.answer.data.eq(register(m, "byte", byte)),
        ]
        return m
