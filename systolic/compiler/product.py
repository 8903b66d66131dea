"""Compiles a product for an engine with main memory: its loads, its multiplies and its stores."""

from dataclasses import dataclass
from typing import NamedTuple

from ..hdl.design import Design
from ..hdl.engine.instructions import Buffer, StoreMode, Unit
from ..hdl.shells import PARAMETER_BLOCKS
from .arithmetic import Number, choose, last_part, least, most, parts
from .assembler import ALWAYS, Loop, Program, Ragged, When
from .block import Block, b_lead, multiply, set_pitches
from .blocking import Blocking, b_start, lead_steps, slot_words

_LOAD, _COMPUTE, _STORE = Unit


@dataclass(frozen=True, kw_only=True)
class Product:
    """What to compute. In a `serial` job, loads, multiplies and stores take turns."""

    m: Number
    k: Number
    n: Number
    a_zero: Number = 0
    b_zero: Number = 0
    c_zero: Number = 0
    bias: Number = False
    requantize: Number = False
    relu: Number = False
    serial: Number = False


class Matrix(NamedTuple):
    """A matrix of `element_bytes` each, whose rows are cut into segments of `segment` elements."""

    rows: Number
    columns: Number
    element_bytes: Number
    segment: Number


class Strides(NamedTuple):
    """The bytes in main memory from one row of a matrix to the next, and from one segment."""

    row: Number
    segment: Number


def matrices(design: Design, product: Product, blocking: Blocking) -> dict[Buffer, Matrix]:
    """The matrix in each buffer. An instruction moves one segment of each of several rows."""
    m, k, n, raw_bytes = product.m, product.k, product.n, design.result.container_bytes
    steps, columns = least(blocking.tiles * design.rows, k), least(blocking.bands * design.cols, n)
    return {
        Buffer.A: Matrix(m, k, design.a.container_bytes, steps),
        Buffer.B: Matrix(k, n, design.b.container_bytes, columns),
        Buffer.BIAS: Matrix(product.bias * 1, n, raw_bytes, columns),
        Buffer.SCALE: Matrix(product.requantize * 1, n, 4, columns),
        Buffer.C: Matrix(m, n, choose(product.requantize, 1, raw_bytes), columns),
    }


def plain_strides(matrix: Matrix, row_stride: Number = 0) -> Strides:
    """The strides of a matrix that is stored row by row, densely unless a `row_stride` is given."""
    dense = matrix.columns * matrix.element_bytes
    return Strides(
        choose(row_stride != 0, row_stride, dense), matrix.segment * matrix.element_bytes
    )


def span_bytes(matrix: Matrix, strides: Strides) -> Number:
    """From a matrix's first byte to its last, or 0 if it has no rows."""
    row = (parts(matrix.columns, matrix.segment) - 1) * strides.segment
    row += last_part(matrix.columns, matrix.segment) * matrix.element_bytes
    return choose(matrix.rows != 0, (matrix.rows - 1) * strides.row + row, 0)


class _Ring(NamedTuple):
    """`size` words from `start`, in which a field moves `slot` words at a time."""

    start: Number
    size: Number
    slot: Number

    def advance(self, program: Program, unit: Unit, name: str, when: When = ALWAYS) -> None:
        program.add(unit, name, self.slot - self.size - self.start, when)
        program.wrap(unit, name, self.size, when)
        program.add(unit, name, self.start, when)


def compile_product(
    design: Design, product: Product, blocking: Blocking, strides: dict[Buffer, Strides]
) -> Program:
    return _Lowering(design, product, blocking, strides).program()


class _Lowering:
    """Writes out the nest of loops that `blocking` describes."""

    def __init__(
        self, design: Design, product: Product, blocking: Blocking, strides: dict[Buffer, Strides]
    ) -> None:
        self._design, self._product, self._blocking = design, product, blocking
        self._strides, self._program = strides, Program(design)
        self._matrices = held = matrices(design, product, blocking)
        self._steps, self._columns = held[Buffer.A].segment, held[Buffer.B].segment
        self._chunks, lead = parts(product.k, self._steps), lead_steps(design)

        # Each operand's chunks that are used again must all stay in its ring.
        kept = choose(blocking.holds, blocking.group * self._chunks, 0)
        self._reused = self._a_and_b(kept, choose(blocking.group > 1, self._chunks, 0))
        slots = slot_words(design, product.k, blocking.rows, blocking.bands, blocking.tiles)
        a_size, b_size = (most(x, lead) * y for x, y in zip(self._reused, slots, strict=True))
        start, parameters = (
            b_start(design, a_size),
            blocking.bands * (design.cols // design.shell.output_lanes),
        )
        self._rings = {
            Buffer.A: _Ring(0, a_size, slots[0]),
            Buffer.B: _Ring(start, b_size, slots[1]),
            Buffer.BIAS: (ring := _Ring(0, PARAMETER_BLOCKS * parameters, parameters)),
            Buffer.SCALE: ring,
        }
        lead_words = b_lead(self._program, blocking.bands)
        self._read_rings = {
            "a": self._rings[Buffer.A],
            "b": _Ring(start + lead_words, b_size, slots[1]),
        }

    def _a_and_b(self, kept: Number, passing: Number) -> tuple[Number, Number]:
        """Sort a pair from (kept, passing) to (A, B). The same swap sorts it back."""
        keeps_b = self._blocking.keeps_b
        return choose(keeps_b, passing, kept), choose(keeps_b, kept, passing)

    def program(self) -> Program:
        program, product, blocking = self._program, self._product, self._blocking
        kept_blocks, passing_blocks = self._a_and_b(
            parts(product.m, blocking.rows), parts(product.n, self._columns)
        )
        group, last_group = blocking.group, last_part(kept_blocks, blocking.group)
        self._start()
        with program.loop(parts(kept_blocks, group)) as groups:
            self._move(groups, *self._a_and_b(group, 0))
            with program.loop(passing_blocks) as passing:
                self._move(passing, *self._a_and_b(0, 1))
                with program.loop(Ragged(group, last_group, groups.last)) as kept:
                    self._move(kept, *self._a_and_b(1, 0))
                    edges = self._a_and_b(groups.bit + kept.bit, passing.bit)
                    first_uses = self._a_and_b(choose(blocking.holds, passing.bit, 0), kept.bit)
                    self._block(edges, first_uses)
                    self._rewind(kept, self._a_and_b(0, self._chunks))
                missing = (group - last_group) * self._chunks
                self._rewind(
                    passing, self._a_and_b(group * self._chunks, 0), (missing, groups.last)
                )
        return program

    def _start(self) -> None:
        program, product, blocking = self._program, self._product, self._blocking
        for buffer, ring in self._rings.items():
            with program.only_if(self._matrices[buffer].rows != 0):
                name = buffer.name.lower()
                program.set(_LOAD, **{f"{name}_offset": 0, f"{name}_word": ring.start})
        program.lead(_LOAD, _COMPUTE, choose(product.serial, 1, lead_steps(self._design)))
        with program.only_if(product.serial != 0):
            program.lead(_LOAD, _STORE, 1)

        starts = {name: ring.start for name, ring in self._read_rings.items()}
        program.set(_COMPUTE, **starts, sum=0, a_zero=product.a_zero, b_zero=product.b_zero)
        set_pitches(program, blocking.tiles, blocking.bands)
        program.lead(_COMPUTE, _STORE, 2)

        mode = product.bias * StoreMode.BIAS.value + product.relu * StoreMode.RELU.value
        program.set(
            _STORE,
            offset=0,
            stride=self._strides[Buffer.C].row,
            result=0,
            band_pitch=blocking.rows,
            parameter=0,
            c_zero=product.c_zero,
            mode=mode + product.requantize * StoreMode.REQUANTIZE.value,
        )

    def _move(self, loop: Loop, down: Number, across: Number) -> None:
        """Each iteration is this many blocks further down the result, and across it."""
        strides, rows = self._strides, down * self._blocking.rows
        loop.step(_LOAD, "a_offset", rows * strides[Buffer.A].row)
        for buffer in Buffer.B, Buffer.BIAS, Buffer.SCALE:
            stride = choose(self._matrices[buffer].rows != 0, across * strides[buffer].segment, 0)
            loop.step(_LOAD, f"{buffer.name.lower()}_offset", stride)
        loop.step(
            _STORE, "offset", rows * strides[Buffer.C].row + across * strides[Buffer.C].segment
        )

    def _rewind(
        self, loop: Loop, slots: tuple[Number, Number], fewer: tuple[Number, When] | None = None
    ) -> None:
        """Go back over these slots of A and B if they are reused, unless the loop is ending."""
        program = self._program
        for (name, ring), count, reused in zip(
            self._read_rings.items(), slots, self._reused, strict=True
        ):
            with program.only_if((count != 0) & (reused != 0)):
                program.add(_COMPUTE, name, -count * ring.slot - ring.start)
                program.add(_COMPUTE, name, count * ring.slot, loop.last)
                if fewer:
                    program.add(_COMPUTE, name, fewer[0] * ring.slot, fewer[1])
                program.wrap(_COMPUTE, name, ring.size)
                program.add(_COMPUTE, name, ring.start)

    def _block(self, edges: tuple[Number, Number], first_uses: tuple[Number, Number]) -> None:
        """Make and store one block of results. The arguments are masks of loops, for A and B."""
        program, product, blocking = self._program, self._product, self._blocking
        m = Ragged(blocking.rows, last_part(product.m, blocking.rows), When(edges[0], last=True))
        n = Ragged(self._columns, last_part(product.n, self._columns), When(edges[1], last=True))
        with program.only_if(product.serial != 0):
            program.wait(_LOAD, _STORE)
        with program.loop(self._chunks) as chunk:
            k = Ragged(self._steps, last_part(product.k, self._steps), chunk.last)
            chunk.step(_LOAD, "a_offset", self._strides[Buffer.A].segment)
            chunk.step(_LOAD, "b_offset", self._steps * self._strides[Buffer.B].row)
            program.wait(_LOAD, _COMPUTE)
            self._load(Buffer.B, k, n, blocking.bands, When(first_uses[1]))
            self._load(Buffer.A, m, k, blocking.tiles, When(first_uses[0]))
            for buffer in Buffer.BIAS, Buffer.SCALE:
                with program.only_if(self._matrices[buffer].rows != 0):
                    self._load(buffer, Ragged(1, 1, ALWAYS), n, 0, chunk.last)
            program.signal(_LOAD, _COMPUTE)

            program.wait(_COMPUTE, _STORE, chunk.last)
            program.wait(_COMPUTE, _LOAD)
            block, zeros = (
                Block(m=m, k=k, n=n, a_pitch=blocking.tiles),
                (product.a_zero, product.b_zero),
            )
            multiply(program, block, zeros, starts=chunk.first, finishes=chunk.last)
            program.signal(_COMPUTE, _LOAD)
            for name, ring in self._read_rings.items():
                ring.advance(program, _COMPUTE, name)
        program.signal(_COMPUTE, _STORE)
        self._store(m, n)

    def _last_byte(self, buffer: Buffer, columns: Ragged) -> Ragged:
        size = self._matrices[buffer].element_bytes
        return Ragged(columns.usual * size - 1, columns.at_edge * size - 1, columns.edge)

    def _load(
        self, buffer: Buffer, rows: Ragged, columns: Ragged, pitch: Number, when: When
    ) -> None:
        program, stride = self._program, self._strides[buffer].row
        last_byte = self._last_byte(buffer, columns)
        program.set(_LOAD, stride=stride, pitch=pitch, last_row=rows.less(1), last_byte=last_byte)
        program.run(_LOAD, buffer, when)
        self._rings[buffer].advance(program, _LOAD, f"{buffer.name.lower()}_word", when)

    def _store(self, m: Ragged, n: Ragged) -> None:
        program, product = self._program, self._product
        program.set(_STORE, last_row=m.less(1), last_byte=self._last_byte(Buffer.C, n))
        program.wait(_STORE, _COMPUTE)
        program.run(_STORE)
        program.signal(_STORE, _COMPUTE)
        with program.only_if(product.serial != 0):
            program.signal(_STORE, _LOAD)
        with program.only_if((product.bias | product.requantize) != 0):
            self._rings[Buffer.BIAS].advance(program, _STORE, "parameter")
        # The memory of results has two halves, so its pointers wrap by themselves.
        program.add(_COMPUTE, "sum", self._design.shell.sum_rows)
        program.add(_STORE, "result", self._design.shell.sum_rows)
