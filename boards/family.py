"""What differs between FPGA families: the PLL, the synthesis options and the limits."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any, ClassVar

from amaranth import Instance, Module, Signal
from amaranth.lib import io

from ..hdl.errors import InputError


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
    nextpnr: ClassVar[str]
    synthesis_options: ClassVar[str]
    placer_options: ClassVar[str] = ""
    bitstream_suffix: ClassVar[str]
    # Our names for nextpnr's resources.
    resources: ClassVar[Mapping[str, str]]
    # What the silicon allows, and nextpnr does not check, for designs that use each resource.
    limits_hz: ClassVar[Mapping[str, float]]
    detector_hz: ClassVar[tuple[float, float]]
    vco_hz: ClassVar[tuple[float, float]]
    min_output_hz: ClassVar[float]
    post_dividers: ClassVar[tuple[int, ...]]

    def pll(self, reference_hz: float, wanted_hz: float) -> Pll:
        """The fastest clock that is no faster than the one wanted."""
        # A clock is usually quoted to 10 kHz: 233.33 MHz means 700 ÷ 3.
        slower = [pll for pll in self._settings(reference_hz) if pll.output_hz < wanted_hz + 5e3]
        if not slower:
            slowest = min(pll.output_hz for pll in self._settings(reference_hz))
            raise InputError(f"the PLL cannot go below {slowest / 1e6:g} MHz")
        return max(slower, key=lambda pll: (pll.output_hz, pll.detector_hz, pll.vco_hz))

    def _settings(self, reference_hz: float) -> Iterator[Pll]:
        for pre, multiply, post in product(range(1, 17), range(1, 129), self.post_dividers):
            detector_hz = reference_hz / pre
            if _within(detector_hz, self.detector_hz) and _within(
                detector_hz * multiply, self.vco_hz
            ):
                pll = Pll(reference_hz, pre, multiply, post)
                if pll.output_hz >= self.min_output_hz:
                    yield pll

    @abstractmethod
    def add_pll(self, m: Module, pll: Pll, pin: Any, clock: Signal, locked: Signal) -> None:
        """Drive `clock` and `locked` from the reference on `pin`."""


def _within(value: float, bounds: tuple[float, float]) -> bool:
    return bounds[0] <= value <= bounds[1]


class Ice40UltraPlus(Family):
    """Limits are from the data sheet, FPGA-DS-02008."""

    # Eight flip-flops share one enable. A weight's own LUTs are free to hold it, and pack better.
    synthesis_options = "-dffe_min_ce_use 16"
    nextpnr = "nextpnr-ice40"
    bitstream_suffix = ".bin"
    resources: ClassVar = {"luts": "ICESTORM_LC", "block_rams": "ICESTORM_RAM"}
    limits_hz: ClassVar = {"luts": 185e6, "block_rams": 150e6}
    detector_hz = 10e6, 133e6
    vco_hz = 533e6, 1066e6
    min_output_hz = 16e6
    post_dividers = 2, 4, 8, 16, 32, 64

    def add_pll(self, m: Module, pll: Pll, pin: Any, clock: Signal, locked: Signal) -> None:
        filter_range = 1 + sum(pll.detector_hz >= mhz * 1e6 for mhz in (17, 26, 44, 66, 101))
        m.submodules.pll = Instance(
            "SB_PLL40_PAD",
            p_FEEDBACK_PATH="SIMPLE",
            p_DIVR=pll.pre - 1,
            p_DIVF=pll.multiply - 1,
            p_DIVQ=pll.post.bit_length() - 1,
            p_FILTER_RANGE=filter_range,
            i_PACKAGEPIN=pin.io,
            i_RESETB=1,
            i_BYPASS=0,
            o_PLLOUTGLOBAL=clock,
            o_LOCK=locked,
        )


class Ecp5(Family):
    """Speed grade 6. Limits follow from the minimum pulse widths in Project Trellis."""

    # Inferred block RAM has no output register and stops near 145 MHz, so memories go in LUTs.
    synthesis_options = "-nowidelut -nobram"
    placer_options = "--placer-heap-timingweight 30 --tmg-ripup"
    nextpnr = "nextpnr-ecp5"
    bitstream_suffix = ".bit"
    resources: ClassVar = {
        "luts": "TRELLIS_COMB",
        "flip_flops": "TRELLIS_FF",
        "lut_rams": "TRELLIS_RAMW",
        "block_rams": "DP16KD",
        "dsps": "MULT18X18D",
    }
    limits_hz: ClassVar = {"luts": 257e6, "block_rams": 212e6}
    detector_hz = 10e6, 400e6
    vco_hz = 400e6, 800e6
    min_output_hz = 10e6
    post_dividers = tuple(range(1, 129))

    def add_pll(self, m: Module, pll: Pll, pin: Any, clock: Signal, locked: Signal) -> None:
        m.submodules.reference = reference = io.Buffer(io.Direction.Input, pin)
        # CLKOP only closes the loop, which leaves CLKOS free to divide the VCO by any number.
        feedback = Signal()
        m.submodules.pll = Instance(
            "EHXPLLL",
            a_ICP_CURRENT="12",
            a_LPF_RESISTOR="8",
            a_MFG_ENABLE_FILTEROPAMP="1",
            a_MFG_GMCREF_SEL="2",
            p_FEEDBK_PATH="CLKOP",
            p_CLKI_DIV=pll.pre,
            p_CLKFB_DIV=1,
            p_CLKOP_ENABLE="ENABLED",
            p_CLKOP_DIV=pll.multiply,
            p_CLKOP_CPHASE=pll.multiply - 1,
            p_CLKOS_ENABLE="ENABLED",
            p_CLKOS_DIV=pll.post,
            p_CLKOS_CPHASE=pll.post - 1,
            i_CLKI=reference.i,
            i_CLKFB=feedback,
            i_RST=0,
            i_STDBY=0,
            o_CLKOP=feedback,
            o_CLKOS=clock,
            o_LOCK=locked,
        )
