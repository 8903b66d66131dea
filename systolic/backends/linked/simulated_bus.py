"""A compiled linked engine, as a driver's `Bus`."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...boards.link.bus import Burst
from ...hdl.engine.link_addresses import ADDRESS_FIELDS
from ..simulation import Simulation


@dataclass(frozen=True)
class SimulatedBus:
    simulation: Simulation

    def run(self, bursts: Sequence[Burst]) -> list[bytes]:
        sent, setup = [], None
        for burst in bursts:
            if burst.setup not in (None, setup):
                sent.append((setup := burst.setup, False))
            sent.append((burst, True))
        sizes = np.array([len(burst.data) for burst, _ in sent])
        starts = np.cumsum(sizes) - sizes
        bases = np.array([burst.address for burst, _ in sent]) - starts
        addresses = bases.repeat(sizes) + np.arange(sizes.sum())

        machine = self.simulation.machine
        accesses, answers = (machine.beats(name, len(addresses)) for name in ("access", "answer"))
        for name, bits in ADDRESS_FIELDS.items():
            field = (addresses % (1 << bits)).astype(f"<u{accesses[name].shape[1]}")
            accesses[name], addresses = field[:, None].view(np.uint8), addresses >> bits
        accesses["write"][:, 0] = np.repeat([burst.write for burst, _ in sent], sizes)
        accesses["data"][:, 0] = np.frombuffer(b"".join(b.data for b, _ in sent), np.uint8)
        machine.feed("access", accesses, np.array([[0, len(accesses)]]))
        machine.collect("answer", answers)
        self.simulation.until(lambda: machine.collected("answer"))
        if (answers["refused"] & 1).any():
            raise RuntimeError("the engine refused an access, because it was busy")
        data = answers["data"].tobytes()
        return [
            burst.data if burst.write else data[start : start + len(burst.data)]
            for (burst, is_wanted), start in zip(sent, starts, strict=True)
            if is_wanted
        ]

    def wait(self, cycles: int) -> None:
        machine, end = self.simulation.machine, self.simulation.machine.cycle + cycles
        # The compiled loop runs for as long as it waits for something, and this never comes.
        machine.collect("answer", machine.beats("answer", 1))
        with self.simulation.metered():
            self.simulation.until(lambda: machine.cycle >= end, most_cycles=cycles)
            self.simulation.until(lambda: not machine.port("control.busy"), each_cycle=True)
