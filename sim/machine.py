"""A running simulation of a compiled design: its ports, registers, streams and counters."""

import ctypes
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..hdl.integers import IntType
from .compiler.layout import CACHE_LINE, RECORD_CURSOR, Role, Slot
from .compiler.program import Program
from .integers import from_bytes


@dataclass(frozen=True)
class Occurrences:
    """An event's total count, its number of active cycles, and its first and last cycle."""

    count: int
    cycles: int
    first: int
    last: int

    @property
    def span_cycles(self) -> int:
        return self.last - self.first + 1 if self.count else 0


class Machine:
    """One instance of a compiled design, which starts in the gateware's power-on state.

    After a cycle, ports show what they carried during it, and registers what they hold after it.
    Registers are named `block.register`, where a block is a grid or `control`.
    """

    def __init__(self, program: Program) -> None:
        self._program = program
        self.layout, self.slots = program.layout, program.layout.slots
        padded = np.zeros(program.layout.size_bytes + 2 * CACHE_LINE, np.uint8)
        self.state = padded[-padded.ctypes.data % CACHE_LINE :]
        self._address = self.state.ctypes.data
        self._step, self._run = program.function("step"), program.function("run", ctypes.c_uint64)
        # Keeps alive the arrays that the machine code has pointers into.
        self._buffers: dict[str, np.ndarray] = {}
        self._counters: dict[str, np.ndarray] = {}
        if "bandwidth" in self.slots:
            self.limit_streams(0)
        for name, value in program.layout.inits.items():
            slot = self.slots[name]
            self._write(slot, [value] * slot.cells.stored_words)

    def __getitem__(self, name: str) -> np.ndarray:
        """Return the unsigned values of a port or register, indexed by row and column."""
        slot = self.slots[name]
        places = slot.cells.place(*np.indices((slot.cells.rows, slot.cells.cols)))
        return from_bytes(slot.words(self.state)[places], IntType(slot.width, signed=False))

    def port(self, name: str) -> int:
        """Return the unsigned value of a port that has one lane."""
        slot = self.slots[name]
        raw = self.state[slot.offset : slot.offset + slot.row_bytes]
        return int.from_bytes(raw.data, "little") % (1 << slot.width)

    def set(self, port: str, *lanes: int) -> None:
        self._write(self.slots[port], [value % (1 << self.slots[port].width) for value in lanes])

    def _write(self, slot: Slot, words: list[int]) -> None:
        if slot.word_bits == 1:
            raw = np.packbits(words, bitorder="little").tobytes()
        else:
            raw = b"".join(word.to_bytes(slot.word_bits // 8, "little") for word in words)
        self.state[slot.offset :][: len(raw)] = np.frombuffer(raw, np.uint8)

    def _counter(self, name: str) -> np.ndarray:
        if name not in self._counters:
            slot = self.slots[name]
            self._counters[name] = self.state[slot.offset :][: slot.row_bytes].view(np.uint64)
        return self._counters[name]

    def step(self) -> None:
        """Simulate one cycle, with the input ports at the values last set."""
        self._step(self._address)
        self._counter("cycle")[0] += 1

    def reset(self) -> None:
        """Reset the design for one cycle, and with it its streams or its bus."""
        for name in self.slots:
            if name.startswith(("stream.", "queue.")):
                self._counter(name)[:] = 0
            elif name.endswith("valid") and self.slots[name].role is Role.PORT:
                self.set(name, 0)
        self.set("rst", 1)
        self.step()
        self.set("rst", 0)

    def run(self, cycles: int) -> None:
        """Run for `cycles`, or until every collected stream is complete, or `irq` is high."""
        self._run(self._address, cycles)

    def record(self, records: np.ndarray) -> int:
        """Like `run`, with each cycle recorded in a row of `records`. Returns the cycles run."""
        is_contiguous = records.size and records.data.c_contiguous
        if records.shape[1:] != (self.layout.record_bytes,) or not is_contiguous:
            raise TypeError(f"records must be contiguous rows of {self.layout.record_bytes} bytes")
        cursor, before = self._counter(RECORD_CURSOR), self.cycle
        cursor[0] = records.ctypes.data
        self.run(len(records))
        cursor[0] = 0
        return self.cycle - before

    @property
    def is_waiting(self) -> bool:
        """Whether the last `run` reached its cycle limit before the work was finished."""
        return bool(self._counter("waiting")[0])

    def feed(self, stream: str, beats: np.ndarray, runs: np.ndarray) -> None:
        """Offer `beats[start:stop]` on the stream, for each (start, stop) in `runs`."""
        self._check_beats(stream, beats)
        addresses = np.ascontiguousarray(runs * beats.itemsize + beats.ctypes.data, np.uint64)
        self._buffers[stream] = beats
        self._point(stream, addresses, "runs", "runs_end")

    def collect(self, stream: str, beats: np.ndarray) -> None:
        """Fill `beats` from the stream."""
        self._check_beats(stream, beats)
        self._point(stream, beats, "next", "end")

    def beats(self, stream: str, count: int) -> np.ndarray:
        """Return `count` zeroed beats. A beat is the bytes of the payload's ports, in order."""
        payload = self.layout.payload(stream)
        return np.zeros(count, [(n, np.uint8, (slot.row_bytes,)) for n, slot in payload.items()])

    def _check_beats(self, stream: str, beats: np.ndarray) -> None:
        """Check the array's layout, because the machine code uses it unchecked."""
        expected = self.beats(stream, 0).dtype
        if beats.dtype != expected or not beats.flags.c_contiguous:
            raise TypeError(f"beats of {stream} must be a contiguous array of {expected}")

    def _point(self, stream: str, array: np.ndarray, start: str, end: str) -> None:
        self._buffers[f"{stream}.{start}"] = array
        self._counter(f"stream.{stream}.{start}")[0] = array.ctypes.data
        self._counter(f"stream.{stream}.{end}")[0] = array.ctypes.data + array.nbytes

    def attach(self, memory: np.ndarray, bandwidth: int, latency_cycles: int) -> None:
        """Make these bytes an engine's main memory, from address 0."""
        if memory.dtype != np.uint8 or not (memory.flags.c_contiguous and memory.flags.writeable):
            raise TypeError("main memory must be a contiguous, writeable array of bytes")
        self._buffers["memory"] = memory
        settings = {"start": memory.ctypes.data, "size": memory.size}
        for name, value in (settings | {"bandwidth": bandwidth, "latency": latency_cycles}).items():
            self._counter(f"memory.{name}")[0] = value

    def write_registers(self, writes: Sequence[tuple[int, int]]) -> None:
        """Have `run` write each (offset, value) to an engine, and stop at the last answer."""
        self._point("writes", np.array(writes, np.uint64), "next", "end")

    @property
    def is_writing(self) -> bool:
        return not self.collected("writes")

    def limit_streams(self, bandwidth: int) -> None:
        """Limit the inputs together, and the output, to `bandwidth` bytes a cycle each.

        Only elements whose `keep` bit is set count. 0 means no limit.
        """
        self._counter("bandwidth")[0] = bandwidth or 2**32

    def pause(self, stream: str, probability: float, seed: int) -> None:
        """Make the testbench's end of the stream pause on each cycle with this probability."""
        self._counter(f"stream.{stream}.pause")[0] = int(probability * 2**32)
        self._counter(f"stream.{stream}.random")[0] = np.random.default_rng(seed).integers(2**63)

    def collected(self, stream: str) -> bool:
        next_beat, end = (self._counter(f"stream.{stream}.{name}")[0] for name in ("next", "end"))
        return bool(next_beat == end)

    @property
    def cycle(self) -> int:
        return int(self._counter("cycle")[0])

    @property
    def work_done(self) -> int:
        """A progress counter, which grows with each beat on a stream or bus and each multiply."""
        return int(self._counter("beats")[0]) + self.event("macs").count

    def event(self, name: str) -> Occurrences:
        """Return the counts of a probe or of a stream's elements, or zeros for an unknown name."""
        if f"event.{name}.count" not in self.slots:
            return Occurrences(0, 0, 0, 0)
        parts = "count", "cycles", "first", "last"
        return Occurrences(*(int(self._counter(f"event.{name}.{part}")[0]) for part in parts))

    @property
    def toggles(self) -> dict[str, int]:
        """The number of bit toggles in registers and memories, by block."""
        counts = Counter[str]()
        for name in self.slots:
            if name.startswith("toggles."):
                counts[name.split(".")[1]] += int(self._counter(name).sum())
        return dict(counts)
