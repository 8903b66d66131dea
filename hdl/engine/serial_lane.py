"""The one output lane of a linked engine, which finishes each result as the host reads it."""

from amaranth import Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from ..design import Design
from ..integers import select_cycles
from ..pipeline import Bundle, delay, probe, register, select, shape_of
from ..shells import EngineShell
from .compute import results_port
from .link_control import settings
from .link_port import ACCESS
from .serial_requantizer import SerialRequantizer


def fetch_cycles(design: Design[EngineShell]) -> int:
    """From the start of a fetch until one column's sum has been chosen from the row."""
    return design.shell.read_cycles + design.cols + 2 + select_cycles(design.cols)


class SerialLane(wiring.Component):
    """On `read`, it fetches the sum that `held` addresses, adds the bias, and gives a `byte`.

    Only the first byte of a raw result is fetched: the others are from the same sum.
    """

    settings: Bundle
    held: data.View
    read: Signal
    results: Bundle
    done: Signal
    byte: Signal

    def __init__(self, design: Design[EngineShell]) -> None:
        self.design = design
        super().__init__(
            {
                "settings": In(settings(design)),
                "held": In(ACCESS),
                "read": In(1),
                "results": Out(results_port(design)),
                "done": Out(1),
                "byte": Out(8),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, design, settings, offset = Module(), self.design, self.settings, self.held.offset
        wide, byte_bits = shape_of(design.result), design.result.container_bytes.bit_length() - 1
        index, scaled = offset[:byte_bits], settings.requantize
        is_first = register(m, "is_first", scaled | (index == 0))
        word = Mux(scaled, offset, offset[byte_bits:])
        found, is_found = self._fetch(m, self.read & is_first, word)
        # The driver has made sure that the result fits, so wrapping on the way does no harm.
        total = register(m, "total", found + settings.bias, shape=wide, enable=is_found)
        summed = register(m, "summed", is_found, reset=True)

        m.submodules.requantizer = scaler = SerialRequantizer(wide.width)
        chosen = register(m, "index", Mux(scaled, scaler.index, index))
        raw = register(m, "raw", total.word_select(chosen, 8))
        floored = register(m, "floored", total[-1] & settings.relu)
        raw_done = delay(m, "raw_done", summed & ~scaled | self.read & ~is_first, 3, reset=True)
        m.d.comb += [
            scaler.start.eq(summed & scaled),
            scaler.byte.eq(raw),
            *(getattr(scaler, n).eq(getattr(settings, n)) for n in ("factor", "shift", "c_zero")),
            scaler.relu.eq(settings.relu),
            self.byte.eq(register(m, "byte", Mux(scaled, scaler.result, Mux(floored, 0, raw)))),
            self.done.eq(scaler.done | raw_done),
        ]
        return m

    def _fetch(self, m: Module, start: Value, word: Value) -> tuple[Value, Value]:
        """Hold a fetch of a row of sums. Returns the lane's sum, and a pulse when that is valid."""
        design, results, fetching = self.design, self.results, Signal()
        is_found = delay(m, "is_found", start, 1 + fetch_cycles(design), reset=True)
        m.d.sync += fetching.eq(start | fetching & ~is_found)
        m.d.comb += results.fetch.eq(fetching), results.word.eq(register(m, "word", word))
        probe(m, "c", start)
        column = self.held.lane[: (design.cols - 1).bit_length()]
        found = select(m, "found", results.row, design.result.bits, column, enable=fetching)
        return found, is_found
