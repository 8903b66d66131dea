"""What goes on the chip: a PLL, a reset, the self-test and two LEDs."""

from typing import Any

from amaranth import ClockDomain, Elaboratable, Module, Signal
from amaranth.lib import cdc, io

from ..hdl.pipeline import delay
from .board import Board
from .family import Pll
from .self_test import SelfTest

# iCE40 block RAM reads as zero for about 3 µs after configuration. This is 7 µs at its top speed.
_RESET_CYCLES = 1024


class Top(Elaboratable):
    def __init__(self, board: Board, pll: Pll, self_test: SelfTest) -> None:
        self.board, self.pll, self.self_test = board, pll, self_test

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.domains.sync = sync = ClockDomain()
        locked, steady = Signal(), Signal()
        reference = platform.request(platform.default_clk, dir="-")
        self.board.family.add_pll(m, self.pll, reference, sync.clk, locked)
        platform.add_clock_constraint(sync.clk, self.pll.output_hz)

        m.submodules.lock = cdc.FFSynchronizer(locked, steady)
        waited = Signal(range(_RESET_CYCLES + 1), reset_less=True)
        with m.If(~steady):
            m.d.sync += waited.eq(0)
        with m.Elif(~waited[-1]):
            m.d.sync += waited.eq(waited + 1)
        m.d.comb += sync.rst.eq(delay(m, "reset", ~waited[-1], 2))

        m.submodules.self_test = test = self.self_test
        for name, lit in ("pass_led", test.passed), ("fail_led", test.failed):
            pin = platform.request(*getattr(self.board, name), dir="-")
            m.submodules[name] = led = io.Buffer("o", pin)
            m.d.comb += led.o.eq(lit)
        return m
