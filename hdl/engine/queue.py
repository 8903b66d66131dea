"""A queue for pipelines that cannot stall."""

from typing import Any

from amaranth import Module, Mux, Signal, signed
from amaranth.lib import data, fifo, wiring
from amaranth.lib.wiring import In, Out

from ..pipeline import add_memory
from .latencies import is_deep

# An FPGA makes a register file of this depth from one layer of LUTs.
SHALLOW = 16


class Queue(wiring.Component):
    """A FIFO whose `room` is a register: after it falls, `margin` more entries can still come.

    An entry that is pushed is `valid` on the next cycle, or two cycles later than that if the queue
    `is_deep`. `pop` may be high only with `valid`.
    """

    push: Signal
    entering: Any
    room: Signal
    valid: Signal
    oldest: Any
    pop: Signal

    def __init__(self, layout: data.Layout, depth: int, margin: int) -> None:
        self._depth, self._margin = depth, margin
        writing = {"push": In(1), "entering": In(layout), "room": Out(1)}
        super().__init__(writing | {"valid": Out(1), "oldest": Out(layout), "pop": In(1)})

    def elaborate(self, platform: object) -> Module:
        m, width, depth = Module(), self.entering.shape().size, self._depth
        if is_deep(depth):
            # A block RAM needs a registered read, and the shallow queue behind it hides that.
            m.submodules.deep = deep = fifo.SyncFIFOBuffered(width=width, depth=depth + 1)
            m.submodules.front = front = Queue(self.entering.shape(), 4, 0)
            m.d.sync += self.room.eq(deep.w_level < depth - self._margin - 1)
            m.d.comb += [
                deep.w_en.eq(self.push),
                deep.w_data.eq(self.entering),
                deep.r_en.eq(front.room),
                front.push.eq(deep.r_rdy & front.room),
                front.entering.eq(deep.r_data),
                front.pop.eq(self.pop),
                self.valid.eq(front.valid),
                self.oldest.eq(front.oldest),
            ]
            return m

        entries = add_memory(m, "entries", width, depth)
        write, read = entries.write_port(), entries.read_port(domain="comb")
        head, tail = (Signal(range(depth), name=name) for name in ("head", "tail"))
        # One less than the number of entries, so that its sign says that there are none.
        last = Signal(signed(len(head) + 1), init=-1)
        with m.If(self.push):
            m.d.sync += tail.eq(tail + 1)
        with m.If(self.pop):
            m.d.sync += head.eq(head + 1)
        with m.If(self.push != self.pop):
            m.d.sync += last.eq(last + Mux(self.push, 1, -1))
        m.d.sync += self.room.eq(last < depth - self._margin - 2)
        m.d.comb += [
            write.en.eq(self.push),
            write.addr.eq(tail),
            write.data.eq(self.entering),
            read.addr.eq(head),
            self.oldest.eq(read.data),
            self.valid.eq(~last[-1]),
        ]
        return m
