"""Numbers that are known only when C code runs. Calculating with them records expressions.

Equal expressions are one object, and each knows the range of its values. An expression with one
possible value is folded to a plain integer, so the compiler drops the words that no job needs.
"""

from dataclasses import dataclass, field
from functools import partialmethod
from typing import NoReturn

from .arithmetic import Number, Unknown

Bounds = tuple[int, int]
CHOICE = "?"
COMPARISONS = "<", "<=", "==", "!="


class Trace:
    """The expressions of one calculation."""

    def __init__(self) -> None:
        self._known: dict[tuple[object, ...], Expression] = {}

    def given(self, source: str, low: int, high: int) -> Number:
        """An input, which C reads as `source`, and which is from `low` to `high`."""
        return Expression(self, source, (), low, high)

    def apply(self, op: str, *operands: Number) -> Number:
        if (simpler := _simplified(op, *operands)) is not None:
            return simpler
        low, high = _choice_bounds(*operands) if op == CHOICE else _bounds(op, *operands)
        if low == high:
            return bool(low) if op in (*COMPARISONS, "&", "|") and low in (0, 1) else low
        key = op, *((id(x),) if isinstance(x, Expression) else x for x in operands)
        return self._known.setdefault(key, Expression(self, op, operands, low, high))


@dataclass(frozen=True, eq=False)
class Expression(Unknown):
    """`op` is an operator of C, or the source of an input, which has no `operands`."""

    trace: Trace = field(repr=False)
    op: str
    operands: tuple[Number, ...] = field(repr=False)
    low: int
    high: int

    def _left(self, op: str, other: Number) -> Number:
        return self.trace.apply(op, self, other)

    def _right(self, op: str, other: Number) -> Number:
        return self.trace.apply(op, other, self)

    __add__ = __radd__ = partialmethod(_left, "+")
    __mul__ = __rmul__ = partialmethod(_left, "*")
    __and__ = __rand__ = partialmethod(_left, "&")
    __or__ = __ror__ = partialmethod(_left, "|")
    __sub__, __rsub__ = partialmethod(_left, "-"), partialmethod(_right, "-")
    __floordiv__, __rfloordiv__ = partialmethod(_left, "/"), partialmethod(_right, "/")
    __mod__, __rmod__ = partialmethod(_left, "%"), partialmethod(_right, "%")
    __lt__, __gt__ = partialmethod(_left, "<"), partialmethod(_right, "<")
    __le__, __ge__ = partialmethod(_left, "<="), partialmethod(_right, "<=")
    __eq__, __ne__ = partialmethod(_left, "=="), partialmethod(_left, "!=")

    def __neg__(self) -> Number:
        return self._right("-", 0)

    def __bool__(self) -> NoReturn:
        raise TypeError("the compiler cannot branch on an unknown number: use `choose`")

    def choose(self, if_true: Number, if_false: Number) -> Number:
        return self.trace.apply(CHOICE, self, if_true, if_false)


def bounds(number: Number) -> Bounds:
    return (number.low, number.high) if isinstance(number, Expression) else (number, number)


def _is_same(x: Number, y: Number) -> bool:
    return x is y or (isinstance(x, int) and isinstance(y, int) and x == y)


def _simplified(op: str, x: Number, y: Number, z: Number = None) -> Number:
    """An operand, or a constant, that always equals the result. Otherwise None."""
    is_flag = bounds(x) == (0, 1)
    if op == CHOICE:
        if _is_same(y, z):
            return y
        return x if is_flag and _is_same(y, 1) and _is_same(z, 0) else None
    if x is y and op in COMPARISONS:
        return op in ("<=", "==")
    identities = {"+": 0, "-": 0, "|": 0, "*": 1, "/": 1} | ({"&": 1, "!=": 0} if is_flag else {})
    return x if _is_same(y, identities.get(op)) else None


def _bounds(op: str, x: Number, y: Number) -> Bounds:
    (x_low, x_high), (y_low, y_high) = bounds(x), bounds(y)
    match op:
        case "+":
            return x_low + y_low, x_high + y_high
        case "-":
            return x_low - y_high, x_high - y_low
        case "*":
            corners = [a * b for a in (x_low, x_high) for b in (y_low, y_high)]
            return min(corners), max(corners)
        case "/":
            return max(x_low, 0) // y_high, x_high // max(y_low, 1)
        case "%":
            return 0, min(x_high, y_high - 1)
        case "&":
            return 0, min(x_high, y_high)
        case "|":
            return max(x_low, y_low), (1 << max(x_high, y_high).bit_length()) - 1
        case "<":
            return int(x_high < y_low), int(x_low < y_high)
        case "<=":
            return int(x_high <= y_low), int(x_low <= y_high)
    are_apart = x_high < y_low or y_high < x_low
    return (0, int(not are_apart)) if op == "==" else (int(are_apart), 1)


def _choice_bounds(condition: Expression, x: Number, y: Number) -> Bounds:
    """A choice of the lesser or greater of two numbers has tighter bounds than any other."""
    lows, highs = zip(bounds(x), bounds(y), strict=True)
    if condition.op == "<":
        for pick, pair in (min, (x, y)), (max, (y, x)):
            if all(map(_is_same, condition.operands, pair)):
                return pick(lows), pick(highs)
    return min(lows), max(highs)
