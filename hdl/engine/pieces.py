"""The data side of the load and store units: a row's bytes move between chunks of two sizes.

A chunk is a beat of the bus, a word of the scratchpad, or a group of results. One piece moves in
each cycle: the bytes that a source chunk and a target chunk have in common. So any alignment works,
and a row takes a cycle for each place at which a chunk of either kind ends.
"""

from types import SimpleNamespace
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

# The rows that can still come after `room` falls: those in the registers on either side of it.
_MARGIN_ROWS = 6


class Pieces(wiring.Component):
    """Queues up to `depth` rows, and cuts them into pieces, one on each cycle that is `allowed`.

    A row starts `source_start` bytes into a chunk of `source_bytes`, and likewise for its target.
    One of the two starts must be 0. An entry that is not a `row` only carries its `tag`. The first
    piece can `go` four cycles after its row is pushed.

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

    def __init__(self, most_bytes: int, tag: data.Layout, depth: int) -> None:
        self._size, self._depth = most_bytes.bit_length(), depth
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

    def _queue(self, m: Module) -> tuple[Queue, Value]:
        """Work out each row's first state on its way into the queue. Also returns if one is."""
        given, left, near = self.entering, signed(ROW_BITS + 2), signed(self._size + 2)
        first = {name: given[name] for name in ("row", "tag", "source_bytes", "target_bytes")}
        rooms = {x: given[f"{x}_bytes"] - given[f"{x}_start"] for x in ("source", "target")}
        values = first | rooms | {"last_byte": given.last_byte}
        early = {
            x: register(m, f"early_{x}", value, enable=self.push) for x, value in values.items()
        }
        pushed = register(m, "pushed", self.push, reset=True)
        # `*_left` is the offset of the row's last byte from the end of the chunk, and so is
        # negative in the last chunk. `gap` is how far the target's end is past the source's. The
        # sign of `below`, which is one less, spares a comparison between two pieces.
        state = {
            "source_left": (early["last_byte"] - early["source"], left),
            "target_left": (early["last_byte"] - early["target"], left),
            "gap": (early["target"] - early["source"], near),
            "below": (early["target"] + ~early["source"], near),
            "minus_source": (-early["source_bytes"], near),
            "fresh_gap": (early["target_bytes"] - early["source_bytes"], near),
            "fresh_below": (
                early["target_bytes"] + ~Cat(early["source_bytes"], 0).as_signed(),
                near,
            ),
        } | {name: (early[name], given.shape()[name].shape) for name in first}
        layout = data.StructLayout({name: shape for name, (_, shape) in state.items()})
        m.submodules.queue = queue = Queue(layout, self._depth, margin=_MARGIN_ROWS)
        entering: Any = Signal(layout, name="new", reset_less=True)
        with m.If(pushed):
            m.d.sync += [entering[name].eq(value) for name, (value, _) in state.items()]
        m.d.comb += queue.entering.eq(entering), self.room.eq(queue.room)
        m.d.comb += queue.push.eq(register(m, "queueing", pushed, reset=True))
        return queue, pushed | queue.push

    def elaborate(self, platform: object) -> Module:
        m = Module()
        queue, is_entering = self._queue(m)
        now = SimpleNamespace(
            **{
                name: Signal(field.shape, name=name, reset_less=True)
                for name, field in queue.oldest.shape()
            }
        )
        ends_source, ends_target = ~now.gap[-1], now.below[-1]
        is_last = Signal(reset_less=True)
        reloading = named(m, "reloading", ~self.active | self.allowed & is_last)
        m.d.comb += [
            self.go.eq(self.active & self.allowed),
            self.ends_source.eq(ends_source | is_last),
            queue.pop.eq(reloading & queue.valid),
            self.tag.eq(now.tag),
        ]
        with m.If(reloading):
            m.d.sync += self.active.eq(queue.valid & queue.oldest.row)
            m.d.sync += [held.eq(queue.oldest[name]) for name, held in vars(now).items()]
            m.d.sync += is_last.eq(queue.oldest.source_left[-1] & queue.oldest.target_left[-1])
        with m.Elif(self.allowed):
            change = named(m, "change", Mux(ends_source, now.minus_source, now.target_bytes))
            for held, fresh in (now.gap, now.fresh_gap), (now.below, now.fresh_below):
                m.d.sync += held.eq(Mux(ends_source & ends_target, fresh, held + change))
            in_last = []
            for side, ends in ("source", ends_source), ("target", ends_target):
                left = getattr(now, f"{side}_left")
                following = (left - getattr(now, f"{side}_bytes"))[: len(left)]
                in_last.append(Mux(ends, following[-1], left[-1]))
                with m.If(ends):
                    m.d.sync += left.eq(following)
            m.d.sync += is_last.eq(Cat(in_last).all())
        m.d.sync += self.passed.eq(queue.pop)

        is_first = register(m, "is_first", reloading, enable=reloading | self.allowed)
        is_new = register(m, "is_new", reloading | ends_source, enable=reloading | self.allowed)
        within = Mux(ends_target, now.target_bytes, now.target_bytes - now.gap)
        described: dict[str, ValueLike] = {
            "shift": now.fresh_gap - now.gap,
            "end": Mux(is_last, now.target_bytes - ~now.target_left[: self._size], within),
            "first": is_first,
            "last": is_last,
            "new_source": is_new,
            "ends_target": ends_target | is_last,
        }
        for name, value in described.items():
            shape = self.piece[name].shape()
            held = register(m, f"piece_{name}", value, shape=shape, enable=self.active)
            m.d.comb += self.piece[name].eq(held)
        m.d.comb += [
            self.piece.valid.eq(register(m, "piece_valid", self.go, reset=True)),
            self.idle.eq(~is_entering & ~queue.valid & ~self.active & ~self.passed),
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
    """Put pieces together. A chunk is whole a cycle after it `ends`, with zeros in its gaps."""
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
