"""LLVM instructions for the words of a netlist, on one instance or on a vector of them."""

from collections.abc import Callable

from llvmlite import ir

from ...hdl.design import IntType
from ..netlist.graph import Op, Word
from .code import I1, I8, I32, Code, Value
from .layout import Slot

_INSTRUCTIONS = {
    Op.AND: "and_",
    Op.OR: "or_",
    Op.XOR: "xor",
    Op.ADD: "add",
    Op.SUB: "sub",
    Op.MUL: "mul",
}
_FLAG_INSTRUCTIONS = _INSTRUCTIONS | {Op.ADD: "xor", Op.SUB: "xor", Op.MUL: "and_"}


class Lanes:
    """How `count` instances of a word are held.

    A flag is one integer with a bit for each lane, so flags cost scalar instructions. A wider word
    is a vector of machine words, whose spare high bits hold anything until `clean` clears them.
    """

    def __init__(self, code: Code, count: int) -> None:
        self.code, self.count = code, count

    def type(self, width: int) -> ir.Type:
        return ir.IntType(self.count) if width == 1 else self.spread_type(width)

    def spread_type(self, width: int) -> ir.Type:
        element = ir.IntType(IntType(width).container_bits)
        return element if self.count == 1 else ir.VectorType(element, self.count)

    def const(self, width: int, number: int) -> Value:
        return ir.Constant(self.type(width), -(number & 1) if width == 1 else number)

    def mask(self, flags: Value) -> Value:
        if self.count == 1:
            return flags
        return self.code.bitcast(flags, ir.VectorType(I1, self.count))

    def flags(self, mask: Value) -> Value:
        return self.code.bitcast(mask, self.type(1))

    def spread(self, value: Value, width: int) -> Value:
        """With a machine word for each lane, even of a flag."""
        return self.code.zext(self.mask(value), self.spread_type(1)) if width == 1 else value

    def narrow(self, spread: Value, width: int) -> Value:
        """The low `width` bits of each machine word."""
        if width > 1:
            return self.code.resize(spread, self.type(width))
        low = self.code.and_(spread, ir.Constant(spread.type, 1))
        return self.flags(self.code.icmp_unsigned("!=", low, ir.Constant(spread.type, 0)))

    def clean(self, value: Value, width: int) -> Value:
        if width in (1, IntType(width).container_bits):
            return value
        return self.code.and_(value, self.const(width, (1 << width) - 1))

    def extend(self, value: Value, width: int, wider: int, *, signed: bool = False) -> Value:
        code, spare = self.code, IntType(width).container_bits - width
        if width == 1:
            value = self.mask(value)
        elif not signed:
            value = self.clean(value, width)
        elif spare:
            value = code.ashr(code.shl(value, self.const(width, spare)), self.const(width, spare))
        return code.resize(value, self.type(wider), signed=signed)

    def select(self, flags: Value, high: Value, low: Value, width: int) -> Value:
        code = self.code
        if width == 1:
            return code.or_(code.and_(flags, high), code.and_(code.not_(flags), low))
        return code.select(self.mask(flags), high, low)

    def shift_in(self, value: Value, entering: Value, width: int) -> Value:
        """Each lane's value in the next lane, and the scalar `entering` in lane 0."""
        code = self.code
        if width == 1:
            return code.or_(code.shl(value, value.type(1)), code.zext(entering, value.type))
        return self._shuffle(value, entering, [self.count, *range(self.count - 1)])

    def broadcast(self, scalar: Value, width: int) -> Value:
        if width == 1:
            return self.code.sext(scalar, self.type(1))
        return self._shuffle(self.const(width, 0), scalar, [self.count] * self.count)

    def _shuffle(self, vector: Value, scalar: Value, picks: list[int]) -> Value:
        other = self.code.insert_element(ir.Constant(vector.type, ir.Undefined), scalar, I32(0))
        return self.code.shuffle_vector(vector, other, ir.VectorType(I32, self.count)(picks))

    def load(self, slot: Slot, index: Value | None = None) -> Value:
        address = self.code.address(slot, index)
        if self.type(slot.width) == I1:
            return self.code.trunc(self.code.get(address, I8), I1)
        return self.code.get(address, self.type(slot.width))

    def store(self, value: Value, slot: Slot, index: Value | None = None) -> None:
        value = self.code.zext(value, I8) if value.type == I1 else value
        self.code.put(value, self.code.address(slot, index))


class Evaluator:
    """Emits each word once, on demand. `source` supplies inputs, registers and memory reads."""

    def __init__(self, lanes: Lanes, source: Callable[[Word], Value]) -> None:
        self.lanes, self._source = lanes, source
        self._values: dict[Word, Value] = {}

    def __call__(self, word: Word) -> Value:
        if word not in self._values:
            self._values[word] = self._emit(word)
        return self._values[word]

    def _emit(self, word: Word) -> Value:
        lanes, code, width = self.lanes, self.lanes.code, word.width
        if word.op in (Op.INPUT, Op.REGISTER, Op.READ):
            return self._source(word)
        args = [self(arg) for arg in word.args]
        match word.op:
            case Op.CONST:
                return lanes.const(width, word.number)
            case Op.SLICE:
                low = lanes.const(word.args[0].width, word.number)
                return lanes.narrow(code.lshr(args[0], low), width)
            case Op.ZERO_EXTEND | Op.SIGN_EXTEND:
                signed = word.op is Op.SIGN_EXTEND
                return lanes.extend(args[0], word.args[0].width, width, signed=signed)
            case Op.CONCAT:
                whole, position = lanes.const(width, 0), 0
                for part, value in zip(word.args, args, strict=True):
                    value = lanes.extend(value, part.width, width)
                    whole = code.or_(whole, code.shl(value, lanes.const(width, position)))
                    position += part.width
                return whole
            case Op.NOT:
                return code.xor(args[0], lanes.const(width, -1))
            case Op.MUX:
                return lanes.select(args[0], args[1], args[2], width)
            case Op.EQUAL | Op.LESS:
                bits = word.args[0].width
                a, b = (lanes.spread(lanes.clean(arg, bits), bits) for arg in args)
                return lanes.flags(code.icmp_unsigned("==" if word.op is Op.EQUAL else "<", a, b))
        instructions = _FLAG_INSTRUCTIONS if width == 1 else _INSTRUCTIONS
        return getattr(code, instructions[word.op])(*args)
