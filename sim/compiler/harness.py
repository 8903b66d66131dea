"""The cycle loop, which clocks a design against its streams or its main memory."""

from abc import abstractmethod

from llvmlite import ir

from ..netlist.graph import Module
from .activity import Event
from .code import I1, I64, POINTER, Code, Value, i64
from .main_memory import MainMemory
from .peer import Peer, unpaused
from .register_writes import RegisterWrites
from .words import Lanes


def emit_run(code: Code, top: Module, step: ir.Function) -> None:
    """Emit `run(state, cycles)`, which clocks the design `cycles` times or until no peer waits.

    A stream is the ports `name_valid` and `name_ready`, with the other `name_…` as its payload.
    An output stream need not have a `ready`.
    """
    streams = [
        (_Source if top.ports[port].is_input else _Sink)(code, port.removesuffix("_valid"))
        for port in top.ports
        if port.endswith("_valid")
    ]
    writes = RegisterWrites(code) if "m_axi_araddr" in top.ports else None
    peers: list[Peer] = [*streams, *([MainMemory(code), writes] if writes else [])]
    stop = code.add(code.get(code.counter("cycle")), code.function.args[1])
    body = code.begin_loop()
    for way in sorted({stream.way for stream in streams if stream.element_bytes}):
        _earn(code, way)
    for peer in peers:
        peer.offer()
    code.call(step, [code.state])
    unfinished = I1(0)
    for peer in peers:
        peer.transfer()
        unfinished = code.or_(unfinished, peer.is_waiting())
    if writes:
        unfinished = code.and_(unfinished, code.not_(writes.has_just_ended()))
    code.increase(code.counter("cycle"), i64(1))
    code.put(code.zext(unfinished, I64), code.counter("waiting"))
    in_time = code.icmp_unsigned("<", code.get(code.counter("cycle")), stop)
    code.repeat_while(code.and_(in_time, unfinished), body)
    code.ret_void()


def _earn(code: Code, way: str) -> None:
    """Add one cycle's bandwidth to a direction's credit, which is capped at that amount.

    A beat may move whenever the credit is positive, even if that leaves the credit negative.
    """
    credit, bandwidth = code.counter(f"stream.{way}.credit"), code.get(code.counter("bandwidth"))
    code.put(code.least(code.add(code.get(credit), bandwidth), bandwidth), credit)


class _Stream(Peer):
    """A stream whose beats lie in memory from `next` to `end`, as the bytes of its payload ports.

    If it has `name_keep`, the elements that pass are counted as the event `name`.
    """

    def __init__(self, code: Code, name: str) -> None:
        self.code, self.name, self.scalar = code, name, Lanes(code, 1)
        self.valid = code.layout.slots[f"{name}_valid"]
        self.ready = code.layout.slots.get(f"{name}_ready")
        self.payload = code.layout.payload(name)
        self.way = type(self).__name__
        has_elements = {"keep", "values"} <= self.payload.keys()
        self.element_bytes = self.payload["values"].word_bits // 8 if has_elements else 0

    def transfer(self) -> None:
        code, load = self.code, self.scalar.load
        ready = load(self.ready) if self.ready else self.has_more()
        with code.if_then(code.and_(load(self.valid), ready)):
            if "keep" in self.payload:
                elements = Event(code, self.name)
                elements.add(self._kept())
                elements.close()
            code.increase(code.counter("beats"), i64(1))
            self._transferred()

    @abstractmethod
    def _transferred(self) -> None: ...

    def has_more(self) -> Value:
        return self.code.icmp_unsigned("<", self._get("next"), self._get("end"))

    def _cursor(self, name: str) -> Value:
        return self.code.counter(f"stream.{self.name}.{name}")

    def _get(self, name: str) -> Value:
        return self.code.get(self._cursor(name))

    def _willing(self) -> Value:
        code = self.code
        willing = code.and_(unpaused(code, self.name), self.has_more())
        if not self.element_bytes:
            return willing
        credit = code.get(code.counter(f"stream.{self.way}.credit"))
        return code.and_(willing, code.icmp_signed(">", credit, i64(0)))

    def _kept(self) -> Value:
        keep = self.payload["keep"]
        flags = self.scalar.clean(self.scalar.load(keep), keep.width)
        return self.code.resize(self.code.popcount(flags), I64)

    def _move_beat(self, *, to_ports: bool) -> None:
        code, position = self.code, 0
        beat = code.inttoptr(self._get("next"), POINTER)
        for slot in self.payload.values():
            ends = code.offset(beat, i64(position)), code.address(slot)
            code.copy(*(ends if to_ports else ends[::-1]), slot.row_bytes)
            position += slot.row_bytes
        code.increase(self._cursor("next"), i64(position))
        if self.element_bytes:
            cost = code.mul(self._kept(), i64(-self.element_bytes))
            code.increase(code.counter(f"stream.{self.way}.credit"), cost)


class _Source(_Stream):
    """Feeds an input stream from runs of beats, listed as (start, end) pairs up to `runs_end`."""

    def offer(self) -> None:
        code = self.code
        with code.if_then(code.not_(code.any(self._get("waits")))):
            self.scalar.store(I1(0), self.valid)
            more_runs = code.icmp_unsigned("<", self._get("runs"), self._get("runs_end"))
            with code.if_then(code.and_(code.not_(self.has_more()), more_runs), likely=False):
                pair = code.inttoptr(self._get("runs"), POINTER)
                for index, name in enumerate(("next", "end")):
                    code.put(code.get(code.offset(pair, i64(index), I64)), self._cursor(name))
                code.increase(self._cursor("runs"), i64(16))
            with code.if_then(self._willing()):
                self._move_beat(to_ports=True)
                self.scalar.store(I1(1), self.valid)
                code.put(i64(1), self._cursor("waits"))

    def _transferred(self) -> None:
        self.code.put(i64(0), self._cursor("waits"))


class _Sink(_Stream):
    def is_waiting(self) -> Value:
        return self.has_more()

    def offer(self) -> None:
        if self.ready:
            self.scalar.store(self._willing(), self.ready)

    def _transferred(self) -> None:
        self._move_beat(to_ports=False)
