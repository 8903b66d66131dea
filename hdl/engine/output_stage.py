"""The output stage, which turns a group of sums into results in each cycle."""

from amaranth import Cat, Module, Mux, Signal, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ..design import Design
from ..direction import Direction
from ..grid import Grid
from ..hop import Fields, Hop, HopEnds
from ..integers import select_cycles
from ..pipeline import Bundle, delay, register, select, shape_of
from ..primitives import Ram
from ..shells import EngineShell
from .compute import results_port
from .instructions import StoreMode, index_bits
from .latencies import RAW_CYCLES, requantize_cycles
from .requantizer import Requantizer


def parameter_port(design: Design[EngineShell]) -> wiring.Signature:
    """Writes a `word` of the biases or of the scales. A word has a value for each lane."""
    word = index_bits(design.shell.parameter_words(design))
    members = {"bias": 1, "scale": 1, "word": word}
    members["data"] = design.shell.output_lanes * design.result.bits
    return wiring.Signature({name: Out(bits) for name, bits in members.items()})


class _Lane(wiring.Component):
    """Adds a sum's bias, and gives it raw or requantised."""

    lane: HopEnds
    raw_enable: Signal
    scaled_enable: Signal
    has_bias: Signal
    relu: Signal
    c_zero: Signal

    def __init__(self, design: Design[EngineShell]) -> None:
        self.design, wide = design, shape_of(design.result)
        into: Fields = {"sum": wide, "bias": wide, "scale": 32}
        super().__init__(
            {
                "lane": Out(Hop(Direction.SOUTH, into, {"raw": wide, "narrow": 8, "overflow": 1})),
                "raw_enable": In(RAW_CYCLES),
                "scaled_enable": In(requantize_cycles(design)),
                "has_bias": In(1),
                "relu": In(1),
                "c_zero": In(signed(8)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, given, out = Module(), self.lane.i, self.lane.o
        m.submodules.requantizer = scaler = Requantizer(self.design)
        adding, finishing = self.raw_enable[0] | self.scaled_enable[0], self.raw_enable[1]
        biased = register(m, "biased", given.sum + Mux(self.has_bias, given.bias, 0), enable=adding)
        floored = biased[-1] & self.relu
        wrapped = (biased[-1] != biased[-2]) & ~floored
        m.d.comb += [
            scaler.enable.eq(self.scaled_enable),
            scaler.scale.eq(given.scale),
            scaler.biased.eq(biased),
            scaler.relu.eq(self.relu),
            scaler.c_zero.eq(self.c_zero),
            out.narrow.eq(scaler.result),
            out.raw.eq(register(m, "raw", Mux(floored, 0, biased[:-1]), enable=finishing)),
            out.overflow.eq(register(m, "overflow", wrapped, enable=finishing)),
        ]
        return m


class OutputStage(wiring.Component):
    """A `request` gives `data` for that `group` of a row of sums, `output_cycles` − 1 later.

    A group has a column for each lane. `data` holds until the next request's, and has a byte for
    each result if it is requantised. `mode` and `c_zero` must hold while a request is inside.
    `overflow` pulses after a raw result with its bias has wrapped.
    """

    parameters: Bundle
    results: Bundle
    mode: Signal
    c_zero: Signal
    request: Signal
    word: Signal
    group: Signal
    parameter_word: Signal
    data: Signal
    overflow: Signal

    def __init__(self, design: Design[EngineShell]) -> None:
        self.design, shell = design, design.shell
        super().__init__(
            {
                "parameters": In(parameter_port(design)),
                "results": Out(results_port(design)),
                "mode": In(len(StoreMode)),
                "c_zero": In(8),
                "request": In(1),
                "word": In(index_bits(shell.result_rows)),
                "group": In(index_bits(design.cols // shell.output_lanes)),
                "parameter_word": In(index_bits(shell.parameter_words(design))),
                "data": Out(shell.output_lanes * design.result.bits),
                "overflow": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, design, shell = Module(), self.design, self.design.shell
        m.submodules.lanes = lanes = Grid("output", lambda: _Lane(design), 1, shell.output_lanes)
        mode = {flag: self.mode[flag.bit_length() - 1] for flag in StoreMode}
        scaled, choosing = mode[StoreMode.REQUANTIZE], select_cycles(design.cols // lanes.cols)
        m.d.comb += self.results.fetch.eq(self.request), self.results.word.eq(self.word)
        found = delay(m, "found", self.request, shell.read_cycles, reset=True)
        group = delay(m, "group", self.group, shell.read_cycles)
        sums = select(m, "sums", self.results.row, len(self.data), group, enable=found)

        reading = delay(m, "reading", self.request, choosing, reset=True)
        address = delay(m, "parameter_word", self.parameter_word, choosing)
        for name, wanted in ("bias", mode[StoreMode.BIAS]), ("scale", scaled):
            port = getattr(lanes.lane.i, name)
            ram = Ram(
                len(port), shell.parameter_words(design), shell.read_cycles, one_address=False
            )
            m.submodules[name] = ram
            m.d.comb += [
                ram.write.eq(getattr(self.parameters, name)),
                ram.write_address.eq(self.parameters.word),
                ram.data.eq(self.parameters.data),
                ram.read.eq(reading & wanted),
                ram.address.eq(address),
                port.eq(ram.word),
            ]

        arriving = delay(m, "arriving", self.request, shell.read_cycles + choosing - 1, reset=True)
        raw, narrow = Signal(RAW_CYCLES + 1), Signal.like(lanes.scaled_enable, name="scaling")
        m.d.sync += [
            raw.eq(Cat(arriving & ~scaled, raw)),
            narrow.eq(Cat(arriving & scaled, narrow)),
            self.overflow.eq(raw[-1] & lanes.lane.o.overflow.any()),
        ]
        m.d.comb += [
            lanes.lane.i.sum.eq(sums),
            lanes.raw_enable.eq(raw),
            lanes.scaled_enable.eq(narrow),
            lanes.has_bias.eq(mode[StoreMode.BIAS]),
            lanes.relu.eq(mode[StoreMode.RELU]),
            lanes.c_zero.eq(self.c_zero),
            self.data.eq(Mux(scaled, lanes.lane.o.narrow, lanes.lane.o.raw)),
        ]
        return m
