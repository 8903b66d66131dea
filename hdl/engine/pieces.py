"""The data side of the load and store units: a row's bytes move between chunks of two sizes.

A chunk is a beat of the bus, a word of the scratchpad, or a group of results. One piece moves in
each cycle: the bytes that a source chunk and a target chunk have in common. So any alignment works,
and a row takes a cycle for each place at which a chunk of either kind ends.
"""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value, signed
from amaranth.hdl import ValueLike
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from ..direction import Direction
from ..grid import Grid
from ..hop import Hop, HopEnds
from ..integers import ceil_div
from ..pipeline import Bundle, delay, named, register
from .instructions import ROW_BITS
from .latencies import rotate_cycles
from .queue import Queue


class Pieces(wiring.Component):
    """Queues up to `depth` rows, and cuts them into pieces, one on each cycle that is `allowed`.

    A row starts `source_start` bytes into a chunk of `source_bytes`, and likewise for its target.
    One of the two starts must be 0. An entry that is not a `row` only carries its `tag`. The first
    piece can `go` three cycles after its row is pushed.

    `piece` describes it a cycle later. Byte i of the source goes to byte i + `shift` of the target,
    up to but not including byte `end`. `passed` is high on the first cycle of each entry's `tag`.
    """

    push: Signal
    entering: Any
    room: Signal
    allowed: Signal
    active: Signal
    ends_source: Signal
    go: Signal
    piece: Any
    passed: Signal
    tag: Any
    idle: Signal

    def __init__(self, most_bytes: int, tag: data.Layout, depth: int, margin: int = 2) -> None:
        self._size, self._depth, self._margin = most_bytes.bit_length(), depth, margin
        sizes = "source_start", "source_bytes", "target_start", "target_bytes"
        entry = {"row": 1, "last_byte": ROW_BITS, **dict.fromkeys(sizes, self._size), "tag": tag}
        flags = "valid", "first", "last", "new_source", "ends_target"
        piece = {"shift": signed(self._size + 1), "end": self._size, **dict.fromkeys(flags, 1)}
        super().__init__(
            {
                "push": In(1),
                "entering": In(data.StructLayout(entry)),
                "allowed": In(1),
                "piece": Out(data.StructLayout(piece)),
                "tag": Out(tag),
                **dict.fromkeys(["room", "active", "ends_source", "go", "passed", "idle"], Out(1)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, given, size = Module(), self.entering, self._size
        # `*_left` is the offset of the row's last byte from the end of the chunk, and so is negative
        # in the last chunk. `gap` is how far the target's end is past the source's.
        left, near = signed(ROW_BITS + 2), signed(size + 1)
        sizes = {"source_bytes": size, "target_bytes": size}
        lefts = {"source_left": left, "target_left": left, "gap": near}
        layout = data.StructLayout({"row": 1, **sizes, **lefts, "tag": self.tag.shape()})
        m.submodules.queue = queue = Queue(layout, self._depth, self._margin)
        source_room, target_room = (
            named(m, f"{x}_room", given[f"{x}_bytes"] - given[f"{x}_start"])
            for x in ("source", "target")
        )
        prepared = {name: given[name] for name in ("row", "tag", *sizes)} | {
            "source_left": given.last_byte - source_room,
            "target_left": given.last_byte - target_room,
            "gap": target_room - source_room,
        }
        for name, value in prepared.items():
            entering = queue.entering[name]
            m.d.comb += entering.eq(register(m, f"new_{name}", value, enable=self.push))
        m.d.comb += queue.push.eq(register(m, "pushed", self.push, reset=True))

        now: Any = Signal(layout, name="now", reset_less=True)
        # The sign of `gap` − 1 is kept too, so that no comparison lies between two pieces.
        below = Signal(signed(size + 2), reset_less=True)
        ends_source, ends_target = ~now.gap[-1], below[-1]
        is_last = named(m, "is_last", now.source_left[-1] & now.target_left[-1])
        reloading = named(m, "reloading", ~self.active | self.allowed & is_last)
        m.d.comb += [
            self.room.eq(queue.room),
            self.go.eq(self.active & self.allowed),
            self.ends_source.eq(ends_source | is_last),
            queue.pop.eq(reloading & queue.valid),
            self.tag.eq(now.tag),
        ]
        both = register(
            m, "both", queue.oldest.target_bytes - queue.oldest.source_bytes, enable=reloading
        )
        change = Mux(ends_source, Mux(ends_target, both, -now.source_bytes), now.target_bytes)
        with m.If(reloading):
            m.d.sync += self.active.eq(queue.valid & queue.oldest.row)
            with m.If(queue.valid):
                m.d.sync += now.eq(queue.oldest), below.eq(queue.oldest.gap - 1)
        with m.Elif(self.allowed):
            m.d.sync += now.gap.eq(now.gap + change), below.eq(below + change)
            with m.If(ends_source):
                m.d.sync += now.source_left.eq(now.source_left - now.source_bytes)
            with m.If(ends_target):
                m.d.sync += now.target_left.eq(now.target_left - now.target_bytes)
        m.d.sync += self.passed.eq(queue.pop)

        is_first = register(m, "is_first", reloading, enable=reloading | self.allowed)
        is_new = register(m, "is_new", reloading | ends_source, enable=reloading | self.allowed)
        short = Mux(is_last, ~now.target_left, Mux(ends_target, 0, now.gap))[:size]
        described: dict[str, ValueLike] = {
            "shift": both - now.gap,
            "end": now.target_bytes - short,
            "first": is_first,
            "last": is_last,
            "new_source": is_new,
            "ends_target": ends_target | is_last,
        }
        for name, value in described.items():
            m.d.comb += self.piece[name].eq(register(m, f"piece_{name}", value, enable=self.active))
        m.d.comb += [
            self.piece.valid.eq(register(m, "piece_valid", self.go, reset=True)),
            self.idle.eq(~queue.push & ~queue.valid & ~self.active & ~self.passed),
        ]
        return m


def place(m: Module, source: Value, piece: Any, target_bytes: int) -> tuple[Value, Value]:
    """A piece's bytes in their places in the target, and their mask, `rotate_cycles` later."""
    cycles, size = rotate_cycles(len(source) // 8), 1 << (len(source) // 8 - 1).bit_length()
    amount = named(m, "rotation", (-piece.shift)[: size.bit_length() - 1])
    low_bits = len(amount) // 2 if cycles == 2 else 0
    turned: Value = Cat(source, Const(0, 8 * size - len(source)))
    stages = [(amount[low_bits:].shift_left(low_bits), piece.valid)]
    if cycles == 2:
        later = register(m, "rotating", piece.valid, reset=True)
        stages.append((register(m, "fine_rotation", amount[:low_bits]), later))
    for index, (count, enable) in enumerate(stages):
        rotated = (Cat(turned, turned) >> count.shift_left(3))[: 8 * size] if len(count) else turned
        turned = register(m, f"rotated{index}", rotated, enable=enable)
    start = Mux(piece.shift[-1], 0, piece.shift[:-1])
    mask = ((Const(-1) << start) & ~(Const(-1) << piece.end))[:target_bytes]
    mask = delay(m, "mask", register(m, "mask", mask, enable=piece.valid), cycles - 1)
    return turned.replicate(ceil_div(target_bytes, size))[: 8 * target_bytes], mask


class _Byte(wiring.Component):
    """One byte of a chunk that is being put together, and whether a piece has filled it."""

    lane: HopEnds
    take: Signal
    fresh: Signal

    def __init__(self) -> None:
        lane = Hop(Direction.SOUTH, {"data": 8, "mask": 1})
        super().__init__({"lane": Out(lane), "take": In(1), "fresh": In(1)})

    def elaborate(self, platform: object) -> Module:
        m, given, out = Module(), self.lane.i, self.lane.o
        byte = Mux(given.mask, given.data, out.data & ~self.fresh.as_signed())[:8]
        m.d.comb += out.data.eq(register(m, "byte", byte, enable=self.take))
        filled = given.mask | out.mask & ~self.fresh
        m.d.comb += out.mask.eq(register(m, "filled", filled, enable=self.take))
        return m


def gather(m: Module, name: str, placed: tuple[Value, Value], take: Value, ends: Value) -> Bundle:
    """Put pieces together. A chunk is whole on the cycle after it `ends`, with zeros in its gaps."""
    m.submodules[name] = chunk = Grid(name, _Byte, 1, len(placed[1]))
    fresh = Signal(init=1, name=f"{name}_fresh")
    with m.If(take):
        m.d.sync += fresh.eq(ends)
    m.d.comb += [
        chunk.take.eq(take),
        chunk.fresh.eq(fresh),
        chunk.lane.i.data.eq(placed[0]),
        chunk.lane.i.mask.eq(placed[1]),
    ]
    whole: Bundle = chunk.lane.o
    return whole
