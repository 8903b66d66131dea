"""The engine with no main memory, which a host feeds over a link."""

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out, connect, flipped

from ..design import Design
from ..pipeline import Bundle, delay, probe
from ..shells import EngineShell
from ..streams import Stream
from .compute import Compute
from .identity import Identity
from .instructions import Unit, decode_cycles
from .link_addresses import lane_bits
from .link_control import LinkControl
from .link_port import ACCESSES, ANSWERS, Port
from .sequencer import Sequencer
from .serial_lane import SerialLane, fetch_cycles
from .serial_requantizer import requantizer_cycles

# An instruction that leaves the sequencer as it stops takes this long to end the unit's idling.
_QUIET_CYCLES = 3


def slowest_answer_cycles(design: Design[EngineShell]) -> int:
    """From an access being offered to its answer, for a requantised result."""
    return fetch_cycles(design) + requantizer_cycles(design.result.bits) + 6


class LinkedEngine(wiring.Component):
    """Runs the program that a host has written, on the operands that it has put in the scratchpad.

        access ─▶ scratchpad ─▶ array ─▶ accumulators ─▶ output lane ─▶ answer

    It has the compute unit and its sequencer, and the host takes the place of the load and store
    units, at the addresses of `link_addresses`. Each `access` gets one `answer`, in order. While a
    job runs, all are refused but reads of the control window. A write to the page `START`, at the
    offset that `parity` has, starts a job, so a repeated one does nothing. A raw result's first
    byte must be read before its others.

    A malformed program ends at its next tile, and sets `error`. A reset ends the job and keeps the
    memories.
    """

    access: Stream
    answer: Bundle

    def __init__(self, identity: Identity) -> None:
        self.identity, self.design = identity, identity.design
        super().__init__({"access": In(ACCESSES), "answer": Out(ANSWERS)})

    def elaborate(self, platform: object) -> Module:
        m, design = Module(), self.design
        compute = Compute(design)
        m.submodules.port = port = Port(design)
        m.submodules.control = control = LinkControl(self.identity, len(compute.watched))
        m.submodules.sequencer = sequencer = Sequencer(design, Unit.COMPUTE)
        m.submodules.compute = compute
        m.submodules.lane = lane = SerialLane(design)

        connect(m, flipped(self.access), port.access)
        connect(m, port.answer, flipped(self.answer))
        connect(m, control.program, sequencer.program)
        connect(m, control.settings, lane.settings)
        connect(m, sequencer.instruction, compute.instruction)
        connect(m, lane.results, compute.results)
        self._fill(m, port, compute.write)
        if design.shell.counts_toggles:
            m.d.comb += control.watched.eq(compute.watched)

        busy, quiet = Signal(), Signal(_QUIET_CYCLES)
        m.d.sync += [
            quiet.eq(Mux(busy & ~sequencer.running & compute.idle, Cat(1, quiet), 0)),
            busy.eq(control.start | busy & ~quiet[-1]),
        ]
        m.d.comb += [
            port.busy.eq(busy),
            port.control_byte.eq(control.byte),
            port.result_byte.eq(lane.byte),
            port.result_done.eq(lane.done),
            control.held.eq(port.held),
            control.write_page.eq(port.write_page),
            control.busy.eq(busy),
            control.beat.eq(compute.beat),
            # Every address is in the scratchpad, whose memories are powers of two.
            control.fault.eq(sequencer.fault),
            sequencer.start.eq(control.start),
            sequencer.halt.eq(control.failed),
            compute.halt.eq(control.failed),
            lane.held.eq(port.held),
            lane.read.eq(port.read_result),
        ]
        return m

    def _fill(self, m: Module, port: Port, write: Bundle) -> None:
        """Write one byte of the scratchpad: the offset's low bits choose it within its element."""
        design, held, addresses = self.design, port.held, []
        for name, kind, fill in ("a", design.a, port.fill_a), ("b", design.b, port.fill_b):
            byte_bits = kind.container_bytes.bit_length() - 1
            place = Cat(held.offset[:byte_bits], held.lane[: lane_bits(design)])
            addresses.append((held.offset[byte_bits:], place))
            for event in name, f"{name}_sram_writes":
                probe(m, event, fill & held.offset[:byte_bits].all())
        word, place = addresses[0]
        if design.a.container_bytes != design.b.container_bytes:
            word, place = (Mux(port.fill_a, *pair) for pair in zip(*addresses, strict=True))
        values = {"a": port.fill_a, "b": port.fill_b, "word": word, "data": held.data}
        for name, value in (values | {"mask": (1 << place)[: len(write.mask)]}).items():
            late = delay(m, f"fill_{name}", value, decode_cycles(design))
            copies = len(write.mask) if name == "data" else 1
            m.d.comb += getattr(write, name).eq(late.replicate(copies))
