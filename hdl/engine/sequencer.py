"""The sequencer, which runs one unit's program."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from ..design import Design
from ..pipeline import Bundle, add, delay, named, register
from ..primitives import Ram
from ..shells import EngineShell
from .instructions import (
    CONTROL_FIELDS,
    LOADED,
    PROGRAM_WORDS,
    Op,
    Unit,
    count_bits,
    decode_cycles,
    fields,
    loop_levels,
    value_bits,
)

_SIGNAL_COUNT_BITS = 12
_CONTROL_OPS = Op.END, Op.LOOP, Op.NEXT, Op.RUN, Op.WAIT, Op.SIGNAL
_Coming = Callable[[str, Value], Value]


def word_layout(design: Design[EngineShell]) -> data.StructLayout:
    return data.StructLayout({"value": value_bits(design), **CONTROL_FIELDS})


def program_port(design: Design[EngineShell]) -> wiring.Signature:
    """A write of one word to the program of each unit whose bit of `write` is set."""
    word = word_layout(design).size
    return wiring.Signature(
        {"write": Out(len(Unit)), "address": Out(range(PROGRAM_WORDS)), "word": Out(word)}
    )


def instruction_port(design: Design[EngineShell], unit: Unit) -> wiring.Signature:
    """An instruction is taken when `valid` and `ready` are high. Its fields then hold for a cycle.

    `marks` has a bit for each unit that is to be signalled. It is taken whenever `ready` is high,
    and belongs before any instruction that is taken with it.
    """
    members = {name: Out(field.bits) for name, field in fields(design, unit).items()}
    handshake = {"valid": Out(1), "ready": In(1), "marks": Out(len(Unit))}
    return wiring.Signature(members | handshake | {"buffer": Out(range(len(LOADED)))})


class Sequencer(wiring.Component):
    """Runs `unit`'s program from word 0 on `start`, until its `END`, a fault, or `halt`.

    Words are fetched one a cycle. Those that can wait or jump discard the words behind them, and
    fetching starts again, so no stall ever reaches the memory. A `fault` is a word that does not
    exist, loops that do not nest, or a program with no end. `signals` and `waiting` have a bit for
    each unit.
    """

    program: Bundle
    start: Signal
    halt: Signal
    running: Signal
    fault: Signal
    instruction: Bundle
    signals: Signal
    waiting: Signal

    def __init__(self, design: Design[EngineShell], unit: Unit) -> None:
        self.design, self.unit, self._fields = design, unit, fields(design, unit)
        self._peers = [x for x in Unit if x is not unit and design.shell.has_main_memory]
        super().__init__(
            {
                "program": In(program_port(design)),
                "start": In(1),
                "halt": In(1),
                "running": Out(1),
                "fault": Out(1),
                "instruction": Out(instruction_port(design, unit)),
                "signals": In(len(Unit)),
                "waiting": Out(len(Unit)),
            }
        )
        # The stack of loops, innermost first. A count is negative on its loop's last iteration.
        levels, counter = range(loop_levels(design)), signed(count_bits(design))
        self.counts = [Signal(counter, name=f"count{n}", reset_less=True) for n in levels]
        self.starts = [
            Signal(range(PROGRAM_WORDS + 1), name=f"start{n}", reset_less=True) for n in levels
        ]
        self.opened = Signal(len(levels))
        self._firsts = Signal(len(levels), reset_less=True)
        # The address after that of the word which is being executed.
        self.following = Signal(range(PROGRAM_WORDS + 1), reset_less=True)

    def elaborate(self, platform: object) -> Module:
        m, instruction = Module(), self.instruction
        # `stopped` is high while a control word executes, and while the program is not running.
        stopped, done = Signal(init=1), Signal()
        word, arriving = self._fetch(m, stopped)
        lasts = Cat(count[-1] for count in self.counts)
        unmet = word.loops & ~(Mux(word.last, lasts, self._firsts) & self.opened)
        holds = self._decoded(m, "holds", unmet == 0)
        executes = named(m, "executes", arriving & ~stopped & holds)

        def coming(name: str, is_meant: Value) -> Value:
            """Whether the word that executes on the next cycle is of this kind."""
            return executes & self._decoded(m, name, is_meant)

        self._ops = {op: Signal(name=f"is_{op.name.lower()}") for op in (Op.COUNT, *_CONTROL_OPS)}
        passed = Signal()
        ends = {Op.RUN: instruction.ready, Op.WAIT: passed, Op.SIGNAL: passed}
        for op, flag in self._ops.items():
            stays = flag & ~ends[op] & self.running if op in ends else 0
            m.d.sync += flag.eq(coming(op.name.lower(), word.op == op) | stays)
        coming_value = self._decoded(m, "value", word.value)
        value = register(m, "value", coming_value, enable=~stopped)
        index = register(m, "index", self._decoded(m, "index", word.index), enable=~stopped)

        self._update_fields(m, word, coming, value)
        nests = self._loop(m, word, coming, value)
        m.d.comb += passed.eq(self._synchronise(m, word, coming, coming_value, stopped))
        ops = self._ops
        m.d.comb += [
            instruction.valid.eq(ops[Op.RUN]),
            instruction.buffer.eq(index),
            done.eq(ops[Op.LOOP] | ops[Op.NEXT] | ops[Op.RUN] & instruction.ready | passed),
        ]
        is_control = coming("control", Cat(word.op == op for op in _CONTROL_OPS).any())
        going = self.start | self.running & ~ops[Op.END] & ~self.fault & ~self.halt
        is_bad = register(m, "is_bad", coming("bad", ~self._exists(word)), reset=True)
        m.d.sync += [
            self.running.eq(going),
            stopped.eq(~going | ~self.start & Mux(stopped, ~done, is_control)),
            self.fault.eq(self.running & (is_bad | ~nests | self.following[-1] & ~stopped)),
        ]
        return m

    def _decoded(self, m: Module, name: str, value: Value) -> Value:
        return delay(m, f"decoded_{name}", value, decode_cycles(self.design))

    def _fetch(self, m: Module, stopped: Signal) -> tuple[Any, Value]:
        """Fetch from `following` on, unless `stopped`. Returns the word, and if it is valid."""
        layout, cycles = word_layout(self.design), self.design.shell.read_cycles
        m.submodules.program = ram = Ram(layout.size, PROGRAM_WORDS, cycles, one_address=False)
        address = Signal(range(PROGRAM_WORDS), reset_less=True)
        valid = Signal(cycles + decode_cycles(self.design))
        m.d.comb += [
            ram.write.eq(self.program.write[self.unit]),
            ram.write_address.eq(self.program.address),
            ram.data.eq(self.program.word),
            ram.address.eq(address),
            ram.read.eq(~stopped),
        ]
        self._repeats = repeats = Signal()
        resumed = Mux(self.running, Mux(repeats, self.starts[0], self.following), 0)
        m.d.sync += [
            valid.eq(Mux(stopped, 0, Cat(1, valid))),
            address.eq(Mux(stopped, resumed, address + 1)),
            self.following.eq(Mux(stopped, resumed, self.following + valid[-1])),
        ]
        return layout(ram.word), valid[-1]

    def _exists(self, word: Any) -> Value:
        """Whether this unit has the word's operation, for the word's index."""
        indexes: dict[int, Any] = dict.fromkeys(Op, range(1))
        moving = [index for index, field in enumerate(self._fields.values()) if field.moves]
        indexes |= {Op.SET: range(len(self._fields)), Op.ADD: moving, Op.WRAP: moving}
        indexes |= {Op.WAIT: self._peers, Op.SIGNAL: self._peers}
        if self.unit is Unit.LOAD:
            indexes[Op.RUN] = LOADED
        size = 1 << len(word.index)
        exists: Value = Cat(
            (word.op == op) & Const(sum(1 << n for n in known), size).bit_select(word.index, 1)
            for op, known in indexes.items()
        ).any()
        return exists

    def _update_fields(self, m: Module, word: Any, coming: _Coming, value: Value) -> None:
        for index, (name, field) in enumerate(self._fields.items()):
            held = Signal(field.bits, name=name, reset_less=True)
            sets, *moves = (
                register(m, label, coming(label, (word.op == op) & (word.index == index)))
                for op in [Op.SET, *[Op.ADD, Op.WRAP] * field.moves]
                for label in [f"{op.name.lower()}_{name}"]
            )
            with m.If(sets):
                m.d.sync += held.eq(value)
            if moves:
                with m.Elif(moves[0] | moves[1] & held[-1]):
                    m.d.sync += held.eq(held + value)
            m.d.comb += getattr(self.instruction, name).eq(held)

    def _loop(self, m: Module, word: Any, coming: _Coming, value: Value) -> Value:
        """Keep the stack of loops. Returns low for a word that overflows or underflows it."""
        ops, counts, starts, firsts = self._ops, self.counts, self.starts, self._firsts
        count = register(m, "count", value, shape=counts[0].shape(), enable=ops[Op.COUNT])
        # Control words are cycles apart, so the next count can be worked out in between.
        fewer = register(m, "fewer", counts[0] - 1, shape=count.shape())
        stack = [Cat(*level) for level in zip(counts, starts, firsts, self.opened, strict=True)]
        is_next, is_last = word.op == Op.NEXT, counts[0][-1]
        pops = register(m, "pops", coming("pop", is_next & is_last), reset=True)
        m.d.sync += self._repeats.eq(coming("repeat", is_next & ~is_last & self.opened[0]))
        with m.If(ops[Op.LOOP]):
            pushed = Cat(count, self.following, Const(0b11))
            m.d.sync += [to.eq(source) for to, source in zip(stack, [pushed, *stack], strict=False)]
        with m.Elif(pops):
            m.d.sync += [to.eq(source) for to, source in pairwise(stack)]
            m.d.sync += self.opened[-1].eq(0)
        with m.Elif(self._repeats):
            m.d.sync += counts[0].eq(fewer), firsts[0].eq(0)
        with m.If(~self.running):
            m.d.sync += self.opened.eq(0)
        return ~(ops[Op.LOOP] & self.opened[-1] | ops[Op.NEXT] & ~self.opened[0])

    def _synchronise(
        self, m: Module, word: Any, coming: _Coming, value: Value, stopped: Value
    ) -> Value:
        """Count the other units' signals, and hold ours. Returns when a WAIT or SIGNAL is over."""
        ops, instruction = self._ops, self.instruction
        counted = register(m, "counted", ops[Op.WAIT], reset=True)
        passed = []
        for peer in self._peers:
            name, mark = peer.name.lower(), instruction.marks[peer]
            is_named = self._decoded(m, name, word.index[: max(Unit).bit_length()] == peer)
            is_meant = register(m, f"is_{name}", is_named, enable=~stopped)
            count = Signal(signed(_SIGNAL_COUNT_BITS), name=f"{name}_signals", reset_less=True)
            adds = coming(f"{name}_wait", (word.op == Op.WAIT) & (word.index == peer))
            change = register(m, f"{name}_change", value[: len(count)] & adds.as_signed())
            total = add(count, change, self.signals[peer])
            m.d.sync += count.eq(Mux(self.running, total, 0))
            checks = named(m, f"checks_{name}", ops[Op.WAIT] & counted & is_meant)
            marking = named(m, f"marking_{name}", ops[Op.SIGNAL] & is_meant & ~mark)
            m.d.sync += mark.eq(marking | mark & ~instruction.ready)
            m.d.comb += self.waiting[peer].eq(checks & count[-1])
            passed.append(checks & ~count[-1] | marking)
        return Cat(passed).any()
