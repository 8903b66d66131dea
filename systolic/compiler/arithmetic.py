"""Integer arithmetic with no branches, on numbers that are known now or only when C code runs.

The compiler calculates with operators and these functions alone. Given integers, it gives a
program. Given `Unknown`s, it gives the same program with expressions for its values, and the C
driver is printed from those.
"""

from abc import ABC, abstractmethod
from typing import Any

# An integer, a bool or an `Unknown`.
Number = Any


class Unknown(ABC):
    """A number with +, −, ×, comparisons, and //, %, & and | of non-negative numbers."""

    @abstractmethod
    def choose(self, if_true: Number, if_false: Number) -> Number: ...


def choose(condition: Number, if_true: Number, if_false: Number) -> Number:
    if condition.__class__ in (bool, int):
        return if_true if condition else if_false
    return condition.choose(if_true, if_false)


def least(first: Number, *others: Number) -> Number:
    for other in others:
        first = choose(other < first, other, first)
    return first


def most(first: Number, second: Number) -> Number:
    return choose(second > first, second, first)


def parts(size: Number, part: Number) -> Number:
    """How many parts it takes to cover a size. Unlike `ceil_div`, it divides no negative number."""
    return (size - 1) // part + 1


def evened(size: Number, part: Number) -> Number:
    """The smallest part that covers the size in no more parts than `part` does."""
    # `least` changes nothing, but shows that an unknown result is small, so C can use 32 bits.
    return least(parts(size, parts(size, part)), part)


def last_part(size: Number, part: Number) -> Number:
    return (size - 1) % part + 1
