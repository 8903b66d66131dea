"""The energy bill: the events counted on a run's signals, and what they cost."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self, TypeVar

from ..hdl.design import Design
from ..hdl.shells import TorusShell
from .technology import Technology

if TYPE_CHECKING:
    from .machine import Machine


def job_cycles(machine: "Machine", design: Design) -> int:
    """Count the cycles from the first read (an engine's first read request) to the last result."""
    reads, writes = (["ar_bursts"], "stores") if design.is_engine else (["a", "b"], "c")
    return machine.event(writes).last - min(machine.event(name).first for name in reads) + 1


def rival_counts(machine: "Machine", design: Design) -> dict[str, int]:
    events = {"tiled": ["bank_reads", "conflicts"], "cannon": ["steps", "align_cycles"]}
    return {name: machine.event(name).count for name in events.get(design.name, [])}


@dataclass(frozen=True, kw_only=True)
class Events:
    """Counts of elements, except `dram_bits`. A hop is a valid operand moving between cells."""

    a_reads: int
    b_reads: int
    parameter_reads: int
    dram_writes: int
    dram_bits: int
    a_sram_reads: int
    b_sram_reads: int
    a_sram_writes: int
    b_sram_writes: int
    a_hops: int
    b_hops: int

    @classmethod
    def observed(cls, machine: "Machine", design: Design) -> Self:
        def count(*events: str) -> int:
            return sum(machine.event(event).count for event in events)

        arrivals, supply = "{}_arrivals", "{}_sram_reads" if design.on_chip_bytes else "{}"
        if isinstance(design.shell, TorusShell):
            arrivals, supply = "{}_sram_writes", "{}"
        if design.is_engine:
            dram_bits = 8 * count("bytes_in", "bytes_out")
        else:
            dram_bits = count("a") * design.a.bits + count("b") * design.b.bits
            dram_bits += count("c") * design.sum.bits
        # An operand's first arrival in a cell is from the feeder. Each later one is a hop.
        hops = {f"{x}_hops": count(arrivals.format(x)) - count(supply.format(x)) for x in "ab"}
        sram = [f"{x}_sram_{access}" for x in "ab" for access in ("reads", "writes")]
        return cls(
            a_reads=count("a"),
            b_reads=count("b"),
            parameter_reads=count("bias", "scale"),
            dram_writes=count("c"),
            dram_bits=dram_bits,
            **{name: count(name) for name in sram},
            **hops,
        )

    @property
    def dram_reads(self) -> int:
        return self.a_reads + self.b_reads + self.parameter_reads

    @property
    def sram_reads(self) -> int:
        return self.a_sram_reads + self.b_sram_reads

    @property
    def sram_writes(self) -> int:
        return self.a_sram_writes + self.b_sram_writes

    @property
    def hops(self) -> int:
        return self.a_hops + self.b_hops

    def to_dict(self) -> dict[str, int]:
        totals = "dram_reads", "hops", "sram_reads", "sram_writes"
        return {name: getattr(self, name) for name in totals} | vars(self)


def operand_prices(design: Design, technology: Technology) -> dict[tuple[str, str], float]:
    """Return the picojoules to move one element, by the kind of move and the matrix."""
    sram = technology.scratchpad_pj_per_bit(design.on_chip_bytes)
    if isinstance(design.shell, TorusShell):
        sram = technology.memory_pj_per_bit(design.on_chip_bytes / design.cells / 2)
    prices = {}
    for name, coding in ("a", design.a_coding), ("b", design.b_coding):
        prices["reads", name] = coding.kind.bits * technology.dram_pj_per_bit
        prices["sram_reads", name] = coding.kind.bits * sram
        prices["hops", name] = coding.type.bits * technology.hop_pj_per_bit
    return prices


@dataclass(frozen=True, kw_only=True)
class Energy:
    """Energy in picojoules. `cells` covers all the logic, and is priced from toggles.

    `operand_movement` prices operand reads and hops at a flat rate, as the worked example does. It
    overlaps the other fields, so `total` leaves it out.
    """

    dram: float
    sram: float
    cells: float
    operand_movement: float

    @classmethod
    def priced(
        cls, design: Design, technology: Technology, events: Events, cells_pj: float
    ) -> Self:
        prices = operand_prices(design, technology)
        dram = events.dram_bits * technology.dram_pj_per_bit
        sram = (events.a_sram_reads + events.a_sram_writes) * prices["sram_reads", "a"]
        sram += (events.b_sram_reads + events.b_sram_writes) * prices["sram_reads", "b"]
        movement = sum(getattr(events, f"{x}_{move}") * pj for (move, x), pj in prices.items())
        return cls(dram=dram, sram=sram, cells=cells_pj, operand_movement=movement)

    @property
    def total(self) -> float:
        return self.dram + self.sram + self.cells

    def to_dict(self) -> dict[str, float]:
        return {"total": self.total} | vars(self)


_Bill = TypeVar("_Bill", Events, Energy)


def added(parts: Sequence[_Bill], counts: Sequence[int] | None = None) -> _Bill:
    """Add the parts field by field, each multiplied by its count."""
    pairs = list(zip(parts, counts or [1] * len(parts), strict=True))
    fields = {name: sum(vars(x)[name] * count for x, count in pairs) for name in vars(parts[0])}
    return type(parts[0])(**fields)
