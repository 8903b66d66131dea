"""An LLVM function builder, with the loops and memory accesses that the generators share."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from llvmlite import ir

from .layout import Arrangement, Layout, Role, Slot

Value = Any
I1, I8, I32, I64 = map(ir.IntType, (1, 8, 32, 64))
POINTER = ir.PointerType()


def i64(number: int) -> Value:
    return ir.Constant(I64, number)


class Code(ir.IRBuilder):  # type: ignore[misc]
    """The body of `name(state, *arguments)`, where `state` is laid out by `layout`."""

    def __init__(self, module: ir.Module, layout: Layout, name: str, *arguments: ir.Type) -> None:
        function = ir.Function(module, ir.FunctionType(ir.VoidType(), [POINTER, *arguments]), name)
        function.attributes.add("noinline")
        function.attributes.add("nounwind")
        self._variables = ir.IRBuilder(function.append_basic_block("variables"))
        super().__init__(function.append_basic_block("body"))
        self._variables.position_before(self._variables.branch(self.block))
        self.layout, self.state = layout, function.args[0]
        self._constants: dict[bytes, Value] = {}

    def variable(self, value: Value) -> Value:
        """Allocate a local variable and set it to `value`. LLVM promotes it to a register."""
        self.put(value, variable := self._allocate(value.type))
        return variable

    def zeroed(self, kind: ir.Type) -> Value:
        """A local that is zero when the function starts."""
        self._variables.store(ir.Constant(kind, None), variable := self._allocate(kind))
        return variable

    def _allocate(self, kind: ir.Type) -> Value:
        variable = self._variables.alloca(kind)
        variable.type = POINTER
        return variable

    def increase(self, pointer: Value, amount: Value) -> None:
        self.put(self.add(self.get(pointer, amount.type), amount), pointer)

    def get(self, pointer: Value, kind: ir.Type = I64) -> Value:
        return self.load(pointer, typ=kind, align=1)

    def put(self, value: Value, pointer: Value) -> None:
        self.store(value, pointer, align=1)

    def copy(self, source: Value, target: Value, size_bytes: int) -> None:
        self.put(self.get(source, ir.VectorType(I8, size_bytes)), target)

    def copy_many(self, source: Value, target: Value, size_bytes: int) -> None:
        """Copy with `memcpy`, for more bytes than fit in a few registers."""
        kind = ir.FunctionType(ir.VoidType(), [POINTER, POINTER, I64, I1])
        memcpy = self._declared("llvm.memcpy.p0.p0.i64", kind)
        self.call(memcpy, [target, source, i64(size_bytes), I1(0)])

    def offset(self, pointer: Value, index: Value, kind: ir.Type = I8) -> Value:
        return self.gep(pointer, [index], inbounds=True, source_etype=kind)

    def address(self, slot: Slot, index: Value | None = None) -> Value:
        """Return the address of a slot or of its word `index` (for flags, a multiple of 8)."""
        start = self.offset(self.state, i64(slot.offset))
        if index is None:
            return start
        if slot.word_bits == 1:
            return self.offset(start, self.lshr(index, i64(3)))
        return self.offset(start, self.mul(index, i64(slot.word_bits // 8)))

    def counter(self, name: str, words: int = 1) -> Value:
        """Return the address of a named counter of 64-bit words. It starts at zero."""
        if name not in self.layout.slots:
            self.layout.add(name, Role.SCRATCH, 64, Arrangement(cols=words, strip=words))
        return self.address(self.layout.slots[name])

    def scratch(self, size_bytes: int) -> Value:
        """Allocate bytes that start at zero and keep their values from cycle to cycle."""
        words = size_bytes // 8 + 2
        return self.counter(f"scratch.{len(self.layout.slots)}", words)

    def constant(self, contents: bytes) -> Value:
        if contents not in self._constants:
            kind = ir.ArrayType(I8, len(contents))
            table = ir.GlobalVariable(self.module, kind, self.module.get_unique_name("table"))
            table.initializer, table.global_constant = kind(bytearray(contents)), True
            table.linkage, table.type = "private", POINTER
            self._constants[contents] = table
        return self._constants[contents]

    def resize(self, value: Value, kind: ir.Type, *, signed: bool = False) -> Value:
        have, want = (getattr(side, "element", side).width for side in (value.type, kind))
        if have == want:
            return value
        return (self.trunc if want < have else self.sext if signed else self.zext)(value, kind)

    def any(self, flags: Value) -> Value:
        return self.icmp_unsigned("!=", flags, flags.type(0))

    def any_in(self, vector: Value) -> Value:
        """Whether any element of a vector is not zero."""
        flags = self.icmp_unsigned("!=", vector, vector.type(None))
        return self.any(self.bitcast(flags, ir.IntType(vector.type.count)))

    def least(self, one: Value, other: Value) -> Value:
        return self.select(self.icmp_signed("<", one, other), one, other)

    def popcount(self, value: Value) -> Value:
        return self._intrinsic("ctpop", value, value.type)

    def total(self, value: Value) -> Value:
        """Return the sum of a vector's elements, or a scalar unchanged."""
        if not isinstance(value.type, ir.VectorType):
            return value
        return self._intrinsic("vector.reduce.add", value, value.type.element)

    def _intrinsic(self, name: str, value: Value, result: ir.Type) -> Value:
        kind = value.type
        suffix = f"v{kind.count}{kind.element}" if isinstance(kind, ir.VectorType) else str(kind)
        function = self._declared(f"llvm.{name}.{suffix}", ir.FunctionType(result, [kind]))
        return self.call(function, [value])

    def _declared(self, name: str, kind: ir.FunctionType) -> ir.Function:
        return self.module.globals.get(name) or ir.Function(self.module, kind, name)

    def shuffle(self, vector: Value, other: Value, picks: Sequence[int]) -> Value:
        """Select the elements `picks` from `vector` followed by `other`, which may be a scalar."""
        if other.type != vector.type:
            other = self.insert_element(ir.Constant(vector.type, ir.Undefined), other, I32(0))
        return self.shuffle_vector(vector, other, ir.VectorType(I32, len(picks))(list(picks)))

    @contextmanager
    def counting(self, start: Value, stop: int | Value, step: int = 1) -> Iterator[Value]:
        """Emit a loop from `start` up to `stop`, which must be greater than `start`."""
        index = self.variable(start)
        body = self.begin_loop()
        yield (current := self.get(index))
        self.put(following := self.add(current, i64(step)), index)
        limit = i64(stop) if isinstance(stop, int) else stop
        self.repeat_while(self.icmp_unsigned("<", following, limit), body)

    @contextmanager
    def set_bits(self, mask: Value) -> Iterator[Value]:
        """Emit a loop over the indices of the bits that are set in `mask`."""
        mask = self.resize(mask, I64)
        with self.if_then(self.any(mask)):
            remaining = self.variable(mask)
            body = self.begin_loop()
            mask = self.get(remaining)
            yield self.cttz(mask, I1(1))
            self.put(rest := self.and_(mask, self.sub(mask, i64(1))), remaining)
            self.repeat_while(self.any(rest), body)

    def begin_loop(self) -> ir.Block:
        self.branch(body := self.append_basic_block())
        self.position_at_end(body)
        return body

    def repeat_while(self, condition: Value, body: ir.Block) -> None:
        after = self.append_basic_block()
        self.cbranch(condition, body, after)
        self.position_at_end(after)
