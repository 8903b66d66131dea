"""The registers, behind AXI4-Lite."""

from amaranth import Cat, Const, Module, Mux, ResetSignal, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ..design import Design
from ..pipeline import Bundle, any_of, named, probe, register
from ..shells import EngineShell
from .bus import axi4_lite
from .instructions import PROGRAM_WORDS, Buffer, Unit, design_key, index_bits
from .registers import COUNTERS, OFFSETS, REGISTERS, Access, Error, counters
from .rows import buffer_port
from .sequencer import program_port

_SLAVE_ERROR = 0b10
# A read chooses among this many registers in its first cycle.
_READ_GROUP = 4


class _Counter(wiring.Component):
    """Adds `count` to `total` two cycles later."""

    count: Signal
    clear: Signal
    total: Signal

    def __init__(self, event: str, count_bits: int) -> None:
        self._event = event
        super().__init__({"count": In(count_bits), "clear": In(1), "total": Out(32)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        count, total = register(m, "count", self.count, reset=True), Signal(32, reset_less=True)
        # One clear that includes the reset leaves nothing between the adder and its register.
        clear = register(m, "clear", self.clear | ResetSignal())
        m.d.sync += total.eq(Mux(clear, 0, total + count))
        m.d.comb += self.total.eq(total)
        probe(m, self._event, count)
        return m


class Control(wiring.Component):
    """Holds the registers of `registers.REGISTERS`, and adds `counts` to its counters each cycle.

    While the engine is `busy`, a write to a job's register or to the program is refused, with
    SLVERR and an error code, so a running job cannot change. `errors` has a bit for each code. An
    address with no register reads as zero, and ignores writes.
    """

    bus: Bundle
    program: Bundle
    buffers: list[Bundle]
    start: Signal
    stop: Signal
    busy: Signal
    errors: Signal
    counts: Bundle
    irq: Signal

    def __init__(self, design: Design[EngineShell]) -> None:
        self.design = design
        counts = dict.fromkeys(["done", *COUNTERS], Out(1))
        counts |= {"bytes_in": Out(13), "bytes_out": Out(13), "toggles": Out(17)}
        super().__init__(
            {
                "bus": In(axi4_lite()),
                "program": Out(program_port(design)),
                "buffers": Out(buffer_port(design.shell)).array(len(Buffer)),
                "busy": In(1),
                "errors": In(len(Error)),
                "counts": In(wiring.Signature(counts)),
                **dict.fromkeys(["start", "stop", "irq"], Out(1)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, design = Module(), self.design
        data, strobes, written, refused = self._take_write(m)

        def setting(name: str, bits: int = 32) -> Value:
            value = Signal(bits, name=name)
            with m.If(written[name]):
                m.d.sync += value.eq(
                    Cat(
                        Mux(strobe, data.word_select(n, 8), value.word_select(n, 8))
                        for n, strobe in enumerate(strobes)
                    )
                )
            return value

        key, is_nonzero = design_key(design), register(m, "is_nonzero", data.any())
        values = {"status": self.busy, "design": Const(key), "interrupt": setting("interrupt", 1)}
        for buffer, port in zip(Buffer, self.buffers, strict=True):
            name = buffer.name.lower()
            low, size = (setting(f"{name}_{part}") for part in ("address", "bytes"))
            values |= {f"{name}_address": low, f"{name}_bytes": size}
            if design.shell.address_bits > 32:
                values[f"{name}_address_high"] = high = setting(f"{name}_address_high")
            else:
                high, enable = Const(0), written[f"{name}_address_high"]
                m.d.comb += port.cut.eq(
                    register(m, f"{name}_cut", is_nonzero, enable=enable, reset=True)
                )
            m.d.comb += port.address.eq(Cat(low, high)), port.size.eq(size)
        for name in "done", *counters(design):
            m.submodules[name] = counter = _Counter(name, len(count := getattr(self.counts, name)))
            m.d.comb += counter.count.eq(count), counter.clear.eq(written[name])
            values[name] = counter.total
        self._write_program(m, data, written)

        starting = register(m, "starting", written["start"], reset=True)
        is_ours = register(m, "is_ours", data == key, enable=written["start"])
        m.d.sync += self.start.eq(starting & is_ours), self.stop.eq(written["stop"])
        errors = self.errors | refused << Error.BUSY | (starting & ~is_ours) << Error.WRONG_DESIGN
        values["error"] = error = self._keep_error(m, errors[: len(Error)], data, written["error"])
        any_done = Signal()
        m.d.sync += [
            any_done.eq(any_done & ~written["done"] | self.counts.done),
            self.irq.eq(values["interrupt"] & ~self.busy & (any_done | error.any())),
        ]
        self._answer_read(m, values)
        return m

    def _take_write(self, m: Module) -> tuple[Signal, Signal, dict[str, Signal], Value]:
        """Returns a write's data and strobes, a pulse for each register, and one if it is refused.

        Its answer comes only when `busy` has followed a write to `start`.
        """
        bus, phases = self.bus, Signal(5)
        # AXI allows no path from an input to an output, so `ready` comes a cycle after the offer.
        offered = bus.awvalid & bus.wvalid & ~phases.any() & ~bus.bvalid
        data = register(m, "data", bus.wdata, enable=phases[0])
        strobes = register(m, "strobes", bus.wstrb, enable=phases[0])
        # The address is decoded in two halves, so that each register's choice is one LUT.
        low, high = (
            register(m, name, 1 << bits, enable=phases[0])
            for name, bits in [("low", bus.awaddr[2:5]), ("high", bus.awaddr[5:])]
        )
        written, locked = {}, []
        for name, described in REGISTERS.items():
            place = OFFSETS[name] // 4
            is_meant = low[place % 8] & high[place // 8]
            if described.access in (Access.JOB, Access.PROGRAM):
                locked.append(is_meant)
                is_meant &= ~self.busy
            written[name] = register(m, f"{name}_written", phases[1] & is_meant, reset=True)
        is_locked = register(m, "is_locked", Cat(locked).any(), enable=phases[1])
        refused = register(m, "refusing", phases[1] & self.busy, reset=True) & is_locked
        m.d.sync += (
            phases.eq(Cat(offered, phases)),
            bus.bvalid.eq(phases[-1] | bus.bvalid & ~bus.bready),
        )
        with m.If(phases[2]):
            m.d.sync += bus.bresp.eq(Mux(refused, _SLAVE_ERROR, 0))
        m.d.comb += bus.awready.eq(phases[0]), bus.wready.eq(phases[0])
        return data, strobes, written, refused

    def _write_program(self, m: Module, data: Value, written: dict[str, Signal]) -> None:
        program, bits = self.program, index_bits(PROGRAM_WORDS)
        place, unit = Signal(bits), Signal(range(len(Unit)))
        with m.If(written["program_address"]):
            m.d.sync += Cat(place, unit).eq(data)
        with m.Elif(program.write.any()):
            m.d.sync += place.eq(place + 1)
        value = register(m, "program_value", data, enable=written["program_value"])
        m.d.sync += program.write.eq(written["program_control"] << unit)
        m.d.comb += program.address.eq(place), program.word.eq(Cat(value, data))

    def _keep_error(self, m: Module, errors: Value, data: Value, written: Value) -> Signal:
        error = Signal(range(len(Error)))
        newest = Signal(range(len(Error)))
        raised = register(m, "raised", errors, reset=True)
        m.d.sync += newest.eq(0)
        for code in list(Error)[:0:-1]:
            with m.If(raised[code]):
                m.d.sync += newest.eq(code)
        code_written = named(m, "code_written", data[: len(error)])
        with m.If((error == 0) | written & (code_written == 0)):
            m.d.sync += error.eq(Mux(written & (newest == 0), code_written, newest))
        return error

    def _answer_read(self, m: Module, values: dict[str, Value]) -> None:
        bus, phases = self.bus, Signal(3, name="read_phases")
        index = register(m, "read_index", bus.araddr[2:], enable=bus.arready)
        m.d.comb += bus.arready.eq(~phases.any() & ~bus.rvalid)
        hits = Cat(index == OFFSETS[name] // 4 for name in values)
        chosen, words = register(m, "read_chosen", hits, enable=phases[0]), list(values.values())
        groups = [slice(n, n + _READ_GROUP) for n in range(0, len(words), _READ_GROUP)]
        found = [
            register(m, "found", any_of(chosen[x], words[x]), enable=phases[1]) for x in groups
        ]
        with m.If(phases[2]):
            m.d.sync += bus.rdata.eq(any_of(Const(-1, len(found)), found))
        m.d.sync += [
            phases.eq(Cat(bus.arvalid & bus.arready, phases)),
            bus.rvalid.eq(phases[-1] | bus.rvalid & ~bus.rready),
        ]
