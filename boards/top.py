"""What goes on the chip: a PLL, a reset, the self-test and two LEDs."""

from typing import Any

from amaranth import ClockDomain, ClockSignal, Elaboratable, Module, ResetSignal, Signal
from amaranth.lib import io
from amaranth.lib.cdc import FFSynchronizer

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
        m.domains.sync = ClockDomain()
        clock, locked, steady = Signal(), Signal(), Signal()
        reference = platform.request(platform.default_clk, dir="-")
        self.board.family.add_pll(m, self.pll, reference, clock, locked)
        platform.add_clock_constraint(clock, self.pll.output_hz)

        m.submodules.lock = FFSynchronizer(locked, steady)
        waited = Signal(range(_RESET_CYCLES + 1), reset_less=True)
        with m.If(~steady):
            m.d.sync += waited.eq(0)
        with m.Elif(~waited[-1]):
            m.d.sync += waited.eq(waited + 1)
        m.d.comb += ClockSignal().eq(clock), ResetSignal().eq(delay(m, "reset", ~waited[-1], 2))

        m.submodules.self_test = test = self.self_test
        for name, lit in ("pass_led", test.passed), ("fail_led", test.failed):
            pin = platform.request(*getattr(self.board, name), dir="-")
            m.submodules[name] = led = io.Buffer(io.Direction.Output, pin)
            m.d.comb += led.o.eq(lit)
        return m
