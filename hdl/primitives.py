"""The blocks that an FPGA family may build from its own primitives.

Each is portable gateware, unless the platform has a method that builds one of equal latency.
"""

from collections.abc import Sequence
from typing import Any

from amaranth import Const, Module, Shape, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from .design import Design
from .pipeline import add_memory, delay, register, shape_of

TABLE_WORDS = 16
# The width of a signed operand of the usual DSP block.
LIMB_BITS = 18


class Ram(wiring.Component):
    """A RAM whose read latency, from `read` and `address` to `word`, is `cycles`.

    Without a read, `word` is undefined. A write goes to `write_address` or, with `one_address`, to
    `address`. A word must not be read on the cycle in which it is written.
    """

    read: Signal
    address: Signal
    word: Signal
    write: Signal
    write_address: Signal
    data: Signal

    def __init__(self, bits: int, words: int, cycles: int, *, one_address: bool) -> None:
        self.bits, self.words, self.cycles, self.one_address = bits, words, cycles, one_address
        reading = {"read": In(1), "address": In(range(words)), "word": Out(bits)}
        writing = {"write": In(1), "data": In(bits)}
        super().__init__(
            reading | writing | ({} if one_address else {"write_address": In(range(words))})
        )
        if one_address:
            self.write_address = self.address

    def elaborate(self, platform: object) -> Any:
        if hasattr(platform, "get_ram"):
            return platform.get_ram(self)
        m = Module()
        words = add_memory(m, "words", self.bits, self.words)
        read, write = words.read_port(), words.write_port()
        m.d.comb += [
            read.en.eq(self.read),
            read.addr.eq(self.address),
            self.word.eq(delay(m, "word", read.data, self.cycles - 1)),
            write.en.eq(self.write),
            write.addr.eq(self.write_address),
            write.data.eq(self.data),
        ]
        return m


class Dsps(wiring.Component):
    """Multipliers in DSP blocks. `products` follow their input registers by `dsp_cycles`.

    The registers of `a` load on every cycle, and those of `b` when `take_b` is high.
    """

    a: list[Signal]
    b: list[Signal]
    take_b: Signal
    products: list[Signal]

    def __init__(self, design: Design) -> None:
        self.design, count = design, design.dsp_products
        super().__init__(
            {
                "a": In(shape_of(design.a)).array(count),
                "b": In(shape_of(design.b)).array(count),
                "take_b": In(1),
                "products": Out(shape_of(design.sum_of(1))).array(count),
            }
        )

    def elaborate(self, platform: object) -> Any:
        if hasattr(platform, "get_dsps"):
            return platform.get_dsps(self)
        m = Module()
        for a, b, product in zip(self.a, self.b, self.products, strict=True):
            multiplied = register(m, "a", a) * register(m, "b", b, enable=self.take_b)
            bits = multiplied[: len(product)]
            m.d.comb += product.eq(delay(m, "product", bits, self.design.dsp_cycles))
        return m


class LimbProduct(wiring.Component):
    """`product` is `x` × `y`, three cycles later. Each fits a signed `LIMB_BITS`.

    Stage n need only load while bit n of `enable` is high.
    """

    x: Signal
    y: Signal
    enable: Signal
    product: Signal

    def __init__(self, x: Shape, y: Shape) -> None:
        product = Shape(x.width + y.width, x.signed or y.signed)
        super().__init__({"x": In(x), "y": In(y), "enable": In(3), "product": Out(product)})

    def elaborate(self, platform: object) -> Any:
        if hasattr(platform, "get_limb_product"):
            return platform.get_limb_product(self)
        m, (first, second, third) = Module(), self.enable
        x, y = register(m, "x", self.x, enable=first), register(m, "y", self.y, enable=first)
        product = register(m, "multiplied", x * y, enable=second)
        m.d.comb += self.product.eq(register(m, "product", product, enable=third))
        return m


class Table(wiring.Component):
    """A combinational ROM of up to `TABLE_WORDS` words: `word` is `words[index]`.

    An FPGA family builds each bit as one LUT that synthesis does not optimise. Constants that
    depend on the clock frequency go in tables, so that placement and routing do not depend on it.
    """

    index: Signal
    word: Signal

    def __init__(self, bits: int, words: Sequence[int]) -> None:
        self.columns = [
            sum((word >> bit & 1) << index for index, word in enumerate(words))
            for bit in range(bits)
        ]
        super().__init__({"index": In(range(TABLE_WORDS)), "word": Out(bits)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        for bit, column in zip(self.word, self.columns, strict=True):
            if hasattr(platform, "get_lut"):
                m.submodules += platform.get_lut(column, self.index, bit)
            else:
                m.d.comb += bit.eq(Const(column, TABLE_WORDS).bit_select(self.index, 1))
        return m
