"""The shells: what surrounds the array, and so decides what kind of machine a design is."""

import math
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

from .array_parameters import ArrayParameters
from .errors import InputError, require_range
from .integers import IntType, ceil_div

AXI_BUS_BYTES = 1, 2, 4, 8, 16, 32, 64, 128
# Simulation allows a wider bus than AXI does.
MAX_BUS_BYTES = 1024
# A burst of this many bytes uses a memory well.
LONG_BURST_BYTES = 128
# Biases and scales are loaded up to this many blocks of results ahead of their use.
PARAMETER_BLOCKS = 5
_LEAST_SUM_ROWS = 128
_MAX_WORDS = 2**20
# A linked engine's memories have from 128 to 16,384 words, and a lane of one has up to 64 KiB.
LINKED_WORDS = [128 << n for n in range(8)]
_LANE_BYTES = 2**16
_MAX_LINKED_SIDE, _MAX_CORES_SIDE = 128, 32
_MAX_STRIPES = 2**16
_MIN_CELL_WORDS = 4
# The K for which the default scratchpad holds four bands of A and two of B.
_DEFAULT_K = 1024


def burst_bytes(bus_bytes: int) -> int:
    """No burst crosses a multiple of this: AXI allows 256 beats, within a page of 4 KiB."""
    return min(4096, 256 * bus_bytes)


class Shell:
    """The base of all shells. Only rivals have a `name`, for `--dataflow`, and a report `title`."""

    name: ClassVar[str] = ""
    title: ClassVar[str] = ""
    is_engine: ClassVar[bool] = False
    counts_toggles: bool = False

    @property
    def is_linked(self) -> bool:
        """Whether this is an engine with no main memory, which a host feeds over a link."""
        return False

    def check(self, array: ArrayParameters) -> None:
        """Refuse an array that this shell cannot hold."""

    def block_rows(self, array: ArrayParameters) -> int:
        """The most rows of C that are summed at a time."""
        return array.rows

    def on_chip_bytes(self, array: ArrayParameters) -> int:
        """The size of all the memory for operands."""
        return 0

    def accumulator_bits(self, array: ArrayParameters) -> int:
        """The size of all the memory for sums."""
        return self.block_rows(array) * array.cols * array.sum.bits


def _bytes_of(array: ArrayParameters, a_words: int, b_words: int) -> int:
    return a_words * array.a.container_bytes + b_words * array.b.container_bytes


@dataclass(frozen=True)
class StreamShell(Shell):
    """The bare core: operands and results are streams, and there is no scratchpad.

    A weight-stationary core streams up to `accumulator_rows` rows of A past each tile of B. The
    default is 256, or twice the array's rows if that is more, so that no block is shorter than it.
    """

    accumulator_rows: int = 0

    def check(self, array: ArrayParameters) -> None:
        require_range("accumulator_rows", self.accumulator_rows, 0, 16_384)

    def block_rows(self, array: ArrayParameters) -> int:
        wanted = self.accumulator_rows or max(256, 2 * array.rows)
        return max(wanted * array.weight_stationary, array.rows)


@dataclass(frozen=True, kw_only=True)
class EngineShell(Shell):
    """The engine. Its scratchpad has `a_words` rows of A and `b_words` rows of B.

    With no `b_words` the scratchpad is pooled: A and B share all the words. The accumulators hold
    `sum_rows` rows, and every RAM has a latency of `read_cycles`.

    Main memory's bus is `bus_bytes` wide, with up to `rows_in_flight` rows being read. The output
    stage has `output_lanes` lanes, each of which gives a result a cycle. With no bus the engine is
    linked: a host writes the scratchpad and reads the results, which one bit-serial lane finishes.
    """

    is_engine = True
    a_words: int
    b_words: int = 0
    sum_rows: int
    read_cycles: int = 1
    bus_bytes: int = 0
    address_bits: int = 32
    rows_in_flight: int = 256
    output_lanes: int = 1
    counts_toggles: bool = False

    def check(self, array: ArrayParameters) -> None:
        if self.is_linked:
            self._check_linked(array)
        for name, least, most in [
            ("sum_rows", array.rows, 2**14),
            ("bus_bytes", self.has_main_memory, MAX_BUS_BYTES),
            ("rows_in_flight", 16, 2**12),
        ]:
            require_range(name, value := getattr(self, name), least, most)
            if value.bit_count() > 1:
                raise InputError(f"{name} must be a power of two, not {value}")
        require_range("read_cycles", self.read_cycles, 1, 8)
        # An engine that loads for itself fills one tile while it reads another.
        least = array.rows * (1 + self.has_main_memory)
        require_range("a_words", self.a_words, least * (1 + 2 * self.is_pooled), _MAX_WORDS)
        require_range("b_words", self.b_words, least * bool(self.b_words), _MAX_WORDS)
        if self.is_pooled and not _can_pool(array):
            raise InputError("b_words is needed, because A's and B's rows differ in size")
        if self.address_bits not in (32, 64):
            raise InputError(f"--address-bits must be 32 or 64, not {self.address_bits}")
        if self.output_lanes not in (lanes := _divisors(array.cols if self.has_main_memory else 1)):
            raise InputError(
                f"--output-lanes must divide the {array.cols} columns, and so be one of "
                f"{', '.join(map(str, lanes))}, not {self.output_lanes}"
            )

    def _check_linked(self, array: ArrayParameters) -> None:
        require_range("the number of rows", array.rows, 1, _MAX_LINKED_SIDE)
        require_range("the number of columns", array.cols, 1, _MAX_LINKED_SIDE)
        for name, kind in ("a_words", array.a), ("b_words", array.b), ("sum_rows", array.result):
            sizes = [x for x in LINKED_WORDS if x * kind.container_bytes <= _LANE_BYTES]
            if (words := getattr(self, name)) not in sizes:
                raise InputError(
                    f"{name} must be a power of two from {sizes[0]} to {sizes[-1]:,}, not {words}"
                )
        if array.is_low_power:
            raise InputError("--multiplier low-power is for ASICs, and cannot go with a board")

    @property
    def has_main_memory(self) -> bool:
        return bool(self.bus_bytes)

    @property
    def is_linked(self) -> bool:
        return not self.has_main_memory

    @property
    def is_pooled(self) -> bool:
        return not self.b_words

    @property
    def bank_words(self) -> int:
        """A pooled scratchpad has four to eight banks of this size. The last may be smaller."""
        return 1 << max(self.a_words // 4, 2).bit_length() - 1

    def words(self, operand: str) -> int:
        """The number of words that operand `a` or `b` can address."""
        return self.b_words if operand == "b" and self.b_words else self.a_words

    @property
    def result_rows(self) -> int:
        """One block of results can be stored while the next is being finished."""
        return self.sum_rows * (1 + self.has_main_memory)

    def parameter_words(self, array: ArrayParameters) -> int:
        """The words in the memories of biases and of scales."""
        return PARAMETER_BLOCKS * most_bands(array) * array.cols // self.output_lanes

    def block_rows(self, array: ArrayParameters) -> int:
        return self.sum_rows

    def on_chip_bytes(self, array: ArrayParameters) -> int:
        return self.a_words * row_bytes(array, "a") + self.b_words * row_bytes(array, "b")

    def accumulator_bits(self, array: ArrayParameters) -> int:
        rows = self.sum_rows + self.result_rows * self.has_main_memory
        return rows * array.cols * array.centred_sum.bits

    def within(self, array: ArrayParameters, most_bytes: int) -> Self:
        """Halve the deeper of a linked engine's A and B until they take at most `most_bytes`."""
        least = _bytes_of(array, array.rows, array.cols) * LINKED_WORDS[0]
        what = f"the scratchpad's bytes, on this board at {array.rows}×{array.cols},"
        require_range(what, most_bytes, least, self.on_chip_bytes(array))
        shell = self
        while shell.on_chip_bytes(array) > most_bytes:
            deeper = "a_words" if shell.a_words >= shell.b_words else "b_words"
            shell = replace(shell, **{deeper: getattr(shell, deeper) // 2})
        return shell


def row_bytes(array: ArrayParameters, operand: str) -> int:
    """The size of a word of the scratchpad: a row of a tile of operand `a` or `b`."""
    return _bytes_of(array, array.rows, 0) if operand == "a" else _bytes_of(array, 0, array.cols)


def most_bands(array: ArrayParameters) -> int:
    """The most bands of C columns in a block of results: enough for a long burst of B."""
    return min(max(ceil_div(LONG_BURST_BYTES, row_bytes(array, "b")), 2), 8)


def _can_pool(array: ArrayParameters) -> bool:
    return row_bytes(array, "a") == row_bytes(array, "b")


def _divisors(number: int) -> list[int]:
    return [x for x in range(1, number + 1) if number % x == 0]


def _stripe_bytes(array: ArrayParameters) -> int:
    """Unless it is pooled, the scratchpad has two words for A to each one for B."""
    return _bytes_of(array, 2 * array.rows, array.cols)


def engine_shell(
    array: ArrayParameters, scratchpad_bytes: int, bus_bytes: int, **fields: Any
) -> EngineShell:
    """An engine with main memory, and lanes enough to fill its bus with raw results."""
    stripe = _stripe_bytes(array)
    what = f"the scratchpad's bytes, at {array.rows}×{array.cols},"
    require_range(what, scratchpad_bytes, 2 * array.rows * stripe, _MAX_STRIPES * stripe)
    b_words = 0 if _can_pool(array) else scratchpad_bytes // stripe
    wanted = min(array.cols, bus_bytes // array.result.container_bytes)
    usual: dict[str, Any] = {
        "a_words": (scratchpad_bytes - b_words * row_bytes(array, "b")) // row_bytes(array, "a"),
        "b_words": b_words,
        "sum_rows": max(_LEAST_SUM_ROWS, 4 << (array.rows - 1).bit_length()),
        "output_lanes": min(x for x in _divisors(array.cols) if x >= wanted),
    }
    return EngineShell(bus_bytes=bus_bytes, **usual | fields)


def default_scratchpad_bytes(array: ArrayParameters) -> int:
    return 2 * ceil_div(_DEFAULT_K, array.rows) * array.rows * _stripe_bytes(array)


def default_bandwidth(array: ArrayParameters) -> int:
    """The bytes per cycle for two rows of operands, or half a row of results if that is more."""
    widest = max(_bytes_of(array, array.rows, 0), _bytes_of(array, 0, array.cols))
    results = array.cols * array.result.container_bytes // 2
    return min(IntType(max(2 * widest, results)).container_bits, MAX_BUS_BYTES)


@dataclass(frozen=True)
class TorusShell(Shell):
    """Cannon's torus. Each cell has memories of `cell_words` for A and for B."""

    name, title = "cannon", "Cannon's torus"
    cell_words: int

    def check(self, array: ArrayParameters) -> None:
        least = max(torus_slices(array) // min(array.rows, array.cols), _MIN_CELL_WORDS)
        require_range("the words in a cell's memory", self.cell_words, least, 2**16)

    def on_chip_bytes(self, array: ArrayParameters) -> int:
        return _bytes_of(array, array.cells, array.cells) * self.cell_words

    @property
    def cell_sums(self) -> int:
        """The most elements of C that a cell holds."""
        return max(2, self.cell_words // 4)


def torus_slices(array: ArrayParameters) -> int:
    """The number of slices into which Cannon's algorithm cuts K."""
    return math.lcm(array.rows, array.cols)


@dataclass(frozen=True)
class CoresShell(Shell):
    """Unconnected cores, each of which reads its own operands from main memory."""

    name, title = "cores", "unconnected cores"

    def check(self, array: ArrayParameters) -> None:
        side, bits = _MAX_CORES_SIDE, array.cells * array.sum.container_bits
        if max(array.rows, array.cols) > side or bits >= 2**16:
            raise InputError(
                f"cores can be at most {side}×{side}, with under 65,536 bits "
                f"of results in all, and not {array.rows}×{array.cols} of {array.sum}"
            )


@dataclass(frozen=True)
class TiledShell(CoresShell):
    """Cores that stage tiles in a shared scratchpad, with `padding` words after each row of A."""

    name, title = "tiled", "tiled cores"
    padding: int = 1

    def check(self, array: ArrayParameters) -> None:
        require_range("padding", self.padding, 0, 64)
        super().check(array)

    def staged_steps(self, array: ArrayParameters) -> int:
        """The steps of K in a staged tile, which is also the number of banks."""
        return 1 << (max(array.rows, array.cols, 2) - 1).bit_length()

    def staged_words(self, array: ArrayParameters) -> dict[str, int]:
        """The words in each half of each operand's double buffer."""
        steps = self.staged_steps(array)
        return {"a": array.rows * (steps + self.padding), "b": array.cols * steps}

    def on_chip_bytes(self, array: ArrayParameters) -> int:
        return 2 * _bytes_of(array, *self.staged_words(array).values())
