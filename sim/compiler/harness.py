"""The cycle loop: it feeds a design's input streams from memory and collects its output."""

from llvmlite import ir

from ..netlist.graph import Module
from .activity import Event
from .code import I1, I64, POINTER, Code, Value, i64
from .words import Lanes


def emit_run(code: Code, top: Module, step: ir.Function) -> None:
    """`run(state, cycles)` clocks the design that often, or until its output streams are done.

    A stream is the ports `name_valid` and `name_ready`, with the other `name_…` as its payload.
    """
    streams = [
        (_Source if top.ports[port].is_input else _Sink)(code, port.removesuffix("_valid"))
        for port in top.ports
        if port.endswith("_valid") and port.removesuffix("valid") + "ready" in top.ports
    ]
    stop = code.add(code.get(code.counter("cycle")), code.function.args[1])
    body = code.append_basic_block()
    code.branch(body)
    code.position_at_end(body)
    for stream in streams:
        stream.offer()
    code.call(step, [code.state])
    unfinished = I1(0)
    for stream in streams:
        stream.transfer()
        if isinstance(stream, _Sink):
            unfinished = code.or_(unfinished, stream.has_more())
    code.increase(code.counter("cycle"), i64(1))
    in_time = code.icmp_unsigned("<", code.get(code.counter("cycle")), stop)
    code.repeat_while(code.and_(in_time, unfinished), body)
    code.ret_void()


class _Stream:
    """Beats lie in memory from `next` up to `end`, each as the bytes of its payload's ports.

    The stream pauses on a cycle with probability `pause` ÷ 2³², drawn from the generator `random`.
    The elements that pass, by their bits of `name_keep`, are counted as the event `name`.
    """

    def __init__(self, code: Code, name: str) -> None:
        self.code, self.name, self.scalar = code, name, Lanes(code, 1)
        self.valid, self.ready = (code.layout.slots[f"{name}_{end}"] for end in ("valid", "ready"))
        self.payload = code.layout.payload(name)

    def offer(self) -> None:
        raise NotImplementedError

    def transfer(self) -> None:
        code, load = self.code, self.scalar.load
        with code.if_then(code.and_(load(self.valid), load(self.ready))):
            keep, elements = self.payload["keep"], Event(code, self.name)
            elements.count(self.scalar.clean(load(keep), keep.width))
            elements.close()
            code.increase(code.counter("beats"), i64(1))
            self._transferred()

    def _transferred(self) -> None:
        raise NotImplementedError

    def has_more(self) -> Value:
        return self.code.icmp_unsigned("<", self._get("next"), self._get("end"))

    def _cursor(self, name: str) -> Value:
        return self.code.counter(f"stream.{self.name}.{name}")

    def _get(self, name: str) -> Value:
        return self.code.get(self._cursor(name))

    def _willing(self) -> Value:
        code = self.code
        # Knuth's MMIX generator, whose high bits are the good ones.
        state = code.add(
            code.mul(self._get("random"), i64(6364136223846793005)), i64(1442695040888963407)
        )
        code.put(state, self._cursor("random"))
        willing = code.icmp_unsigned(">=", code.lshr(state, i64(32)), self._get("pause"))
        return code.and_(willing, self.has_more())

    def _move_beat(self, *, to_ports: bool) -> None:
        code, position = self.code, 0
        beat = code.inttoptr(self._get("next"), POINTER)
        for slot in self.payload.values():
            ends = code.offset(beat, i64(position)), code.address(slot)
            code.copy(*(ends if to_ports else ends[::-1]), slot.row_bytes)
            position += slot.row_bytes
        code.increase(self._cursor("next"), i64(position))


class _Source(_Stream):
    """When one run of beats is used up, takes the next (start, end) pair up to `runs_end`."""

    def offer(self) -> None:
        code = self.code
        with code.if_then(code.not_(self.scalar.load(self.valid))):
            more_runs = code.icmp_unsigned("<", self._get("runs"), self._get("runs_end"))
            with code.if_then(code.and_(code.not_(self.has_more()), more_runs), likely=False):
                pair = code.inttoptr(self._get("runs"), POINTER)
                for index, name in enumerate(("next", "end")):
                    code.put(code.get(code.offset(pair, i64(index), I64)), self._cursor(name))
                code.increase(self._cursor("runs"), i64(16))
            with code.if_then(self._willing()):
                self._move_beat(to_ports=True)
                self.scalar.store(I1(1), self.valid)

    def _transferred(self) -> None:
        self.scalar.store(I1(0), self.valid)


class _Sink(_Stream):
    def offer(self) -> None:
        self.scalar.store(self._willing(), self.ready)

    def _transferred(self) -> None:
        self._move_beat(to_ports=False)
