"""An AXI4-Lite manager that makes a list of register writes, such as those of a program."""

from .code import I1, I64, POINTER, Code, Value, i64
from .peer import Peer
from .words import Lanes


class RegisterWrites(Peer):
    """Writes each pair of 64-bit (offset, value) from `stream.writes.next` to `stream.writes.end`.

    Each is offered until it is taken, and the next one once it has been answered. The run ends with
    the last answer.
    """

    def __init__(self, code: Code) -> None:
        self.code, self._scalar = code, Lanes(code, 1)
        self._next, self._end, self._taken = (
            code.counter(f"stream.writes.{name}") for name in ("next", "end", "taken")
        )

    def offer(self) -> None:
        code = self.code
        self._was_writing = self.is_waiting()
        with code.if_then(self._was_writing, likely=False):
            pair = code.inttoptr(code.get(self._next), POINTER)
            offered = code.not_(code.any(code.get(self._taken)))
            values = {"awvalid": offered, "wvalid": offered, "bready": I1(1), "wstrb": i64(15)}
            values |= {"awaddr": code.get(pair), "wdata": code.get(code.offset(pair, i64(1), I64))}
            for signal, value in values.items():
                slot = code.layout.slots[f"s_axil_{signal}"]
                self._scalar.store(code.resize(value, self._scalar.type(slot.width)), slot)

    def transfer(self) -> None:
        code = self.code
        with code.if_then(self._was_writing, likely=False):
            with code.if_then(self._flag("awready")):
                code.put(i64(1), self._taken)
            with code.if_then(self._flag("bvalid")):
                code.put(i64(0), self._taken)
                code.increase(self._next, i64(16))

    def is_waiting(self) -> Value:
        return self.code.icmp_unsigned("<", self.code.get(self._next), self.code.get(self._end))

    def has_just_ended(self) -> Value:
        return self.code.and_(self._was_writing, self.code.not_(self.is_waiting()))

    def _flag(self, signal: str) -> Value:
        return self._scalar.load(self.code.layout.slots[f"s_axil_{signal}"])
