"""Finds which changes can affect each module of the scalar logic, so that the others can sleep.

Most of an engine's modules are waiting on most cycles. A module's next state is a function of what
it reads, so it need be evaluated again only after one of those things has changed.
"""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from ..netlist.graph import Module, Op, Word, in_order

# A set of modules is a mask in one machine word.
_MOST_MODULES = 64


class Wakes(NamedTuple):
    """The modules that a change `always` wakes, and those that it wakes only `if_enabled`.

    The second kind read it only as the data of registers with an enable, so it cannot affect them
    while all their enables are low.
    """

    always: int = 0
    if_enabled: int = 0


@dataclass(frozen=True)
class Sleepers:
    """The names of each module's registers, and whom each register, input and memory wakes."""

    modules: list[list[str]]
    registers: dict[str, Wakes]
    inputs: dict[Word, Wakes]
    memories: dict[str, Wakes]


def sleepers(top: Module) -> Sleepers:
    by_path = defaultdict(list)
    for name, register in top.registers.items():
        by_path[register.path].append(name)
    modules: list[list[str]] = [[] for _ in range(min(len(by_path), _MOST_MODULES))]
    for index, names in enumerate(by_path.values()):
        modules[index % _MOST_MODULES] += names

    found: dict[Op, defaultdict] = {x: defaultdict(Wakes) for x in (Op.REGISTER, Op.INPUT, Op.READ)}
    for index, names in enumerate(modules):
        registers = [top.registers[name] for name in names]
        deciding = (word for x in registers for word in x.enables or [x.next])
        for kind, roots in enumerate((deciding, (x.next for x in registers))):
            for word in (word for word in in_order(roots) if word.op in found):
                wakes, key = found[word.op], word if word.op is Op.INPUT else word.name
                masks = list(wakes[key])
                masks[kind] |= 1 << index
                wakes[key] = Wakes(masks[0], masks[1] & ~masks[0])
    return Sleepers(modules, *found.values())
