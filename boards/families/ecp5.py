"""The Lattice ECP5 family: its PLL, block RAM, DSP blocks and frequency limits."""

import math
from pathlib import Path
from typing import Any, ClassVar

from amaranth import Cat, ClockSignal, Const, Instance, Module, Signal, Value
from amaranth.lib import io

from ...hdl.pipeline import delay, register
from ...hdl.primitives import Dsps, LimbProduct, Ram
from . import carry_chains
from .family import Family, Pll

# These limits are by speed grade. The clock tree's and the block RAM's follow from the pulse
# widths in Project Trellis. Lattice rates the DSP blocks of grade 8 at 225 MHz (FPGA-DS-02012,
# Table 3.19), and the other DSP limits are that figure scaled by Trellis's multiplier delays.
_LIMITED = "luts", "block_rams", "dsps"
_LIMITS_HZ = {6: (257e6, 212e6, 177e6), 7: (303e6, 254e6, 198e6), 8: (370e6, 271e6, 225e6)}
_5G_DSP_LIMIT_HZ = 272e6
_ADDRESS_BITS, _PORT_BITS = 14, 18


class Ecp5(Family):
    """An ECP5 of speed grade 6, 7 or 8.

    `is_large` selects the placer's options for the 45F and 85F. `is_5g` is for the LFE5UM5G parts,
    whose DSP blocks are faster.
    """

    synthesis_options = "-nowidelut"
    # The eight flip-flops of a tile share one synchronous reset. On a full chip, one with a reset
    # of its own finds an empty tile only far away, so resets go in LUTs.
    flip_flop_commands = "dffunmap -srst-only"
    nextpnr = "nextpnr-ecp5"
    bitstream_suffix = ".bit"
    resources: ClassVar = {
        "luts": "TRELLIS_COMB",
        "flip_flops": "TRELLIS_FF",
        "block_rams": "DP16KD",
        "dsps": "MULT18X18D",
    }
    dsp_bits = 18
    block_ram_cycles = dsp_cycles = 2
    own_models = Path(__file__).with_name("ecp5_models.v")
    block_ram_words: ClassVar = {1: 16_384, 2: 8192, 4: 4096, 9: 2048, 18: 1024, 36: 512}
    # The PLL's jitter is specified only above 10 MHz at the phase detector (Table 3.22).
    detector_hz = math.nextafter(10e6, math.inf), 400e6
    vco_hz = 400e6, 800e6
    min_output_hz = 10e6
    post_dividers = tuple(range(1, 129))

    def __init__(self, speed_grade: int, *, is_large: bool = False, is_5g: bool = False) -> None:
        # Timing-driven rip-up gains a few per cent on a small chip. On a large chip the critical
        # paths are a few long wires, which only the placer can shorten.
        own = "--placer-heap-critexp 4" if is_large else "--tmg-ripup"
        self.placer_options = f"--placer-heap-timingweight 30 {own}"
        limits_hz = dict(zip(_LIMITED, _LIMITS_HZ[speed_grade], strict=True))
        self.limits_hz = limits_hz | {"dsps": _5G_DSP_LIMIT_HZ} if is_5g else limits_hz

    def add_pll(self, m: Module, pll: Pll, pin: Any, clock: Signal, locked: Signal) -> None:
        m.submodules.reference = reference = io.Buffer(io.Direction.Input, pin)
        # CLKOP is used only for feedback, which leaves CLKOS free to divide the VCO by any number.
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

    def tighten(self, module: dict[str, Any]) -> None:
        outputs = {bit for port in module["ports"].values() for bit in port["bits"]}
        carry_chains.tighten(module["cells"], outputs)

    def get_lut(self, table: int, index: Value, bit: Value) -> Instance:
        inputs = {f"i_{name}": pin for name, pin in zip("ABCD", index, strict=True)}
        return Instance("LUT4", a_keep=1, p_INIT=Const(table, 16), o_Z=bit, **inputs)

    def add_block_ram(self, m: Module, name: str, ram: Ram, bits: int, data: Value) -> Value:
        """Add a DP16KD with its output register on.

        Yosys does not infer that register, and without it the block is limited to about 145 MHz.
        """
        # Wider words leave low address bits unused. At 18 and 36 bits, those are byte enables.
        low_bits = _ADDRESS_BITS - (self.block_ram_words[bits] - 1).bit_length()
        enables = Const((1 << bits // 9) - 1 if bits > 9 else 0, low_bits)
        word = Signal(2 * _PORT_BITS)
        # Port A writes and port B reads. A 36-bit word uses the data pins of both ports.
        m.submodules[name] = Instance(
            "DP16KD",
            p_DATA_WIDTH_A=bits,
            p_DATA_WIDTH_B=bits,
            p_REGMODE_A="OUTREG",
            p_REGMODE_B="OUTREG",
            **dict.fromkeys(["i_CLKA", "i_CLKB"], ClockSignal()),
            **dict.fromkeys(["i_WEA", "i_CEB", "i_OCEA", "i_OCEB"], 1),
            **dict.fromkeys(["i_WEB", "i_RSTA", "i_RSTB"], 0),
            i_CEA=ram.write,
            **_pins("i_CSA", Const(0), 3),
            **_pins("i_CSB", Const(0), 3),
            **_pins("i_ADA", Cat(enables, ram.write_address), _ADDRESS_BITS),
            **_pins("i_ADB", Cat(Const(0, low_bits), ram.address), _ADDRESS_BITS),
            **_pins("i_DIA", data, _PORT_BITS),
            **_pins("i_DIB", data[_PORT_BITS:], _PORT_BITS),
            **_pins("o_DOA", word, _PORT_BITS),
            **_pins("o_DOB", word[_PORT_BITS:], _PORT_BITS),
        )
        return word if bits > _PORT_BITS else word[_PORT_BITS:][:bits]

    def get_dsps(self, dsps: Dsps) -> Module:
        """Make each product in a DSP block.

        Four multipliers share four clock enables, one of which is always on. That is too few for
        each to hold its own weight, so B is held in flip-flops outside the block.
        """
        m, cycles = Module(), dsps.design.dsp_cycles - self.dsp_cycles
        for index, (a, b, product) in enumerate(zip(dsps.a, dsps.b, dsps.products, strict=True)):
            held = register(m, "a", a), register(m, "b", b, enable=dsps.take_b)
            bits = self._multiplied(m, f"dsp{index}", *held)[: len(product)]
            m.d.comb += product.eq(delay(m, "product", bits, cycles))
        return m

    def get_limb_product(self, limb: LimbProduct) -> Module:
        """Make one of the requantiser's products in a DSP block, which is always enabled."""
        m = Module()
        m.d.comb += limb.product.eq(
            register(m, "product", self._multiplied(m, "dsp", limb.x, limb.y))
        )
        return m

    def _multiplied(self, m: Module, name: str, a: Value, b: Value) -> Value:
        """The product two cycles later, from a MULT18X18D with its input and output registers on.

        Operands go in the top bits of the ports, so that they need no sign extension.
        """
        wide = Signal(2 * self.dsp_bits)
        gaps = [Const(0, self.dsp_bits - len(operand)) for operand in (a, b)]
        m.submodules[name] = Instance(
            "MULT18X18D",
            p_REG_INPUTA_CLK="CLK0",
            p_REG_INPUTB_CLK="CLK0",
            p_REG_OUTPUT_CLK="CLK0",
            i_CLK0=ClockSignal(),
            i_CE0=1,
            i_RST0=0,
            i_SIGNEDA=a.shape().signed,
            i_SIGNEDB=b.shape().signed,
            i_SOURCEA=0,
            i_SOURCEB=0,
            **_pins("i_A", Cat(gaps[0], a), self.dsp_bits),
            **_pins("i_B", Cat(gaps[1], b), self.dsp_bits),
            **_pins("i_C", Const(0), self.dsp_bits),
            **_pins("o_P", wide, len(wide)),
        )
        return wide[len(Cat(gaps)) :]


def _pins(name: str, value: Value, count: int) -> dict[str, Any]:
    """Connect `value` to `count` one-bit ports, `name0` upwards, padding it with zeros."""
    return {f"{name}{bit}": value[bit] if bit < len(value) else 0 for bit in range(count)}
