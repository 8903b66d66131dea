"""The scratchpad, whose words are rows of A and rows of B."""

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ..design import Design
from ..direction import Direction
from ..grid import Grid
from ..hop import Hop, HopEnds
from ..pipeline import Bundle, any_of, delay, register
from ..primitives import Ram
from ..shells import EngineShell, row_bytes
from .instructions import index_bits


def write_port(design: Design[EngineShell]) -> wiring.Signature:
    """Writes the bytes of `data` that `mask` has to a `word` of `a`, or of `b`."""
    size = max(row_bytes(design, name) for name in "ab")
    word = index_bits(max(design.shell.words(name) for name in "ab"))
    members = {"a": 1, "b": 1, "word": word, "mask": size, "data": 8 * size}
    return wiring.Signature({name: Out(bits) for name, bits in members.items()})


def _read_port(design: Design[EngineShell], name: str) -> wiring.Signature:
    word, row = index_bits(design.shell.words(name)), 8 * row_bytes(design, name)
    return wiring.Signature({"read": Out(1), "word": Out(word), "row": In(row)})


def _spreading_cycles(shell: EngineShell) -> int:
    """With pipelined RAMs, a write also gets a cycle in which to reach the distant ones."""
    return int(shell.has_main_memory and shell.read_cycles > 1)


class _Byte(wiring.Component):
    """One byte of every word: a RAM for each bank, and each reader's choice among them."""

    lane: HopEnds
    read: Signal
    write: Signal
    address: list[Signal]
    write_address: Signal
    chosen: list[Signal]

    def __init__(self, shell: EngineShell, banks: list[int], readers: str) -> None:
        self._shell, self._banks, self._readers = shell, banks, readers
        lane = Hop(Direction.SOUTH, {"data": 8, "write": 1}, dict.fromkeys(readers, 8))
        address = index_bits(banks[0])
        members = {"read": In(len(banks)), "write": In(len(banks)), "lane": Out(lane)}
        members["address"] = In(address).array(len(banks))
        if shell.has_main_memory:
            members["write_address"] = In(address)
        if shell.is_pooled:
            members["chosen"] = In(len(banks)).array(len(readers))
        super().__init__(members)

    def elaborate(self, platform: object) -> Module:
        m, shell, words = Module(), self._shell, []
        data = delay(m, "data", self.lane.i.data, cycles := _spreading_cycles(shell))
        for bank, depth in enumerate(self._banks):
            ram = Ram(8, depth, shell.read_cycles, one_address=not shell.has_main_memory)
            m.submodules[f"bank{bank}"] = ram
            writes = self.lane.i.write & (self.write[bank] if shell.is_pooled else 1)
            m.d.comb += [
                ram.read.eq(self.read[bank]),
                ram.address.eq(self.address[bank]),
                ram.write.eq(delay(m, "write", writes, cycles)),
                ram.data.eq(data),
            ]
            if shell.has_main_memory:
                m.d.comb += ram.write_address.eq(self.write_address)
            words.append(ram.word)
        for index, name in enumerate(self._readers):
            byte: Value = words[0]
            if shell.is_pooled:
                chosen = self.chosen[index]
                byte = register(m, name, any_of(chosen, words), enable=chosen.any())
            m.d.comb += getattr(self.lane.o, name).eq(byte)
        return m


class Scratchpad(wiring.Component):
    """Gives a `row` of `a` and one of `b`, `scratchpad_cycles` after each is read.

    Each has a memory of its own, unless the scratchpad is pooled. They then share a set of banks,
    and must read different ones. `fault` pulses after a read that breaks this rule, and after an
    access to a word that does not exist. With no main memory, the RAMs have a single port, and a
    write must not come with a read.
    """

    a: Bundle
    b: Bundle
    write: Bundle
    fault: Signal

    def __init__(self, design: Design[EngineShell]) -> None:
        self.design = design
        reads = {name: In(_read_port(design, name)) for name in "ab"}
        super().__init__(reads | {"write": In(write_port(design)), "fault": Out(1)})

    def elaborate(self, platform: object) -> Module:
        m, shell, write = Module(), self.design.shell, self.write
        writing = None if _spreading_cycles(shell) else write.a | write.b
        data = register(m, "data", write.data, enable=writing)
        faults = []
        for readers in ["ab"] if shell.is_pooled else ["a", "b"]:
            faults += self._memory(m, readers, data)
        m.d.sync += self.fault.eq(Cat(faults).any())
        return m

    def _memory(self, m: Module, readers: str, data: Value) -> list[Value]:
        """Add the memory that these operands read. Returns its faults."""
        shell, write = self.design.shell, self.write
        words = shell.words(readers[0])
        depth = shell.bank_words if shell.is_pooled else words
        banks = [min(depth, words - start) for start in range(0, words, depth)]
        size, bits = row_bytes(self.design, readers[0]), index_bits(depth)
        grid = Grid(f"{readers}_banks", lambda: _Byte(shell, banks, readers), 1, size)
        m.submodules[grid.name] = grid
        faults: list[Value] = []

        def decoded(name: str, wanted: Value, word: Value) -> Signal:
            faults.append(register(m, f"{name}_outside", wanted & (word >= words), reset=True))
            hits = [word[bits:] == bank for bank in range(len(banks))] if shell.is_pooled else [1]
            return register(m, f"{name}_bank", Cat(wanted & hit for hit in hits), reset=True)

        ports = [getattr(self, name) for name in readers]
        chosen = [decoded(x, port.read, port.word) for x, port in zip(readers, ports, strict=True)]
        writing = Cat(getattr(write, name) for name in readers).any()
        mask = register(m, f"{readers}_mask", write.mask[:size] & writing.as_signed())
        m.d.comb += [
            grid.read.eq(chosen[0] | chosen[-1]),
            grid.write.eq(decoded(f"{readers}_write", writing, write.word)),
            grid.lane.i.data.eq(data),
            grid.lane.i.write.eq(mask),
        ]
        for bank, address in enumerate(grid.address):
            word = ports[0].word
            if shell.is_pooled:
                word = Mux(ports[0].read & (word[bits:] == bank), word, ports[1].word)
            if not shell.has_main_memory:
                word = Mux(writing, write.word, word)
            m.d.comb += address.eq(register(m, f"{readers}_address{bank}", word[:bits]))
        if shell.has_main_memory:
            written = delay(
                m, f"{readers}_written", write.word[:bits], 1 + _spreading_cycles(shell)
            )
            m.d.comb += grid.write_address.eq(written)
        for index, (name, port) in enumerate(zip(readers, ports, strict=True)):
            m.d.comb += port.row.eq(getattr(grid.lane.o, name))
            if shell.is_pooled:
                m.d.comb += grid.chosen[index].eq(delay(m, name, chosen[index], shell.read_cycles))
        return [*faults, (chosen[0] & chosen[1]).any()] if shell.is_pooled else faults
