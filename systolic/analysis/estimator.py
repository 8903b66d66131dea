"""The estimate for one product: its cycles, its traffic and its energy."""

import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from ..compiler.blocking import best_blocking
from ..compiler.job import aligned_strides
from ..compiler.product import Product, compile_product, matrices
from ..hdl.array_parameters import ENTRY_CYCLES
from ..hdl.design import Design
from ..hdl.engine.instructions import Buffer
from ..hdl.errors import InputError
from ..hdl.integers import IntType, ceil_div
from ..sim.bill import Energy, Events
from ..sim.technology import Technology
from .timing import Timing
from .transfers import bus_bytes_of


@dataclass(frozen=True)
class Estimator:
    """With no `bandwidth`, it is a bare core whose streams never wait."""

    design: Design
    technology: Technology
    bandwidth: int | None
    latency: int = 0

    def __post_init__(self) -> None:
        design, technology = self.design, self.technology
        unknown = {
            f"--dataflow {design.name}": not design.is_systolic,
            "a board's engine": design.is_linked,
            "a multiplier of your own": design.custom,
            "a bare core with --bandwidth or --latency": not design.is_engine
            and (self.bandwidth or self.latency),
            "the cells of a Liberty file": technology.is_liberty,
        }
        for name in (name for name, is_asked in unknown.items() if is_asked):
            raise InputError(f"there is no estimate for {name}: simulate it")

    def __call__(self, m: int, k: int, n: int) -> tuple[int, Events, Energy]:
        design = self.design
        design.require_k(k)
        a_uses = m * k * ceil_div(n, design.cols)
        if design.is_engine:
            cycles, passes, a_reads, b_reads, bits = self._on_the_engine(m, k, n)
        else:
            cycles, passes = _core_cycles(design, m, k, n), ceil_div(m, design.block_rows)
            a_reads, b_reads = a_uses, k * n * passes
            bits = a_reads * design.a.bits + b_reads * design.b.bits + m * n * design.sum.bits
        b_uses = k * n * passes
        b_hops = b_uses * (design.rows - 1)
        if design.weight_stationary:
            # A weight goes only as far as its own row.
            tiles, rest = divmod(k, design.rows)
            b_hops = n * passes * (tiles * design.rows * (design.rows - 1) + rest * (rest - 1)) // 2
        events = Events(
            a_reads=a_reads,
            b_reads=b_reads,
            parameter_reads=0,
            dram_writes=m * n,
            dram_bits=bits,
            a_sram_reads=a_uses * design.is_engine,
            b_sram_reads=b_uses * design.is_engine,
            a_sram_writes=a_reads * design.is_engine,
            b_sram_writes=b_reads * design.is_engine,
            a_hops=a_uses * (design.cols - 1),
            b_hops=b_hops,
        )
        prices = _typical()[design.dataflow][design.multiplier]
        work = zip(prices, logic_work(design, m * k * n, cycles, events), strict=True)
        logic_pj = self.technology.mac_pj(design) * sum(price * amount for price, amount in work)
        return cycles, events, Energy.priced(design, self.technology, events, logic_pj)

    def _on_the_engine(self, m: int, k: int, n: int) -> tuple[int, int, int, int, int]:
        """Cycles, the blocks of rows, the reads of A and of B, and the bits on the bus."""
        design, product, bus_bytes = (
            self.design,
            Product(m=m, k=k, n=n),
            self.design.shell.bus_bytes,
        )
        blocking = best_blocking(design, m, k, n)
        held = matrices(design, product, blocking)
        strides = {buffer: aligned_strides(matrix, bus_bytes) for buffer, matrix in held.items()}
        program = compile_product(design, product, blocking, strides)
        cycles = Timing(program, self.bandwidth or bus_bytes, self.latency).cycles()

        down, across = ceil_div(m, blocking.rows), ceil_div(n, blocking.bands * design.cols)
        kept, passing = (across, down) if blocking.keeps_b else (down, across)
        each = ceil_div(kept, blocking.group), 1 if blocking.holds else passing
        a_times, b_times = each if blocking.keeps_b else each[::-1]
        size_bytes = 0
        for buffer, times in (Buffer.A, a_times), (Buffer.B, b_times), (Buffer.C, 1):
            rows, columns, element_bytes, segment = held[buffer]
            whole, rest = divmod(columns, segment)
            row = whole * bus_bytes_of(segment * element_bytes, bus_bytes)
            size_bytes += times * rows * (row + bus_bytes_of(rest * element_bytes, bus_bytes))
        passes = down if design.weight_stationary else ceil_div(m, design.rows)
        return cycles, passes, m * k * a_times, k * n * b_times, 8 * size_bytes


def _core_cycles(design: Design, m: int, k: int, n: int) -> int:
    rows, across = design.rows, ceil_div(n, design.cols)
    leaving = ENTRY_CYCLES + design.multiplier_cycles + design.cols + 2
    if not design.weight_stationary:
        tiles = ceil_div(m, rows) * across
        return (tiles - 1) * max(k, 2 * rows) + k + leaving + 2 * ((m - 1) % rows) + 1
    tiles = ceil_div(k, rows) * across
    return rows + tiles * max(m, rows) - max(rows - m, 0) + leaving + design.grid_rows - 1


def logic_work(design: Design, macs: int, cycles: int, events: Events) -> list[float]:
    """What the logic's energy is taken to be a sum of, each at its own price."""
    # Each row of A that passes a column leaves it a partial sum.
    work = macs, events.a_hops, events.b_hops, events.a_hops / design.rows, design.cells * cycles
    edges = (design.rows + design.cols) * cycles, cycles
    return [*work, *(amount * design.is_engine for amount in edges)]


def typical_operands(design: Design, m: int, k: int, n: int) -> tuple[np.ndarray, np.ndarray]:
    """Normal about the middle of each type, with a deviation of a sixteenth of its range."""
    rng = np.random.default_rng(0)

    def matrix(kind: IntType, shape: tuple[int, int]) -> np.ndarray:
        drawn = (
            rng.standard_normal(shape, np.float32) * 2**kind.bits / 16
            + (kind.min + kind.max + 1) / 2
        )
        return np.asarray(np.rint(drawn), np.int64).clip(kind.min, kind.max)

    return matrix(design.a, (m, k)), matrix(design.b, (k, n))


@cache
def _typical() -> dict[str, dict[str, list[float]]]:
    return tomllib.loads(Path(__file__).with_name("typical.toml").read_text())
