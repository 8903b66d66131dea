"""The base class of FPGA families, which describes their PLL, primitives, tools and limits."""

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any, ClassVar

from amaranth import Cat, Instance, Module, Signal, Value

from ...hdl.design import Design
from ...hdl.errors import InputError
from ...hdl.integers import ceil_div
from ...hdl.pipeline import delay
from ...hdl.primitives import Dsps, Ram
from ..timing import meets_timing


@dataclass(frozen=True)
class Pll:
    """A PLL that divides its reference by `pre`, multiplies by `multiply` and divides by `post`."""

    reference_hz: float
    pre: int
    multiply: int
    post: int

    @property
    def detector_hz(self) -> float:
        return self.reference_hz / self.pre

    @property
    def vco_hz(self) -> float:
        return self.detector_hz * self.multiply

    @property
    def output_hz(self) -> float:
        return self.vco_hz / self.post


class Family(ABC):
    """An FPGA family.

    The engine is elaborated with the family as its Amaranth platform. The blocks in
    `hdl.primitives` then call `get_ram`, `get_dsps` and `get_lut` for their vendor-specific
    implementations.
    """

    nextpnr: ClassVar[str]
    synthesis_options: ClassVar[str]
    # These Yosys commands run just before it maps the flip-flops to the family's.
    flip_flop_commands: ClassVar[str] = ""
    placer_options = ""
    bitstream_suffix: ClassVar[str]
    # This maps the name of each resource in reports to nextpnr's cell type.
    resources: ClassVar[Mapping[str, str]]
    # nextpnr does not check these maximum frequencies. The limit for `luts` is the clock tree's.
    limits_hz: Mapping[str, float]
    # This maps a nextpnr cell type to its real clock-to-output delay, if nextpnr's is too short.
    clock_to_output_ns: ClassVar[Mapping[str, float]] = {}
    # A DSP block takes operands of up to `dsp_bits`, or makes `dsp_byte_products` 8×8 products.
    dsp_bits: ClassVar[int]
    dsp_byte_products: ClassVar[int] = 1
    # This maps each width of a block RAM to its depth.
    block_ram_words: ClassVar[Mapping[int, int]]
    # These latencies are the minimum values of a design's `read_cycles` and `dsp_cycles`.
    block_ram_cycles: ClassVar[int] = 1
    dsp_cycles: ClassVar[int] = 1
    # This Verilog file has simulation models of the primitives for which Yosys has none.
    own_models: ClassVar[Path | None] = None
    # These are the ranges of the PLL's phase detector, VCO, output and output divider.
    detector_hz: ClassVar[tuple[float, float]]
    vco_hz: ClassVar[tuple[float, float]]
    min_output_hz: ClassVar[float]
    post_dividers: ClassVar[tuple[int, ...]]

    def pll(self, reference_hz: float, wanted_hz: float, limit_hz: float = math.inf) -> Pll:
        """The settings for the fastest clock up to `wanted_hz` that meets timing at `limit_hz`.

        Among settings for the same clock, the fastest phase detector and then VCO are preferred.
        """
        if not (settings := list(self._settings(reference_hz))):
            raise InputError(f"the PLL cannot use a reference clock of {reference_hz / 1e6:g} MHz")
        # A clock is usually quoted to the nearest 10 kHz: 233.33 MHz means 700 ÷ 3.
        most_hz = round(wanted_hz + 5e3)
        slow_enough = (pll for pll in settings if pll.output_hz <= most_hz)
        allowed = [pll for pll in slow_enough if meets_timing(pll.output_hz, limit_hz)]
        if not allowed:
            slowest = min(pll.output_hz for pll in settings)
            raise InputError(f"the PLL cannot go below {slowest / 1e6:g} MHz")
        return max(allowed, key=lambda pll: (round(pll.output_hz), pll.detector_hz, pll.vco_hz))

    def _settings(self, reference_hz: float) -> Iterator[Pll]:
        """Every setting of the dividers that keeps the PLL within its specified ranges."""
        for pre, multiply, post in product(range(1, 17), range(1, 129), self.post_dividers):
            detector_hz = reference_hz / pre
            if _within(detector_hz, self.detector_hz) and _within(
                detector_hz * multiply, self.vco_hz
            ):
                pll = Pll(reference_hz, pre, multiply, post)
                if pll.output_hz >= self.min_output_hz:
                    yield pll

    def synthesis(self) -> tuple[str, str]:
        """The options of Yosys's synthesis command, and the script that must follow it."""
        options, name = self.synthesis_options, self.nextpnr.removeprefix("nextpnr-")
        rest = f"{self.flip_flop_commands}\nsynth_{name} {options} -run map_ffs:"
        return f"{options} -run :map_ffs", rest

    @abstractmethod
    def add_pll(self, m: Module, pll: Pll, pin: Any, clock: Signal, locked: Signal) -> None:
        """Drive `clock` and `locked` from the reference on `pin`."""

    @abstractmethod
    def get_lut(self, table: int, index: Value, bit: Value) -> Instance:
        """A LUT4 that drives `bit` with bit `index` of `table`, and that synthesis must keep."""

    @abstractmethod
    def add_block_ram(self, m: Module, name: str, ram: Ram, bits: int, data: Value) -> Value:
        """Add one block RAM that stores `data`, a slice of `ram`'s word that is `bits` wide.

        Returns the read data, which has a latency of `block_ram_cycles`.
        """

    @abstractmethod
    def get_dsps(self, dsps: Dsps) -> Module:
        """Implement `dsps` in the family's DSP blocks, with the portable version's latency."""

    def get_ram(self, ram: Ram) -> Module:
        """Implement `ram` in block RAMs side by side, with the portable version's latency."""
        m, bits = Module(), self.block_ram_bits(ram.words)
        parts = (ram.data[low:][:bits] for low in range(0, ram.bits, bits))
        word = Cat(self.add_block_ram(m, f"block{n}", ram, bits, x) for n, x in enumerate(parts))
        m.d.comb += ram.word.eq(
            delay(m, "word", word[: ram.bits], ram.cycles - self.block_ram_cycles)
        )
        return m

    def block_ram_bits(self, words: int) -> int:
        """The greatest width at which one block RAM holds this many words."""
        return max(bits for bits, most in self.block_ram_words.items() if words <= most)

    def memories(self, bits: int, words: int) -> Counter[str]:
        """The RAM blocks, by kind, that a memory of this width and depth uses."""
        if words > max(self.block_ram_words.values()):
            # Block RAMs are not cascaded in depth, so ask for a resource that no chip has.
            return Counter(deeper_block_rams=1)
        return Counter(block_rams=ceil_div(bits, self.block_ram_bits(words)))

    def tighten(self, module: dict[str, Any]) -> None:  # noqa: B027
        """Optimise the synthesised netlist, a Yosys JSON module, in place before nextpnr runs."""

    def products_per_dsp(self, design: Design) -> int:
        """How many products one DSP block makes per cycle, or 0 if the operands are too wide."""
        widest = max(design.a.bits, design.b.bits)
        return self.dsp_byte_products if widest <= 8 else int(widest <= self.dsp_bits)


def _within(value: float, bounds: tuple[float, float]) -> bool:
    return bounds[0] <= value <= bounds[1]
