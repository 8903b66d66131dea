"""The code for one clock cycle of a whole design."""

from llvmlite import ir

from ...hdl.design import IntType
from ..netlist.graph import Module, Op, Word, is_const
from .code import Code, Value, i64
from .grid import GridCode
from .layout import Arrangement, Role, Slot
from .state import Part, State
from .words import Lanes


class Step:
    """Emits: from the input ports and the state, set the output ports, then clock everything.

    A grid's outputs are registers, so no logic runs through one and the order is fixed: grids'
    outputs, the scalar logic, and then each grid. A bus that goes whole from one grid or port to
    another stays an array of lanes, and never becomes one wide integer.
    """

    def __init__(self, code: Code, top: Module) -> None:
        self.code, self.scalar = code, Lanes(code, 1)
        layout = code.layout
        self.buses = {
            name: layout.add(name, Role.PORT, port.width, Arrangement.bus(port.lanes))
            for name, port in top.ports.items()
        }
        grids = {name: GridCode(code, name, grid) for name, grid in top.grids.items()}
        self.exits = {
            grid.outputs[link.output].name: (grids[name], link)
            for name, grid in top.grids.items()
            for link in grid.links
            if link.output is not None
        }
        control = State(code, "control", top, Arrangement())
        self.evaluate = control.evaluator(
            self.scalar, i64(0), lambda word: self._pack(self._bus(word.name))
        )

        for name, word in top.outputs.items():
            port = self.buses[name]
            if (bus := self._lanes_of(word, port.width)) is None:
                self._unpack(word, port)
            else:
                code.copy(code.address(bus), code.address(port), port.row_bytes)
        edges = {
            name: {
                link.input: self._edge(
                    f"{name}.{link.input}", grid.inputs[link.input], grid.lanes(link)
                )
                for link in grid.links
                if link.input is not None
            }
            for name, grid in top.grids.items()
        }
        shared = {
            name: {port: self.evaluate(grid.inputs[port]) for port in grid.shared}
            for name, grid in top.grids.items()
        }
        control.clock(Part.of(top), i64(0), self.evaluate)
        control.close()
        for name, grid_code in grids.items():
            grid_code.clock(edges[name], shared[name])
        code.ret_void()

    def _bus(self, name: str) -> Slot:
        """An input port or a grid's output, which is copied out when first asked for."""
        if name not in self.buses:
            grid_code, link = self.exits[name]
            grid = grid_code.grid
            width = grid.cell.ports[link.output or ""].width
            self.buses[name] = self._scratch(name, width, grid.lanes(link))
            grid_code.export(link, self.buses[name])
        return self.buses[name]

    def _scratch(self, name: str, width: int, lanes: int) -> Slot:
        return self.code.layout.add(f"edge.{name}", Role.SCRATCH, width, Arrangement.bus(lanes))

    def _lanes_of(self, word: Word, width: int) -> Slot | None:
        """The slot that already holds `word` as lanes of `width` bits, if there is one."""
        if word.op is Op.INPUT and (bus := self._bus(word.name)).width == width:
            return bus
        return None

    def _edge(self, name: str, word: Word, lanes: int) -> Slot:
        width = word.width // lanes
        if (slot := self._lanes_of(word, width)) is None:
            slot = self._scratch(name, width, lanes)
            if not is_const(word, 0):
                self._unpack(word, slot)
        return slot

    def _pack(self, bus: Slot) -> Value:
        """A bus as one integer."""
        code, scalar, total = self.code, self.scalar, bus.width * bus.cells.cols
        if bus.cells.cols == 1:
            return scalar.load(bus)
        if bus.width == bus.word_bits:
            return code.get(code.address(bus), scalar.type(total))
        parts = [scalar.load(bus, i64(lane)) for lane in range(bus.cells.cols)]
        return scalar.concat(parts, [bus.width] * len(parts))

    def _unpack(self, word: Word, bus: Slot) -> None:
        code, value = self.code, self.evaluate(word)
        if bus.cells.cols == 1 or bus.width == bus.word_bits:
            self.scalar.store(value, bus)
            return
        kind = ir.IntType(IntType(bus.width).container_bits)
        for lane in range(bus.cells.cols):
            part = code.lshr(value, value.type(lane * bus.width))
            self.scalar.store(code.resize(part, kind), bus, i64(lane))
