"""A design at gate level: for each distinct module, a priced circuit and its inputs' sources."""

from dataclasses import dataclass
from enum import StrEnum
from functools import lru_cache

import numpy as np

from ...hdl.design import Design
from ..cache import remembered
from ..compiled import netlist
from ..compiler.layout import CONTROL
from ..liberty.library import Library
from ..netlist.graph import Grid
from .cut import Access, cut
from .feeds import Feeds
from .prices import Electrics, Prices
from .synthesis import Synthesised, synthesise
from .waves import Waves

# These skip Yosys: the scalar logic, and the output stage with its 58-bit multiplier per lane.
_MAPPED_DIRECTLY = {CONTROL, "output", "output_scalers"}


class Level(StrEnum):
    """The categories into which the logic's energy is broken down.

    A gate in the array belongs to the last category, in this order, found in its fan-in cone.
    """

    CONTROL = "control"
    HOPS = "hops"
    MULTIPLIERS = "multipliers"
    ACCUMULATORS = "accumulators"
    OUTPUT_STAGE = "output_stage"
    CLOCK = "clock"
    LEAKAGE = "leakage"


def level_of_block(name: str) -> Level:
    if name.endswith(("_skew", "_intake")):
        return Level.HOPS
    if name.startswith("output"):
        return Level.OUTPUT_STAGE
    if name in ("accumulators", "deskew"):
        return Level.ACCUMULATORS
    return Level.MULTIPLIERS if name == "array" else Level.CONTROL


def _level_in_array(name: str, bits: int) -> Level:
    name = name.removeprefix("mac_")
    if "orders" in name or "rank" in name or (bits == 1 and not name.startswith("multiplier")):
        return Level.CONTROL
    if name.startswith(("a_", "b_")):
        return Level.HOPS
    is_sum = name.startswith(("sum", "result", "partial"))
    return Level.ACCUMULATORS if is_sum else Level.MULTIPLIERS


@dataclass(frozen=True, kw_only=True)
class Block:
    """One distinct module as a priced circuit, with what is needed to simulate its instances.

    `feeds` supplies the nets `sources`. `levels` has the index of each net's `Level`. Each memory
    port in `accesses` is paired with the nets of its enable, or else of its data.
    """

    name: str
    electrics: Electrics
    prices: Prices
    delayed_gates: np.ndarray
    feeds: Feeds
    sources: np.ndarray
    arrivals_ps: np.ndarray
    levels: np.ndarray
    accesses: list[tuple[Access, np.ndarray]]

    @property
    def has_memories(self) -> bool:
        return bool(self.accesses) or self.name.endswith("_banks")

    def waves(self) -> Waves:
        return Waves(self.electrics.circuit, self.delayed_gates, self.sources, self.arrivals_ps)


@lru_cache(maxsize=8)
def blocks_of(design: Design, library: Library) -> list[Block]:
    return remembered("gates", lambda: _blocks(design, library), design, library.digest)


def _blocks(design: Design, library: Library) -> list[Block]:
    top = netlist(design)
    cuts = {name: cut(grid.cell) for name, grid in top.grids.items()} | {CONTROL: cut(top)}
    logics = {name: logic for name, (logic, _) in cuts.items()}
    circuits = synthesise(logics, library, _MAPPED_DIRECTLY)
    return [_block(x, top.grids.get(x), circuits[x], cuts[x][1], library) for x in cuts]


def _block(
    name: str, grid: Grid | None, mapped: Synthesised, accesses: list[Access], library: Library
) -> Block:
    circuit, electrics = mapped.circuit, Electrics(mapped.circuit, library)
    gates = electrics.delayed_gates()
    states = np.concatenate([[], *circuit.states.values()])
    sources = np.concatenate([nets[nets >= 0] for nets in mapped.sources.values()])
    # An input comes from a flip-flop in another module, so it gets the median clock-to-Q delay.
    behind_states = gates["delays_ps"][np.isin(gates["inputs"], states)]
    input_ps = np.median(behind_states) if behind_states.size else 0

    order, levels = list(Level), np.full(circuit.nets, list(Level).index(level_of_block(name)))
    if name == "array":
        levels[:] = 0
        for source, nets in mapped.sources.items():
            levels[nets[nets >= 0]] = order.index(_level_in_array(source, len(nets)))
        levels = circuit.highest(levels)
        computing = gates["output"][gates["arity"] > 1]
        on_operands = computing[levels[computing] == order.index(Level.HOPS)]
        levels[on_operands] = order.index(Level.MULTIPLIERS)
    levels[circuit.clock_rest >= 0] = order.index(Level.CLOCK)

    # The scratchpad's accesses are counted, and priced, as events.
    ports = circuit.cells.outputs | circuit.cells.inputs
    priced = [] if name.endswith("_banks") else accesses
    used_bits = {source: np.flatnonzero(nets >= 0) for source, nets in mapped.sources.items()}
    return Block(
        name=name,
        electrics=electrics,
        prices=electrics.prices(),
        delayed_gates=gates,
        feeds=Feeds.of(name, grid, used_bits),
        sources=sources,
        arrivals_ps=np.where(np.isin(sources, states), 0, input_ps),
        levels=levels,
        accesses=[(access, ports[access.flag or access.data or ""]) for access in priced],
    )
