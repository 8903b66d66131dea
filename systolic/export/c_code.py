"""Prints traced expressions as C statements, each in the narrowest type that holds its values."""

from ..compiler.arithmetic import Number
from ..compiler.symbolic import CHOICE, Expression, bounds

_NARROW_TYPES = {"uint32_t": (0, 2**32 - 1), "int32_t": (-(2**31), 2**31 - 1)}


def _type(*numbers: Number) -> str:
    """The type that holds them all.

    Bounds can pass 64 bits, because they take M, K and N one at a time. No value does, once the
    result is known to span less than 2³² bytes.
    """
    ends = [end for number in numbers for end in bounds(number)]
    for name, (low, high) in _NARROW_TYPES.items():
        if low <= min(ends) and max(ends) <= high:
            return name
    return "int64_t" if min(ends) < 0 else "uint64_t"


class Body:
    """A function's body. Each expression is declared once, just before its first use."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self._names: dict[int, str] = {}

    def value(self, number: Number, kind: str = "uint32_t") -> str:
        """C for the number as a `kind`. A number that does not fit an unsigned type wraps."""
        if not isinstance(number, Expression):
            if kind == "uint32_t":
                return f"{number % 2**32}u"
            return str(int(number)) if kind == "int32_t" else f"{kind[:-2].upper()}_C({number:d})"
        if id(number) not in self._names:
            text, name = self._spelled_out(number), f"t{len(self._names)}"
            self._names[id(number)] = name
            self.lines.append(f"const {_type(number)} {name} = {text};")
        return _cast(self._names[id(number)], _type(number), kind)

    def condition(self, number: Number) -> str:
        return self.value(number, _type(number))

    def _spelled_out(self, number: Expression) -> str:
        if not number.operands:
            return number.op
        if number.op == CHOICE:
            condition, *options = number.operands
            kind = _type(*options)
            text = "{} ? {} : {}".format(
                self.condition(condition), *(self.value(x, kind) for x in options)
            )
        else:
            kind = _type(number, *number.operands)
            text = f" {number.op} ".join(self.value(x, kind) for x in number.operands)
        return text if kind == _type(number) else _cast(f"({text})", kind, _type(number))


def _cast(text: str, kind: str, wanted: str) -> str:
    return text if kind == wanted else f"({wanted}){text}"
