"""The engine as an IP block."""

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out, connect, flipped

from ..activity import count_toggles
from ..design import Design
from ..pipeline import Bundle, register
from ..shells import EngineShell
from .bus import axi4, axi4_lite
from .compute import Compute
from .control import Control
from .instructions import LOADED, Buffer, Unit
from .load import Load
from .registers import Error
from .sequencer import Sequencer
from .store import Store

# Nothing is under way once every unit has been idle or waiting for this many cycles.
_QUIET_CYCLES = 4


class Engine(wiring.Component):
    """Runs the program that is written to `s_axil`, on buffers in main memory, on `m_axi`.

                       ┌───────────────────────── results ─────────────────────────┐
                       ▼                                                           │
        m_axi ─▶ load ─▶ scratchpad ─▶ array ─▶ accumulators ─▶ output stage ─▶ store ─▶ m_axi

    The load, compute and store units each follow their own program, and wait for one another's
    signals. One job runs at a time, and it ends only when its last write has been answered, so the
    next can read its result. After any error the units stop at their next row or tile, and the job
    ends once the bus owes nothing. Only buffer `c` is ever written.

    A reset ends the job at once. It must reset the bus too, which may owe answers.
    """

    m_axi: Bundle
    s_axil: Bundle
    irq: Signal

    def __init__(self, design: Design[EngineShell]) -> None:
        if not (isinstance(design.shell, EngineShell) and design.shell.has_main_memory):
            raise ValueError("this engine needs a design with a scratchpad and main memory")
        self.design, bus = design, axi4(design.shell.bus_bytes, design.shell.address_bits)
        super().__init__({"m_axi": Out(bus), "s_axil": In(axi4_lite()), "irq": Out(1)})

    def elaborate(self, platform: object) -> Module:
        m, design = Module(), self.design
        m.submodules.control = control = Control(design)
        m.submodules.load = load = Load(design, self.m_axi)
        m.submodules.compute = compute = Compute(design)
        m.submodules.store = store = Store(design, self.m_axi)
        connect(m, flipped(self.s_axil), control.bus)
        connect(m, load.parameters, store.parameters)
        connect(m, store.results, compute.results)
        connect(m, control.buffers[Buffer.C], store.buffer)
        for buffer in LOADED:
            connect(m, control.buffers[buffer], load.buffers[buffer])
        m.d.comb += load.reserved.eq(store.reserved), self.irq.eq(control.irq)
        for name in compute.write.signature.members:
            loaded, stored = getattr(load.write, name), getattr(store.write, name)
            m.d.comb += getattr(compute.write, name).eq(Mux(store.write.a, stored, loaded))

        busy, halt = control.busy, Signal()
        units = dict(zip(Unit, (load, compute, store), strict=True))
        sequencers = [Sequencer(design, unit) for unit in Unit]
        for sequencer, (name, unit) in zip(sequencers, units.items(), strict=True):
            m.submodules[f"{name.name.lower()}_sequencer"] = sequencer
            connect(m, control.program, sequencer.program)
            connect(m, sequencer.instruction, unit.instruction)
            m.d.comb += [
                sequencer.start.eq(control.start),
                sequencer.halt.eq(halt),
                sequencer.signals.eq(Cat(other.signals[name] for other in units.values())),
                unit.halt.eq(halt),
            ]

        resting = register(m, "resting", Cat(~x.running | x.waiting.any() for x in sequencers))
        quiet, is_quiet = (
            Signal(_QUIET_CYCLES),
            register(m, "is_quiet", Cat(resting, *(x.idle for x in units.values())).all()),
        )
        over = register(m, "over", quiet[-1] & is_quiet, reset=True)
        running = register(m, "running", Cat(x.running for x in sequencers).any())
        faults = {
            Error.READ_FAILED: load.failure,
            Error.WRITE_FAILED: store.failure,
            Error.BIAS_OVERFLOW: store.overflow,
            Error.BAD_RESULT_BUFFER: store.fault,
            Error.BAD_OPERAND_BUFFER: load.fault,
            Error.BAD_PROGRAM: Cat(compute.fault, *(x.fault for x in sequencers)).any(),
            Error.DEADLOCK: over & running,
            Error.STOPPED: control.stop,
        }
        errors = register(
            m, "errors", Cat(faults.get(code, 0) & busy for code in Error), reset=True
        )
        ending = busy & over & ~running
        m.d.sync += [
            quiet.eq(Mux(busy & is_quiet, Cat(1, quiet), 0)),
            busy.eq(control.start | busy & ~ending),
            halt.eq(busy & (halt | errors.any())),
        ]
        m.d.comb += control.errors.eq(errors), control.counts.done.eq(ending)
        self._count(m, control, compute, sequencers[Unit.COMPUTE])
        m.d.comb += control.counts.bytes_in.eq(load.size_bytes)
        m.d.comb += control.counts.bytes_out.eq(store.size_bytes)
        return m

    def _count(self, m: Module, control: Control, compute: Compute, sequencer: Sequencer) -> None:
        """Put each cycle of a job down to computing, or to what the array is waiting for."""
        counts, is_free = control.counts, compute.instruction.ready
        if self.design.shell.counts_toggles:
            m.d.comb += counts.toggles.eq(count_toggles(m, compute.watched, control.busy))
        draining = compute.idle & ~sequencer.running
        causes = {
            "busy_cycles": compute.beat,
            "load_stalls": is_free & sequencer.waiting[Unit.LOAD],
            "store_stalls": is_free & sequencer.waiting[Unit.STORE] | draining,
            "array_stalls": Const(1),
        }
        m.d.comb += counts.cycles.eq(register(m, "counting", control.busy, reset=True))
        unexplained: Value = counts.cycles
        for name, cause in causes.items():
            is_cause = register(m, f"is_{name}", cause)
            m.d.comb += getattr(counts, name).eq(unexplained & is_cause)
            unexplained &= ~is_cause
