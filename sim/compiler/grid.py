"""The code for a grid: its columns are SIMD lanes, and its hops are shifts between them."""

from collections.abc import Callable

from llvmlite import ir

from ...hdl.design import IntType
from ...hdl.hop import Direction
from ..netlist.graph import Grid, Link, Module, Op, UnsupportedNetlistError, Word
from .code import I1, I8, POINTER, Code, Value, i64
from .layout import Slot
from .state import State
from .words import Lanes

# Two AVX-512 registers of the widest word: more spills, and fewer leaves byte-wide work short.
_STRIP_BITS = 1024


class GridCode:
    """Walks a grid in strips of columns, east to west, and each strip from its top row down.

    In that order a cell's west and south neighbours still hold their old values, and those of its
    north neighbour are still in machine registers. So the state is updated in place, with one
    load and one store for each register.
    """

    def __init__(self, code: Code, name: str, grid: Grid) -> None:
        self.code, self.name, self.grid = code, name, grid
        self.lanes = Lanes(code, _strip_width(grid))
        self.strips = -(-grid.cols // self.lanes.count)
        self.state = State(self.lanes, name, grid.cell, grid.rows, grid.cols, grid.staircase)

    def export(self, link: Link, edge: Slot) -> None:
        """Copy what leaves the grid on `link` to the slot `edge`."""
        code, lanes, grid = self.code, self.lanes, self.grid
        assert link.output is not None
        if link.direction is Direction.EAST:
            slot, scalar = self._register(link), Lanes(code, 1)
            strip, lane = divmod(grid.cols - 1, lanes.count)
            words = [
                _element(code, code.address(slot), i64(self._place(strip, row) + lane), slot.width)
                for row in range(grid.rows)
            ]
            if slot.width == 1:
                kind = ir.IntType(IntType(grid.rows).container_bits)
                flags = kind(0)
                for row, word in enumerate(words):
                    flags = code.or_(flags, code.shl(code.zext(word, kind), kind(row)))
                code.put(flags, code.address(edge))
            for row, word in enumerate(words if slot.width > 1 else []):
                scalar.store(word, edge, i64(row))
            return
        row = grid.rows - 1 if link.direction is Direction.SOUTH else 0
        for strip in range(self.strips):
            evaluate = self.state.evaluator(i64(self._place(strip, row)), self._refuse_input)
            lanes.store(evaluate(grid.cell.outputs[link.output]), edge, i64(strip * lanes.count))

    def clock(self, edges: dict[str, Slot], shared: dict[str, Value]) -> None:
        """Take every cell over the edge, given the slots that feed the links and scalar inputs."""
        code, lanes, grid = self.code, self.lanes, self.grid
        widths = {name: port.width for name, port in grid.cell.ports.items()}
        inputs = {name: lanes.broadcast(value, widths[name]) for name, value in shared.items()}
        with code.counting(i64(0), self.strips) as done:
            strip = code.sub(i64(self.strips - 1), done)
            top = code.mul(strip, i64(self._place(1, 0)))
            feeds = {
                link.input: self._feed(link, edges[link.input], strip, top)
                for link in grid.links
                if link.input is not None
            }
            with code.counting(self._first_row(strip), grid.rows) as row:
                place = code.add(top, code.mul(row, i64(lanes.count)))
                inputs |= {name: feed(row, place) for name, feed in feeds.items()}
                evaluate = self.state.evaluator(place, lambda word: inputs[word.name])
                self.state.clock(place, evaluate, self._present(strip, row))
        self.state.close()

    def _place(self, strip: int, row: int) -> int:
        return (strip * (self.grid.rows + 1) + row) * self.lanes.count

    def _register(self, link: Link) -> Slot:
        word = self.grid.cell.outputs[link.output or ""]
        if word.op is not Op.REGISTER:
            self._refuse_input(word)
        return self.state.slots[word.name]

    def _refuse_input(self, word: Word) -> Value:
        raise UnsupportedNetlistError(f"each output of a cell of {self.name} must be a register")

    def _feed(
        self, link: Link, edge: Slot, strip: Value, top: Value
    ) -> Callable[[Value, Value], Value]:
        """Prepares a strip, and returns what emits the link's input at each (row, place) of it."""
        code, lanes, grid = self.code, self.lanes, self.grid
        if link.direction is Direction.EAST:
            return self._feed_from_west(self._register(link), edge, strip, top)
        entering = lanes.load(edge, code.mul(strip, i64(lanes.count)))
        if not grid.chains(link):
            return lambda row, place: entering
        slot = self._register(link)
        if link.direction is Direction.NORTH:
            lanes.store(entering, slot, code.add(top, i64(self._place(0, grid.rows))))
            return lambda row, place: lanes.load(slot, code.add(place, i64(lanes.count)))
        carried = code.variable(entering)

        def from_north(row: Value, place: Value) -> Value:
            above = code.get(carried, entering.type)
            own = lanes.load(slot, place)
            if grid.staircase:
                own = lanes.select(self._present(strip, row), own, entering, slot.width)
            code.put(own, carried)
            return above

        return from_north

    def _feed_from_west(
        self, slot: Slot, edge: Slot, strip: Value, top: Value
    ) -> Callable[[Value, Value], Value]:
        code, lanes = self.code, self.lanes
        # Lane 0 takes the grid's input in the first strip, and the last lane next door in others.
        is_first = code.icmp_unsigned("==", strip, i64(0))
        base = code.select(is_first, code.address(edge), code.address(slot))
        next_door = code.add(top, i64(lanes.count - 1 - self._place(1, 0)))
        start = code.select(is_first, i64(0), next_door)
        stride = code.select(is_first, i64(1), i64(lanes.count))

        def from_west(row: Value, place: Value) -> Value:
            entering = _element(code, base, code.add(start, code.mul(row, stride)), slot.width)
            return lanes.shift_in(lanes.load(slot, place), entering, slot.width)

        return from_west

    def _first_row(self, strip: Value) -> Value:
        """The highest row that has a cell in this strip."""
        if not self.grid.staircase:
            return i64(0)
        code, count = self.code, self.lanes.count
        row = code.sub(i64(self.grid.rows - count), code.mul(strip, i64(count)))
        return code.select(code.icmp_signed(">", row, i64(0)), row, i64(0))

    def _present(self, strip: Value, row: Value) -> Value | None:
        """Which lanes are cells, here. None if all are, everywhere."""
        code, grid, count = self.code, self.grid, self.lanes.count
        if not grid.staircase and grid.cols % count == 0:
            return None
        kind, rows = self.lanes.type(1), grid.rows if grid.staircase else 1
        table = code.module.globals.get(f"{self.name}.present")
        if table is None:
            every = (1 << grid.cols) - 1
            by_row = [every & -1 << rows - 1 - row for row in range(rows)]
            masks = [m >> s * count & (1 << count) - 1 for s in range(self.strips) for m in by_row]
            table_type = ir.ArrayType(kind, len(masks))
            table = ir.GlobalVariable(code.module, table_type, f"{self.name}.present")
            table.initializer, table.global_constant = table_type(masks), True
            table.linkage, table.type = "private", POINTER
        index = code.add(code.mul(strip, i64(rows)), row if grid.staircase else i64(0))
        return code.get(code.offset(table, index, kind), kind)


def _element(code: Code, base: Value, index: Value, width: int) -> Value:
    """Word `index` of the slot at `base`."""
    if width > 1:
        kind = Lanes(code, 1).type(width)
        return code.get(code.offset(base, index, kind), kind)
    byte = code.get(code.offset(base, code.lshr(index, i64(3))), I8)
    return code.trunc(code.lshr(byte, code.trunc(code.and_(index, i64(7)), I8)), I1)


def _strip_width(grid: Grid) -> int:
    most = max(8, _STRIP_BITS // IntType(_widest(grid.cell)).container_bits)
    # A strip costs about as much again as 16 lanes, in flags and loop overhead.
    choices = [count for count in (8, 16, 32, 64) if count <= most]
    return min(choices, key=lambda count: -(-grid.cols // count) * (count + 16))


def _widest(cell: Module) -> int:
    return max(register.word.width for register in cell.registers.values())
