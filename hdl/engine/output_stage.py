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
from .latencies import RAW_CYCLES
from .requantizer import Requantizer


def parameter_port(design: Design[EngineShell]) -> wiring.Signature:
    """Writes a `word` of the biases or of the scales. A word has a value for each lane."""
    word = index_bits(design.shell.parameter_words(design))
    members = {"bias": 1, "scale": 1, "word": word}
    members["data"] = design.shell.output_lanes * design.result.bits
    return wiring.Signature({name: Out(bits) for name, bits in members.items()})


class _Lane(wiring.Component):
    """Adds a sum's bias in one cycle, and makes a raw result of it in the next."""

    lane: HopEnds
    enable: Signal
    has_bias: Signal
    relu: Signal

    def __init__(self, design: Design[EngineShell]) -> None:
        wide = shape_of(design.result)
        out: Fields = {"biased": signed(wide.width + 1), "raw": wide, "overflow": 1}
        lane = Hop(Direction.SOUTH, {"sum": wide, "bias": wide}, out)
        super().__init__(
            {"lane": Out(lane), "enable": In(RAW_CYCLES), "has_bias": In(1), "relu": In(1)}
        )

    def elaborate(self, platform: object) -> Module:
        m, given, out, (adding, finishing) = Module(), self.lane.i, self.lane.o, self.enable
        biased = register(m, "biased", given.sum + Mux(self.has_bias, given.bias, 0), enable=adding)
        floored = biased[-1] & self.relu
        wrapped = (biased[-1] != biased[-2]) & ~floored
        m.d.comb += [
            out.biased.eq(biased),
            out.raw.eq(register(m, "raw", Mux(floored, 0, biased[:-1]), enable=finishing)),
            out.overflow.eq(register(m, "overflow", wrapped, enable=finishing)),
        ]
        return m


class OutputStage(wiring.Component):
    """A `request` gives `data` for that `group` of a row of sums, `output_cycles` later.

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
        scalers = Grid("output_scalers", lambda: Requantizer(design), 1, shell.output_lanes)
        m.submodules.scalers = scalers
        mode = {flag: self.mode[flag.bit_length() - 1] for flag in StoreMode}
        scaled, choosing = mode[StoreMode.REQUANTIZE], select_cycles(design.cols // lanes.cols)
        m.d.comb += self.results.fetch.eq(self.request), self.results.word.eq(self.word)
        found = delay(m, "found", self.request, shell.read_cycles, reset=True)
        group = delay(m, "group", self.group, shell.read_cycles)
        sums = select(m, "sums", self.results.row, len(self.data), group, enable=found)

        reading = delay(m, "reading", self.request, choosing, reset=True)
        address = delay(m, "parameter_word", self.parameter_word, choosing)
        for name, grid, wanted in ("bias", lanes, mode[StoreMode.BIAS]), ("scale", scalers, scaled):
            port = getattr(grid.lane.i, name)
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
        adding = register(m, "adding", arriving, reset=True)
        finishing = register(m, "finishing", adding & ~scaled, reset=True)
        finished = register(m, "finished", finishing, reset=True)
        m.d.sync += [
            scalers.enable.eq(Cat(arriving & scaled, scalers.enable)),
            self.overflow.eq(finished & lanes.lane.o.overflow.any()),
        ]
        m.d.comb += [
            lanes.lane.i.sum.eq(sums),
            lanes.enable.eq(Cat(adding, finishing)),
            lanes.has_bias.eq(mode[StoreMode.BIAS]),
            lanes.relu.eq(mode[StoreMode.RELU]),
            scalers.lane.i.biased.eq(lanes.lane.o.biased),
            scalers.relu.eq(mode[StoreMode.RELU]),
            scalers.c_zero.eq(self.c_zero),
        ]
        fresh = finished | register(m, "scaled", scalers.enable[-1], reset=True)
        chosen = Mux(scaled, scalers.lane.o.result, lanes.lane.o.raw)
        m.d.comb += self.data.eq(register(m, "data", chosen, enable=fresh))
        return m
