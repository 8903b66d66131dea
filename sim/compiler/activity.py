"""The activity counter: toggles and events, counted inside the simulation's own loop."""

from llvmlite import ir

from .code import I32, I64, Code, Value, i64
from .words import Lanes

# The 64-bit words in an AVX-512 register.
_VECTOR_WORDS = 8


class Toggles:
    """Counts the stored bits that change in one block of the design, over one cycle."""

    def __init__(self, code: Code, block: str) -> None:
        self.code, self._block = code, block
        self._sums: dict[ir.Type, Value] = {}

    def count(
        self, lanes: Lanes, old: Value, new: Value, width: int, present: Value | None = None
    ) -> None:
        """Add the bits that differ between `old` and `new`, in the lanes that are `present`."""
        code = self.code
        changed = lanes.clean(code.xor(old, new), width)
        if present is not None:
            changed = lanes.select(present, changed, lanes.const(width, 0), width)
        if not isinstance(changed.type, ir.VectorType):
            self._add(code.resize(code.popcount(changed), I64))
            return
        # Where one word ends does not matter to a count of bits, and 64-bit sums cannot overflow.
        words = changed.type.count * changed.type.element.width // 64
        kind = ir.VectorType(I64, words) if words > 1 else I64
        counts = code.popcount(code.bitcast(changed, kind))
        if words <= _VECTOR_WORDS:
            self._add(counts)
            return
        for start in range(0, words, _VECTOR_WORDS):
            picks = ir.VectorType(I32, _VECTOR_WORDS)(list(range(start, start + _VECTOR_WORDS)))
            self._add(code.shuffle_vector(counts, counts, picks))

    def _add(self, counts: Value) -> None:
        if counts.type not in self._sums:
            self._sums[counts.type] = self.code.zeroed(counts.type)
        self.code.increase(self._sums[counts.type], counts)

    def close(self) -> None:
        """Add the cycle's counts to the totals, which stay vectors for Python to add up."""
        for kind, counts in self._sums.items():
            words = getattr(kind, "count", 1)
            total = self.code.counter(f"toggles.{self._block}.{words}", words)
            self.code.increase(total, self.code.get(counts, kind))


class Event:
    """Counts something over one cycle, and notes the first and last cycles on which it happens."""

    def __init__(self, code: Code, name: str) -> None:
        self.code, self._name = code, name
        self._count = code.variable(i64(0))

    def count(self, flags: Value) -> None:
        self.code.increase(self._count, self.code.resize(self.code.popcount(flags), I64))

    def close(self) -> None:
        code, count = self.code, self.code.get(self._count)
        total, first, last = (
            code.counter(f"event.{self._name}.{part}") for part in ("count", "first", "last")
        )
        with code.if_then(code.icmp_unsigned("!=", count, i64(0))):
            cycle, before = code.get(code.counter("cycle")), code.get(total)
            with code.if_then(code.icmp_unsigned("==", before, i64(0)), likely=False):
                code.put(cycle, first)
            code.put(cycle, last)
            code.put(code.add(before, count), total)
