"""A word-level netlist with one clock, which the compiler and the Verilog exporter both read."""

from collections.abc import Container, Iterable
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from ...hdl.direction import Direction
from ...hdl.errors import InputError


class UnsupportedNetlistError(InputError):
    """The gateware, which can be a user's, has a construct that the compiler does not know."""


class Op(Enum):
    """The operands of arithmetic, logic and comparisons are all equally wide."""

    CONST = auto()  # `number`
    INPUT = auto()  # the module's input, or a grid's output, called `name`
    REGISTER = auto()  # the present value of the register called `name`
    READ = auto()  # memory `name` at an address; it matters only while an enable is high
    SLICE = auto()  # from bit `number` up
    ZERO_EXTEND = auto()
    SIGN_EXTEND = auto()
    CONCAT = auto()  # lowest part first
    NOT = auto()
    AND = auto()
    OR = auto()
    XOR = auto()
    ADD = auto()
    SUB = auto()
    MUL = auto()
    SHIFT_LEFT = auto()  # value, and an unsigned amount of any width
    SHIFT_RIGHT = auto()
    SHIFT_RIGHT_SIGNED = auto()
    EQUAL = auto()
    LESS = auto()  # unsigned
    MUX = auto()  # select, if high, if low


@dataclass(frozen=True, eq=False)
class Word:
    op: Op
    width: int
    args: tuple["Word", ...] = ()
    number: int = 0
    name: str = ""


@dataclass(frozen=True)
class Register:
    """`path` names the submodule that it belongs to."""

    word: Word
    next: Word
    init: int
    path: tuple[str, ...] = ()

    @property
    def enables(self) -> tuple[Word, ...]:
        """The enables, one of which is high whenever the register changes. Empty if it has none."""
        enables, value = [], self.next
        while value.op is Op.MUX:
            enables.append(value.args[0])
            value = value.args[2]
        return tuple(enables) if value is self.word else ()


class Write(NamedTuple):
    address: Word
    data: Word
    enable: Word


@dataclass(frozen=True)
class Memory:
    """A memory that starts at zero. A read on the cycle of a write returns the old word.

    If `is_bank`, it holds operands, and its accesses are priced as scratchpad accesses.
    """

    width: int
    depth: int
    writes: list[Write]
    is_bank: bool = False


@dataclass(frozen=True)
class Port:
    """`lanes` words of `width` bits, side by side."""

    width: int
    lanes: int = 1
    is_input: bool = True


@dataclass(frozen=True)
class Link:
    """One field of a hop, and the cell's ports for it. In a one-row grid either may be None."""

    name: str
    direction: Direction
    input: str | None
    output: str | None


@dataclass(frozen=True)
class Grid:
    """The netlist's form of `hdl.grid.Grid`. `inputs` and `outputs` are keyed by cell port."""

    cell: "Module"
    cell_summary: str
    rows: int
    cols: int
    staircase: bool
    links: list[Link]
    inputs: dict[str, Word]
    outputs: dict[str, Word]

    def lanes(self, link: Link) -> int:
        return self.rows if link.direction is Direction.EAST else self.cols

    def chains(self, link: Link) -> bool:
        """Whether the link joins cell to cell. In a one-row grid, vertical links are only ports."""
        return link.direction is Direction.EAST or self.rows > 1

    @property
    def shared(self) -> list[str]:
        """The inputs that are broadcast to every cell."""
        linked = {link.input for link in self.links}
        return [port for port in self.inputs if port not in linked]


@dataclass(frozen=True)
class Primitive:
    """A vendor primitive: it can be exported but not compiled. Its outputs are `INPUT` words."""

    kind: str
    parameters: dict[str, str]
    inputs: dict[str, Word]
    outputs: dict[str, Word]


@dataclass
class Module:
    """A module, flat except for its grids. The clock is implicit, and the reset is input `rst`."""

    ports: dict[str, Port]
    outputs: dict[str, Word] = field(default_factory=dict)
    registers: dict[str, Register] = field(default_factory=dict)
    memories: dict[str, Memory] = field(default_factory=dict)
    grids: dict[str, Grid] = field(default_factory=dict)
    primitives: dict[str, Primitive] = field(default_factory=dict)
    probes: list[tuple[str, Word]] = field(default_factory=list)
    names: dict[Word, str] = field(default_factory=dict)

    def parts(self) -> list[Grid | Primitive]:
        return [*self.grids.values(), *self.primitives.values()]

    def roots(self) -> list[Word]:
        """List the words that drive outputs, state and parts, once per use. Probes are left out."""
        words = [*self.outputs.values(), *(register.next for register in self.registers.values())]
        words += [word for part in self.parts() for word in part.inputs.values()]
        writes = [write for memory in self.memories.values() for write in memory.writes]
        return words + [word for write in writes for word in write]

    def clocked_reads(self) -> dict[str, Word]:
        """Return the synchronous memory reads, keyed by the register that each one loads."""
        taken = {name: register.next for name, register in self.registers.items()}
        for name, register in self.registers.items():
            if len(register.enables) == 1:
                taken[name] = register.next.args[1]
        return {name: word for name, word in taken.items() if word.op is Op.READ}

    def free_reads(self) -> dict[str, Word]:
        """Return the asynchronous memory reads, each under a generated name."""
        clocked = set(self.clocked_reads().values())
        reads = (x for x in in_order(self.roots()) if x.op is Op.READ and x not in clocked)
        return {f"{read.name}__read{index}": read for index, read in enumerate(reads)}


def in_order(roots: Iterable[Word]) -> list[Word]:
    """List the roots' fan-in cone in topological order, which is the same on every run."""
    done: dict[Word, None] = {}
    pending = [(word, False) for word in roots]
    while pending:
        word, has_operands = pending.pop()
        if has_operands:
            done[word] = None
        elif word not in done:
            pending += [(word, True), *((arg, False) for arg in word.args)]
    return list(done)


def cone(roots: Iterable[Word]) -> set[Word]:
    """Return the combinational fan-in cone: the roots and every word they are computed from."""
    return set(in_order(roots))


def depends_only_on(inputs: Container[str], *words: Word) -> bool:
    """Whether the words are combinational functions of only these inputs and constants."""
    sources = (word for word in cone(words) if not word.args and word.op is not Op.CONST)
    return all(word.op is Op.INPUT and word.name in inputs for word in sources)


def const(width: int, number: int) -> Word:
    return Word(Op.CONST, width, number=number % (1 << width))


def is_const(word: Word, number: int) -> bool:
    return word.op is Op.CONST and word.number == number % (1 << word.width)


def apply(op: Op, *args: Word) -> Word:
    """Apply `op` to operands of equal width, folding constants and double negations."""
    first, last = args[0], args[-1]
    if op is Op.MUX and first.op is Op.CONST:
        return args[1] if first.number else last
    if op is Op.NOT and first.op is Op.NOT:
        return first.args[0]
    for one, other in (first, last), (last, first):
        if op in (Op.ADD, Op.OR, Op.XOR) and is_const(one, 0):
            return other
        if op is Op.AND and (is_const(one, 0) or is_const(other, -1)):
            return one
    return Word(op, 1 if op in (Op.EQUAL, Op.LESS) else last.width, args)
