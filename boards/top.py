"""The top level of a bitstream: the PLL, the reset, the pins, and the engine."""

from functools import cache, partial
from typing import Any

from amaranth import Cat, ClockDomain, Elaboratable, Module, Signal, Value
from amaranth.hdl import Fragment
from amaranth.lib import io, wiring
from amaranth.lib.cdc import FFSynchronizer
from amaranth.lib.wiring import In, Out, connect

from ..hdl.engine.identity import Identity
from ..hdl.engine.linked import LinkedEngine
from ..hdl.pipeline import delay
from .board import Board
from .families.family import Pll
from .link.bridge import Bridge
from .self_test import SelfTest

# An iCE40's block RAM reads as zero for about 3 µs after configuration. The reset outlasts that:
# it takes about 7 µs at 150 MHz.
_RESET_CYCLES = 1024


class UartEngine(wiring.Component):
    """The linked engine, connected to a UART by the serial bridge."""

    rx: Signal
    tx: Signal

    def __init__(self, identity: Identity, bit_cycles: float) -> None:
        self.identity, self.bit_cycles = identity, bit_cycles
        super().__init__({"rx": In(1, init=1), "tx": Out(1, init=1)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.bridge = bridge = Bridge(self.bit_cycles)
        m.submodules.engine = engine = LinkedEngine(self.identity)
        connect(m, bridge.access, engine.access)
        connect(m, engine.answer, bridge.answer)
        m.d.comb += bridge.rx.eq(self.rx), self.tx.eq(bridge.tx)
        return m


class Top(Elaboratable):
    """Clocks `inside` from the PLL, and holds it in reset until the PLL's lock is steady."""

    def __init__(self, board: Board, pll: Pll, inside: UartEngine | SelfTest) -> None:
        self.board, self.pll, self.inside = board, pll, inside

    def elaborate(self, platform: Any) -> Module:
        m, board, inside = Module(), self.board, self.inside
        sync: Any = ClockDomain("sync")
        m.domains += sync
        locked, steady = Signal(), Signal()
        reference = platform.request(platform.default_clk, dir="-")
        board.family.add_pll(m, self.pll, reference, sync.clk, locked)

        m.submodules.lock = FFSynchronizer(locked, steady)
        waited = Signal(range(_RESET_CYCLES + 1), reset_less=True)
        with m.If(~steady):
            m.d.sync += waited.eq(0)
        with m.Elif(~waited[-1]):
            m.d.sync += waited.eq(waited + 1)
        m.d.comb += sync.rst.eq(delay(m, "reset", ~waited[-1], 2))

        m.submodules.inside = Fragment.get(inside, board.family)  # type: ignore[no-untyped-call]
        self._connect_pins(m, platform)
        return m

    def _connect_pins(self, m: Module, platform: Any) -> None:
        """Connect the UART or the self-test's LEDs, and drive the board's `high_pins`."""
        board, inside = self.board, self.inside
        # A platform gives out each resource only once, but two pins can belong to one resource.
        request = cache(partial(platform.request, dir="-"))

        def port(name: str, number: int, subsignal: str | None) -> Any:
            resource = request(name, number)
            return getattr(resource, subsignal) if subsignal else resource

        def drive(name: str, output: Any, value: Value) -> None:
            m.submodules[name] = buffer = io.Buffer(io.Direction.Output, output)
            m.d.comb += buffer.o.eq(value)

        if isinstance(inside, SelfTest):
            drive("passed", port(*board.pass_led), inside.passed)
            drive("failed", port(*board.fail_led), inside.failed)
        else:
            m.submodules.rx = rx = io.Buffer(io.Direction.Input, port("uart", 0, "rx"))
            m.d.comb += inside.rx.eq(rx.i)
            drive("tx", port("uart", 0, "tx"), inside.tx)
        for index, pin in enumerate(board.high_pins):
            # The buffer inverts a pin that is declared active-low, so that pin is given a 0.
            output = port(*pin)
            drive(f"high{index}", output, Cat(not inverted for inverted in output.invert))
