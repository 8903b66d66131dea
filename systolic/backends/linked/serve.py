"""`serve`: a board's own gateware, UART and all, simulated behind a pseudo-terminal."""

import math
import os
import select
import tty
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn, Unpack

import numpy as np
from amaranth import Module
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ... import boards
from ...boards.link.bridge import least_bit_cycles
from ...boards.top import UartEngine
from ...hdl.engine.identity import Identity
from ...hdl.errors import InputError, require_range
from ...options import DesignOptions, configure_board
from ...sim.cache import sources_digest
from ...sim.compiled import cached_program
from ...sim.machine import Machine
from ...sim.netlist.elaborate import netlist_of

_CHUNK_BYTES = 512
_LEVELS = stream.Signature(data.StructLayout({"level": 1}))


class _Pins(wiring.Component):
    """The two pins as streams with a beat on every cycle, which the compiled loop can drive."""

    rx: Any
    tx: Any

    def __init__(self, inside: UartEngine) -> None:
        self._inside = inside
        super().__init__({"rx": In(_LEVELS), "tx": Out(_LEVELS)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.inside = inside = self._inside
        m.d.comb += inside.rx.eq(self.rx.payload.level), self.tx.payload.level.eq(inside.tx)
        m.d.comb += self.rx.ready.eq(1), self.tx.valid.eq(1)
        return m


class SimulatedBoard:
    """Its clock runs only while bytes arrive, by default at the fewest cycles to a bit."""

    def __init__(self, identity: Identity, bit_cycles: float | None = None) -> None:
        self.host_bit_cycles = cycles = bit_cycles or math.ceil(least_bit_cycles(identity.design))
        sources = sources_digest(Path(boards.__file__).parent, Path(__file__).parent)
        self.machine = Machine(
            cached_program(
                lambda: netlist_of(_Pins(UartEngine(identity, cycles))),
                identity,
                cycles,
                sources,
                mostly_idle=True,
            )
        )

    def exchange(self, sent: bytes) -> bytes:
        """What the board says while it hears these bytes."""
        bits = np.unpackbits(np.frombuffer(sent, np.uint8)[:, None], axis=1, bitorder="little")
        framed = np.pad(bits, [(0, 0), (1, 1)], constant_values=[(0, 0), (0, 1)])
        # The board's last byte ends less than two bits after ours.
        line = np.append(framed, [1, 1])
        ends = np.rint(np.arange(len(line) + 1) * self.host_bit_cycles).astype(int)
        rx, tx = (self.machine.beats(name, ends[-1]) for name in ("rx", "tx"))
        rx["level"][:, 0] = line.repeat(np.diff(ends))
        self.machine.feed("rx", rx, np.array([[0, len(rx)]]))
        self.machine.collect("tx", tx)
        self.machine.run(len(rx))
        return self._decoded(tx["level"][:, 0] & 1)

    def _decoded(self, levels: np.ndarray) -> bytes:
        starts, busy_until = [], 0.0
        for edge in (np.flatnonzero(levels[:-1] > levels[1:]) + 1).tolist():
            if edge >= busy_until:
                starts.append(edge)
                busy_until = edge + 9.5 * self.host_bit_cycles
        middles = np.rint((np.arange(8) + 1.5) * self.host_bit_cycles).astype(int)
        samples = levels[np.array(starts, int)[:, None] + middles]
        return np.packbits(samples, axis=1, bitorder="little").tobytes()


def damaged(sent: bytes, rate: float, rng: np.random.Generator) -> bytes:
    """That share of the bytes is changed, lost or repeated, each as often."""
    values = np.frombuffer(sent, np.uint8).copy()
    harm = np.where(rng.random(len(sent)) < rate, rng.integers(3, size=len(sent)), -1)
    values[harm == 1] ^= rng.integers(1, 256, np.count_nonzero(harm == 1), np.uint8)
    return values.repeat(np.abs(harm)).tobytes()


def serve(
    ready: Callable[[str], None],
    *,
    corrupt: float = 0,
    seed: int = 0,
    **options: Unpack[DesignOptions],
) -> NoReturn:
    """Tells `ready` the terminal's path, and answers on it for ever."""
    if not 0 <= corrupt <= 1:
        raise InputError(f"--corrupt must be from 0 to 1, not {corrupt}")
    require_range("--seed", seed, 0, 2**63)
    board, design, clock_hz = configure_board("serve", **options)
    simulated = SimulatedBoard(Identity(design, clock_hz, board.name))
    rng = np.random.default_rng(seed)
    # Our own copy of the clients' end keeps the terminal alive between them.
    ours, theirs = os.openpty()
    tty.setraw(theirs)
    os.set_blocking(ours, False)
    ready(os.ttyname(theirs))
    while True:
        select.select([ours], [], [])
        with suppress(BlockingIOError):
            said = simulated.exchange(damaged(os.read(ours, _CHUNK_BYTES), corrupt, rng))
            # As on a real cable, what nobody reads is lost.
            os.write(ours, damaged(said, corrupt, rng))
