"""Builds the three units' programs together, as one nest of loops in the order of the work."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from ..hdl.design import Design
from ..hdl.engine.instructions import CONTROL_FIELDS, Op, Unit, fields
from .arithmetic import Number, choose

_LEVELS = CONTROL_FIELDS["loops"]


class When(NamedTuple):
    """Holds if each of the `loops`, a sum of their `bit`s, is on its first or `last` iteration."""

    loops: Number = 0
    last: bool = False


ALWAYS = When()


class Ragged(NamedTuple):
    """A value that is `usual`, except at an `edge` of a matrix."""

    usual: Number
    at_edge: Number
    edge: When

    def less(self, amount: int) -> "Ragged":
        return Ragged(self.usual - amount, self.at_edge - amount, self.edge)


class Word(NamedTuple):
    """A word of `unit`'s program. `loops` has bit 0 for the innermost loop around it.

    A program with unknown values has the word only if `present` is not 0.
    """

    unit: Unit
    op: Op
    operand: int = 0
    value: Number = 0
    last: bool = False
    loops: Number = 0
    present: Number = True

    @property
    def control(self) -> Number:
        control, scale = 0, 1
        parts = self.op.value, int(self.operand), int(self.last), self.loops
        for part, bits in zip(parts, CONTROL_FIELDS.values(), strict=True):
            control, scale = control + part * scale, scale << bits
        return control


@dataclass(eq=False)
class Loop:
    """A loop of each unit that has a word in its `body`. `counts` are its `COUNT` words."""

    bit: int
    present: Number = True
    counts: list[Word] = field(default_factory=list)
    body: "list[Word | Loop]" = field(default_factory=list)
    units: set[Unit] = field(default_factory=set)
    strides: list[tuple[Unit, str, Number]] = field(default_factory=list)

    @property
    def first(self) -> When:
        return When(self.bit)

    @property
    def last(self) -> When:
        return When(self.bit, last=True)

    def step(self, unit: Unit, name: str, stride: Number) -> None:
        """Move a field by `stride` after each iteration, and put it back after the loop."""
        self.strides.append((unit, name, stride))

    def words(self, unit: Unit) -> Iterator[Word]:
        for item in self.body:
            if isinstance(item, Word):
                if item.unit is unit:
                    yield item
            elif unit in item.units:
                yield from (word._replace(unit=unit) for word in item.counts)
                yield Word(unit, Op.LOOP, present=item.present)
                yield from item.words(unit)
                yield Word(unit, Op.NEXT, present=item.present)


class Program:
    """A program under construction. Each `wait` must come after the signal that ends it."""

    def __init__(self, design: Design) -> None:
        self.design, self.root = design, Loop(1 << _LEVELS)
        self._open, self._present = [self.root], True
        self._indexes = {x: {name: n for n, name in enumerate(fields(design, x))} for x in Unit}

    def words(self, unit: Unit) -> list[Word]:
        return [*self.root.words(unit), Word(unit, Op.END)]

    def _word(self, unit: Unit, op: Op, index: int, value: Number, when: When) -> Word:
        loops = when.loops // self._open[-1].bit
        return Word(unit, op, index, value, when.last, loops, self._present)

    def _emit(
        self, unit: Unit, op: Op, index: int, value: Number, when: When, needed: Number = True
    ) -> None:
        if (present := self._present & needed) is not False:
            loop = self._open[-1]
            loop.body.append(
                Word(unit, op, index, value, when.last, when.loops // loop.bit, present)
            )
            loop.units.add(unit)

    @contextmanager
    def only_if(self, condition: Number) -> Iterator[None]:
        """The program has the words inside only if this comparison holds."""
        outer, self._present = self._present, self._present & condition
        yield
        self._present = outer

    def set(self, unit: Unit, **values: Number | Ragged) -> None:
        for name, value in values.items():
            index = self._indexes[unit][name]
            if isinstance(value, Ragged):
                self._emit(unit, Op.SET, index, value.usual, ALWAYS)
                self._emit(
                    unit, Op.SET, index, value.at_edge, value.edge, value.at_edge != value.usual
                )
            else:
                self._emit(unit, Op.SET, index, value, ALWAYS)

    def override(self, unit: Unit, name: str, value: Number, when: When) -> None:
        self._emit(unit, Op.SET, self._indexes[unit][name], value, when)

    def add(self, unit: Unit, name: str, amount: Number, when: When = ALWAYS) -> None:
        self._emit(unit, Op.ADD, self._indexes[unit][name], amount, when, amount != 0)

    def wrap(self, unit: Unit, name: str, amount: Number, when: When = ALWAYS) -> None:
        self._emit(unit, Op.WRAP, self._indexes[unit][name], amount, when)

    def run(self, unit: Unit, buffer: int = 0, when: When = ALWAYS) -> None:
        self._emit(unit, Op.RUN, buffer, 0, when)

    def wait(self, unit: Unit, peer: Unit, when: When = ALWAYS) -> None:
        self._emit(unit, Op.WAIT, peer, -1, when)

    def lead(self, unit: Unit, peer: Unit, waits: Number) -> None:
        """Let this many of the unit's waits for `peer` pass with no signal."""
        self._emit(unit, Op.WAIT, peer, waits, ALWAYS)

    def signal(self, unit: Unit, peer: Unit) -> None:
        self._emit(unit, Op.SIGNAL, peer, 0, ALWAYS)

    @contextmanager
    def loop(self, count: Number | Ragged) -> Iterator[Loop]:
        usual, at_edge, edge = count if isinstance(count, Ragged) else (count, count, ALWAYS)
        outer = self._open[-1]
        loop = Loop(outer.bit >> 1, self._present)
        loop.counts.append(self._word(Unit.COMPUTE, Op.COUNT, 0, usual - 2, ALWAYS))
        if isinstance(count, Ragged):
            word = self._word(Unit.COMPUTE, Op.COUNT, 0, at_edge - 2, edge)
            if (present := word.present & (at_edge != usual)) is not False:
                loop.counts.append(word._replace(present=present))
        self._open.append(loop)
        yield loop
        strides = [(unit, name, choose(usual > 1, x, 0)) for unit, name, x in loop.strides]
        for unit, name, stride in strides:
            self.add(unit, name, stride)
        self._open.pop()
        if loop.units:
            outer.body.append(loop)
            outer.units |= loop.units
        for unit, name, stride in strides:
            self.add(unit, name, -usual * stride)
            if isinstance(count, Ragged):
                self.add(unit, name, (usual - at_edge) * stride, edge)
