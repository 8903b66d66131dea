"""The bill: what a run did, as observed on its signals, and what that costs."""

from dataclasses import dataclass
from typing import Self

from ..hdl.design import Design
from .machine import Machine
from .technology import Technology

LEAVES_OUT = "the clock tree, leakage, glitches, and the DRAM's own array"


@dataclass(frozen=True, kw_only=True)
class Events:
    """Counts of elements. A hop is a valid operand moving from one cell to the next."""

    a_reads: int
    b_reads: int
    dram_writes: int
    a_hops: int
    b_hops: int

    @classmethod
    def observed(cls, machine: Machine) -> Self:
        a_reads, b_reads, writes, a_arrivals, b_arrivals = (
            machine.event(name).count for name in ("a", "b", "c", "a_arrivals", "b_arrivals")
        )
        # An operand's first arrival in a cell is from the feeder. Each later one is a hop.
        return cls(
            a_reads=a_reads,
            b_reads=b_reads,
            dram_writes=writes,
            a_hops=a_arrivals - a_reads,
            b_hops=b_arrivals - b_reads,
        )

    @property
    def dram_reads(self) -> int:
        return self.a_reads + self.b_reads

    @property
    def hops(self) -> int:
        return self.a_hops + self.b_hops


@dataclass(frozen=True, kw_only=True)
class Energy:
    """Picojoules. `cells` is all the logic, priced from toggles.

    `operand_movement` prices operand reads and hops flat, as the worked example does. It overlaps
    the others, so it is no part of `total`.
    """

    dram: float
    sram: float
    cells: float
    operand_movement: float

    @classmethod
    def priced(cls, design: Design, technology: Technology, events: Events, toggles: int) -> Self:
        read_bits = events.a_reads * design.a.bits + events.b_reads * design.b.bits
        hop_bits = events.a_hops * design.a.bits + events.b_hops * design.biased_b.bits
        reads_pj = read_bits * technology.dram_pj_per_bit
        return cls(
            dram=reads_pj + events.dram_writes * design.sum.bits * technology.dram_pj_per_bit,
            sram=0.0,  # The bare core has no scratchpad.
            cells=toggles * technology.toggle_pj(design),
            operand_movement=reads_pj + hop_bits * technology.hop_pj_per_bit,
        )

    @property
    def total(self) -> float:
        return self.dram + self.sram + self.cells
