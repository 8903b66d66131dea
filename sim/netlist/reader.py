"""Reads the state of a flattened module (ports, registers, memories, grids) into a `Module`."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace

from .flatten import Bits, Flat, Wire, YosysCell
from .graph import (
    Grid,
    Memory,
    Module,
    Op,
    Port,
    Primitive,
    Register,
    UnsupportedNetlistError,
    Word,
    Write,
    apply,
)
from .lift import Lifter

_STATE = {"$dff", "$meminit_v2", "$memrd_v2", "$memwr_v2"}
_SOURCE_PINS = {"$dff": "Q", "$memrd_v2": "DATA"}
# These keywords of Verilog and SystemVerilog are likely names for a signal.
_KEYWORDS = "bit", "byte", "edge", "end", "final", "input", "output", "signed", "table", "type"
_PROBE = re.compile(r"probe__(\w+)")


class ModuleReader:
    """Reads `flat` into `module`.

    By cell type, `grids` has the unconnected grids, and `primitives` each primitive's output pins.
    """

    def __init__(
        self,
        flat: Flat,
        ports: dict[str, tuple[Port, Bits]],
        grids: Mapping[str, Grid],
        primitives: Mapping[str, set[str]],
    ) -> None:
        self.flat = flat
        self.module = Module({name: port for name, (port, _) in ports.items()})
        self.taken = {"clk", *_KEYWORDS, *ports}
        self.memory_names: dict[tuple[str, ...], str] = {}
        self.wires: dict[Bits, list[Wire]] = defaultdict(list)
        for wire in flat.wires:
            self.wires[wire.bits].append(wire)

        logic = [cell for cell in flat.cells if cell.kind not in {*_STATE, *grids, *primitives}]
        self.lifter = lifter = Lifter(logic)
        # Every source must be declared, and every use known, before the first word is made.
        self.uses: list[Bits] = []
        self.connections: list[Callable[[], None]] = []
        for name, (port, bits) in ports.items():
            if port.is_input:
                lifter.declare(bits, Word(Op.INPUT, len(bits), name=name))
        for cell in flat.cells:
            if cell.kind in grids:
                self._add_grid(cell, grids[cell.kind])
            elif cell.kind in primitives:
                self._add_primitive(cell, primitives[cell.kind])
            elif cell.kind in _STATE:
                self._add_state(cell)

        outputs = {name: bits for name, (port, bits) in ports.items() if not port.is_input}
        named = ((_PROBE.match(wire.name), wire.bits) for wire in flat.wires)
        probes = dict.fromkeys((match[1], bits) for match, bits in named if match)
        self.uses += [*outputs.values(), *(bits for _, bits in probes)]
        for bits in self.uses:
            lifter.use(bits)
        for connect in self.connections:
            connect()
        self.module.outputs = {name: lifter.word(bits) for name, bits in outputs.items()}
        self.module.probes = [(event, lifter.word(bits)) for event, bits in probes]
        self._name_logic()

    def _unique(self, *path: str) -> str:
        stem = name = re.sub(r"_+", "_", re.sub(r"\$\d+|\W", "_", "_".join(path))).strip("_")
        copies = 1
        while name in self.taken:
            copies += 1
            name = f"{stem}{copies}"
        self.taken.add(name)
        return name

    def _best_name(self, bits: Bits, path: tuple[str, ...]) -> str | None:
        """Return the name of these bits in the module at `path`, preferring one not of a port."""
        wires = [wire for wire in self.wires[bits] if wire.path == path and wire.name[0] != "$"]

        def borrowed(wire: Wire) -> tuple[bool, ...]:
            return "__" in wire.name or "." in wire.name, wire.is_port, "$" in wire.name

        return min(wires, key=borrowed).name if wires else None

    def _add_grid(self, cell: YosysCell, grid: Grid) -> None:
        grid = replace(grid, inputs={}, outputs={})
        self.module.grids[cell.kind] = grid
        pins = {name: cell.pins[name] for name in grid.cell.ports}
        outputs = {name for name, port in grid.cell.ports.items() if not port.is_input}
        self._connect(grid, cell.kind, pins, outputs)

    def _add_primitive(self, cell: YosysCell, outputs: set[str]) -> None:
        name = self._unique(*cell.path, cell.name)
        self.module.primitives[name] = primitive = Primitive(cell.kind, cell.parameters, {}, {})
        clocks = [pin for pin, bits in cell.pins.items() if bits == self.flat.ports["clk"]]
        primitive.inputs.update({pin: Word(Op.INPUT, 1, name="clk") for pin in clocks})
        others = {pin: bits for pin, bits in cell.pins.items() if pin not in clocks}
        self._connect(primitive, name, others, outputs)

    def _connect(
        self, part: Grid | Primitive, name: str, pins: dict[str, Bits], outputs: set[str]
    ) -> None:
        inputs = {pin: bits for pin, bits in pins.items() if pin not in outputs}
        for pin in (pin for pin in pins if pin in outputs):
            part.outputs[pin] = Word(Op.INPUT, len(pins[pin]), name=self._unique(name, pin))
            self.lifter.declare(pins[pin], part.outputs[pin])
        self.uses += inputs.values()
        self.connections.append(
            lambda: part.inputs.update({n: self.lifter.word(bits) for n, bits in inputs.items()})
        )

    def _add_state(self, cell: YosysCell) -> None:
        pins, word = cell.pins, self.lifter.word
        clocked = cell.kind == "$dff" or cell.number("CLK_ENABLE")
        if clocked and (pins["CLK"] != self.flat.ports["clk"] or not cell.number("CLK_POLARITY")):
            raise UnsupportedNetlistError("cannot compile logic on a second clock or edge")
        self.uses += (bits for pin, bits in pins.items() if pin != _SOURCE_PINS.get(cell.kind))
        if cell.kind == "$dff":
            self._add_register(cell, pins["Q"], lambda _: word(pins["D"]))
            return

        name = self._memory(cell)
        if cell.kind == "$meminit_v2":
            if "1" in pins["DATA"]:
                raise UnsupportedNetlistError("cannot compile a memory with initial contents")
        elif cell.kind == "$memwr_v2":
            if len(set(pins["EN"])) > 1:
                raise UnsupportedNetlistError("cannot compile a write to part of a word")
            writes = self.module.memories[name].writes
            port = pins["ADDR"] or ("0",), pins["DATA"], pins["EN"][:1]
            self.connections.append(lambda: writes.append(Write(*map(word, port))))
        else:
            self._add_read(cell, name)

    def _add_read(self, cell: YosysCell, memory: str) -> None:
        pins, word = cell.pins, self.lifter.word
        if cell.number("TRANSPARENCY_MASK"):
            raise UnsupportedNetlistError("cannot compile a transparent read port")

        where = {"ADDR": pins["ADDR"] or ("0",), "EN": pins["EN"]}
        if cell.number("CLK_ENABLE"):

            def following(held: Word) -> Word:
                address, enable = map(word, where.values())
                read = Word(Op.READ, held.width, (address, enable), name=memory)
                return apply(Op.MUX, enable, read, held)

            self._add_register(cell, pins["DATA"], following)
        else:
            logic = YosysCell(cell.path, memory, cell.kind, {}, where | {"Y": pins["DATA"]})
            self.lifter.declare(pins["DATA"], logic)

    def _memory(self, cell: YosysCell) -> str:
        path = (*cell.path, cell.parameters["MEMID"].removeprefix("\\"))
        if path not in self.memory_names:
            name = self.memory_names[path] = self._unique(*path)
            width, depth = cell.number("WIDTH"), self.flat.memory_depths[path]
            self.module.memories[name] = Memory(width, depth, [], is_bank=name.endswith("_bank"))
        return self.memory_names[path]

    def _add_register(self, cell: YosysCell, bits: Bits, following: Callable[[Word], Word]) -> None:
        name = self._unique(*cell.path, self._best_name(bits, cell.path) or "held")
        word = Word(Op.REGISTER, len(bits), name=name)
        inits = (wire.attributes["init"] for wire in self.wires[bits] if "init" in wire.attributes)
        init = int(next(inits, "0"), 2)
        self.lifter.declare(bits, word)
        self.connections.append(
            lambda: self.module.registers.update(
                {name: Register(word, following(word), init, cell.path)}
            )
        )

    def _name_logic(self) -> None:
        """Keep the gateware's names for the words that it computes."""
        for bits, word in self.lifter.words.items():
            computed = word.op not in (Op.CONST, Op.INPUT, Op.REGISTER, Op.SLICE)
            if computed and word not in self.module.names and not isinstance(bits[0], str):
                path = bits[0][0]
                if name := self._best_name(bits, path):
                    self.module.names[word] = self._unique(*path, name)
