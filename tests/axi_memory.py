"""A main memory that checks AXI's rules, and is as awkward as they allow."""

from collections import deque
from dataclasses import dataclass

import numpy as np

_PAGE_BYTES, _INCREMENTING = 4096, 1
_PAYLOADS = {
    "ar": ("addr", "len", "size", "burst"),
    "aw": ("addr", "len", "size", "burst"),
    "w": ("data", "strb", "last"),
}


@dataclass
class Burst:
    channel: str
    address: int
    beats: int
    size: int

    def next_beat(self):
        """The addresses of its bytes."""
        area = range(self.address, (self.address // self.size + 1) * self.size)
        self.address, self.beats = area.stop, self.beats - 1
        return area


class AxiMemory:
    """Holds a bench's memory from address `base`. Each channel is ready on a share of the cycles.

    It serves one burst at a time, and takes a write's address only once its data is offered, as a
    bridge to a simpler bus does. `bursts` lists the (channel, beats) of all that it has taken.
    """

    def __init__(self, bench, base=0, **shares):
        self._machine, self._memory, self._base = bench.machine, bench.memory, base
        self._rng, self._bus_bytes = bench.rng, bench.design.shell.bus_bytes
        self._shares = dict.fromkeys(["ar", "aw", "r", "w", "b"], 0.7) | shares
        self._waiting, self._answers, self.bursts = deque(), 0, []
        self._offered = dict.fromkeys(self._shares)

    def _port(self, name):
        return self._machine.port(f"m_axi_{name}")

    def _drive(self, **values):
        for name, value in values.items():
            self._machine.set(f"m_axi_{name}", int(value))

    def serve(self, cycles=10**5):
        """Run the job that has been started to its end."""
        for _ in range(cycles):
            self._offer()
            self._machine.step()
            self._transfer()
            if self._machine.port("irq"):
                assert not (self._waiting or self._answers or any(self._offered.values()))
                return
        raise AssertionError("the engine has hung")

    def _offer(self):
        offered, serving = self._offered, self._waiting[0].channel if self._waiting else None
        willing = {name: self._rng.random() < share for name, share in self._shares.items()}
        if serving == "ar" and willing["r"] and not offered["r"]:
            start = self._waiting[0].next_beat().start // self._bus_bytes * self._bus_bytes
            beat = self._memory[start - self._base :][: self._bus_bytes]
            self._drive(rdata=int.from_bytes(beat.tobytes(), "little"))
            offered["r"] = True
        offered["b"] = offered["b"] or (self._answers > 0 and willing["b"])
        is_writing = any(burst.channel == "aw" for burst in self._waiting)
        self._drive(
            arready=willing["ar"] and len(self._waiting) < 2,
            awready=willing["aw"] and bool(offered["w"]) and not is_writing,
            wready=willing["w"] and serving == "aw",
            rvalid=bool(offered["r"]),
            rlast=serving == "ar" and self._waiting[0].beats == 0,
            rresp=0,
            bvalid=offered["b"],
            bresp=0,
        )

    def _transfer(self):
        offered = self._offered
        for channel, names in _PAYLOADS.items():
            is_valid = self._port(f"{channel}valid")
            payload = [self._port(channel + name) for name in names] if is_valid else None
            assert offered[channel] in (None, payload), f"{channel} changed before it was taken"
            offered[channel] = payload
            if is_valid and self._port(f"{channel}ready"):
                offered[channel] = None
                if channel == "w":
                    self._write(*payload)
                else:
                    self._take(channel, *payload)
        if offered["r"] and self._port("rready"):
            offered["r"] = None
            self._end_beat()
        if offered["b"] and self._port("bready"):
            offered["b"], self._answers = None, self._answers - 1

    def _take(self, channel, address, length, size_bits, kind):
        burst = Burst(channel, address, length + 1, 1 << size_bits)
        last = (address // burst.size + burst.beats) * burst.size - 1
        assert kind == _INCREMENTING and burst.size <= self._bus_bytes
        assert address // _PAGE_BYTES == last // _PAGE_BYTES
        assert self._base <= address and last < self._base + len(self._memory)
        self._waiting.append(burst)
        self.bursts.append((channel, burst.beats))

    def _write(self, data, strobes, is_last):
        area, size = self._waiting[0].next_beat(), self._bus_bytes
        lanes = np.array([lane for lane in range(size) if strobes >> lane & 1], int)
        places = area.start // size * size + lanes
        assert all(place in area for place in places.tolist())
        self._memory[places - self._base] = np.array(list(data.to_bytes(size, "little")))[lanes]
        assert is_last == (self._waiting[0].beats == 0)
        self._answers += is_last
        self._end_beat()

    def _end_beat(self):
        if self._waiting[0].beats == 0:
            self._waiting.popleft()
