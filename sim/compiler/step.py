"""The code for one clock cycle of a whole design."""

from functools import reduce

from llvmlite import ir

from ..netlist.graph import Module, Op, Word, cone, is_const
from .code import I1, Code, Value, i64
from .control import Control
from .grid import GridCode
from .layout import CONTROL, RECORD_CURSOR, Arrangement, Role, Slot
from .recording import emit_record
from .words import Lanes


class Step:
    """Emits one cycle: set the output ports from the inputs and the state, then clock everything.

    A grid's outputs are registers, so no combinational path crosses it, and the order is fixed:
    grids' outputs, each grid, and then the scalar logic. A bus that goes whole from one grid or
    port to another stays an array of lanes, and never becomes one wide integer.

    If the design is `mostly_idle`, a grid that had no toggle or event on the last cycle is skipped
    for as long as its inputs stay the same.
    """

    def __init__(self, code: Code, top: Module, *, mostly_idle: bool) -> None:
        self.code, self.scalar, self._mostly_idle = code, Lanes(code, 1), mostly_idle
        layout = code.layout
        self.buses = {
            name: layout.add(name, Role.PORT, port.width, Arrangement.bus(port.lanes))
            for name, port in top.ports.items()
        }
        grids = {name: GridCode(code, name, grid) for name, grid in top.grids.items()}
        control = Control(code, top, lambda word: self._pack(self.buses[word.name]), self._locate)
        self.evaluate = control.evaluate

        used = cone([*top.roots(), *(count for _, count in top.probes)])
        for name, grid in top.grids.items():
            for link in grid.links:
                if link.output and (word := grid.outputs[link.output]) in used:
                    width = grid.cell.ports[link.output].width
                    self.buses[word.name] = self._scratch(word.name, width, grid.lanes(link))
                    grids[name].export(link, self.buses[word.name])
        for name, word in top.outputs.items():
            port = self.buses[name]
            if (bus := self._lanes_of(word, port.width)) is None:
                self._unpack(word, port)
            else:
                code.copy(code.address(bus), code.address(port), port.row_bytes)
        with self.evaluate.only_if(code.any(code.get(code.counter(RECORD_CURSOR)))):
            self._record(top, grids)
        # A vector load stalls if it follows narrow stores closely, so the grids come in between.
        control.prepare()
        for grid_code in grids.values():
            self._clock(grid_code)
        control.clock()
        code.ret_void()

    def _record(self, top: Module, grids: dict[str, GridCode]) -> None:
        slots = {n: x for n, x in self.code.layout.slots.items() if x.role is Role.REGISTER}
        slots |= {f"{CONTROL}.{n}": bus for n, bus in self.buses.items() if n not in top.outputs}
        words = {f"{CONTROL}.{name}": (read, 1) for name, read in top.free_reads().items()}
        for block, grid in top.grids.items():
            lanes = {link.input: grid.lanes(link) for link in grid.links}
            words |= {f"{block}.{port}": (x, lanes.get(port, 1)) for port, x in grid.inputs.items()}
            for name, read in grid.cell.free_reads().items():
                shared = {port: self.evaluate(grid.inputs[port]) for port in grid.shared}
                slots[f"{block}.{name}"] = grids[block].evaluated(name, read, shared)
        slots |= {name: self._edge(f"record.{name}", *found) for name, found in words.items()}
        emit_record(self.code, slots)

    def _clock(self, grid_code: GridCode) -> None:
        grid, evaluate = grid_code.grid, self.evaluate
        with evaluate.only_if(grid_code.is_awake(lambda port: evaluate(grid.inputs[port]))):
            edges = {
                port: self._edge(f"{grid_code.name}.{port}", grid.inputs[port], grid.lanes(link))
                for link in grid.links
                if (port := link.input)
            }
            shared = {port: evaluate(grid.inputs[port]) for port in grid.shared}
            if not self._mostly_idle:
                grid_code.clock(edges, shared)
                return
            code, is_still = self.code, self.code.scratch(1)
            rows = (code.get(code.address(x), ir.IntType(8 * x.row_bytes)) for x in edges.values())
            same = map(self._is_as_before, [*rows, *shared.values()])
            with code.if_then(code.not_(reduce(code.and_, same, code.get(is_still, I1)))):
                code.put(code.not_(code.any(grid_code.clock(edges, shared))), is_still)

    def _is_as_before(self, value: Value) -> Value:
        code, earlier = self.code, self.code.scratch(value.type.width // 8)
        is_same = code.icmp_unsigned("==", value, code.get(earlier, value.type))
        code.put(value, earlier)
        return is_same

    def _scratch(self, name: str, width: int, lanes: int) -> Slot:
        return self.code.layout.add(f"edge.{name}", Role.SCRATCH, width, Arrangement.bus(lanes))

    def _lanes_of(self, word: Word, width: int) -> Slot | None:
        """The slot that already holds `word` as lanes of `width` bits, if there is one."""
        if word.op is Op.INPUT and (bus := self.buses[word.name]).width == width:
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
        """Load all the lanes of a bus as one integer."""
        code, scalar, total = self.code, self.scalar, bus.width * bus.cells.cols
        if bus.cells.cols == 1:
            return scalar.load(bus)
        if bus.width == bus.word_bits:
            return code.get(code.address(bus), scalar.type(total))
        parts = [scalar.load(bus, i64(lane)) for lane in range(bus.cells.cols)]
        return scalar.concat(parts, [bus.width] * len(parts))

    def _locate(self, word: Word) -> Value | None:
        bus = self.buses[word.name]
        return self.code.address(bus) if _is_packed(bus) else None

    def _unpack(self, word: Word, bus: Slot) -> None:
        evaluate = self.evaluate
        if not _is_packed(bus):
            for lane in range(bus.cells.cols):
                part = Word(Op.SLICE, bus.width, (word,), lane * bus.width)
                self.scalar.store(evaluate(part), bus, i64(lane))
        else:
            evaluate.holder(word.width).store(evaluate(word), bus)


def _is_packed(bus: Slot) -> bool:
    """Whether the bus is stored with no padding between its lanes."""
    return bus.cells.cols == 1 or bus.width == bus.word_bits
