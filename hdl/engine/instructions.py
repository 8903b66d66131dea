"""The instruction set: the one description that the gateware, the compiler and the docs share.

The load, compute and store units each have a program. Its words set the unit's fields, repeat in
counted loops, and `RUN` the instruction that the fields describe, which is itself a nest of two
loops with strides. A program can only move forwards or repeat a counted loop, so it always ends.
"""

import zlib
from enum import IntEnum, IntFlag
from functools import lru_cache
from typing import NamedTuple

from ..design import Design
from ..shells import EngineShell

FORMAT_VERSION = 1
PROGRAM_WORDS = 256
# A word is a value, and a control part with these fields from bit 0. The word is skipped unless
# each loop in the mask `loops` (bit 0 is the innermost) is on its first iteration, or its `last`.
CONTROL_FIELDS = {"op": 4, "index": 4, "last": 1, "loops": 6}
# A load or store moves up to 2¹⁶ rows of up to 2¹⁶ bytes.
ROW_BITS = 16


class Unit(IntEnum):
    LOAD = 0
    COMPUTE = 1
    STORE = 2


class Op(IntEnum):
    END = 0
    SET = 1
    ADD = 2
    WRAP = 3
    COUNT = 4
    LOOP = 5
    NEXT = 6
    RUN = 7
    WAIT = 8
    SIGNAL = 9


OPS = {
    Op.END: "Ends the unit's program",
    Op.SET: "Sets field `index` to the value",
    Op.ADD: "Adds the value to field `index`",
    Op.WRAP: "Adds the value to field `index` if that is negative, which wraps a ring's pointer",
    Op.COUNT: "The next `LOOP` has the value + 2 iterations, or one if the value is negative",
    Op.LOOP: "Starts a loop",
    Op.NEXT: "Repeats the innermost loop, or leaves it after its last iteration",
    Op.RUN: "Runs the instruction in the fields. For a load, `index` is the buffer",
    Op.WAIT: "Adds the value to the count of unit `index`'s signals, and waits while it is < 0",
    Op.SIGNAL: "Signals to unit `index`, once all earlier instructions are complete",
}


class Buffer(IntEnum):
    """The areas of main memory that a job declares. It loads from four, and stores to `C`."""

    A = 0
    B = 1
    BIAS = 2
    SCALE = 3
    C = 4


LOADED = [buffer for buffer in Buffer if buffer is not Buffer.C]


class ComputeMode(IntFlag):
    """With one constant operand the product is subtracted, as a zero point's term must be."""

    ACCUMULATE = 1
    FINISH = 2
    CONSTANT_A = 4
    CONSTANT_B = 8


class StoreMode(IntFlag):
    BIAS = 1
    REQUANTIZE = 2
    RELU = 4
    TO_SCRATCHPAD = 8


class Field(NamedTuple):
    """Only a field that `moves` has an adder, for `ADD` and `WRAP`."""

    bits: int
    meaning: str
    moves: bool = False


def index_bits(count: int) -> int:
    return max(count - 1, 1).bit_length()


def value_bits(design: Design[EngineShell]) -> int:
    return 32 if design.shell.has_main_memory else max(16, design.a.bits, design.b.bits)


def count_bits(design: Design[EngineShell]) -> int:
    """The width of a loop's counter, with its sign."""
    return 29 if design.shell.has_main_memory else index_bits(design.shell.sum_rows) + 1


def loop_levels(design: Design[EngineShell]) -> int:
    return CONTROL_FIELDS["loops"] if design.shell.has_main_memory else 2 - design.weight_stationary


def decode_cycles(design: Design[EngineShell]) -> int:
    """A design whose RAMs are pipelined for a fast clock also gives decoding a cycle of its own."""
    return int(design.shell.read_cycles > 1)


def control_cycles(design: Design[EngineShell]) -> int:
    """The least that `LOOP`, `NEXT`, `RUN` and `SIGNAL` take. `WAIT` takes one more.

    Any other word, and any word that is skipped, takes one cycle.
    """
    return design.shell.read_cycles + decode_cycles(design) + 2


@lru_cache(maxsize=64)
def fields(design: Design[EngineShell], unit: Unit) -> dict[str, Field]:
    """A unit's fields, in the order of their indexes."""
    shell = design.shell
    a, b = (index_bits(shell.words(name)) for name in "ab")
    results, parameters = index_bits(shell.result_rows), index_bits(shell.parameter_words(design))

    def pointer(bits: int, meaning: str) -> Field:
        # A ring's pointer needs a sign, and only an engine that loads for itself has rings.
        return Field(bits + shell.has_main_memory, meaning, moves=True)

    rows = {
        "stride": Field(32, "Bytes from one row to the next in main memory"),
        "pitch": Field(max(a, b, parameters), "Words from one row to the next on the chip"),
        "last_row": Field(ROW_BITS, "The rows, less one"),
        "last_byte": Field(ROW_BITS, "The bytes in a row, less one"),
    }
    if unit is Unit.LOAD:
        for buffer, bits in zip(LOADED, (a, b, parameters, parameters), strict=True):
            name = buffer.name.lower()
            rows[f"{name}_offset"] = Field(32, f"The first byte to read in `{name}`", moves=True)
            rows[f"{name}_word"] = pointer(bits, "The word that it goes to")
        return rows
    if unit is Unit.STORE:
        return rows | {
            "offset": Field(32, "The first byte to write in `c`", moves=True),
            "word": pointer(a, "Or, with `TO_SCRATCHPAD`, the first word of A to write"),
            "result": pointer(results, "The first row of results"),
            "band_pitch": Field(results, "Rows of results from one band of columns to the next"),
            "parameter": pointer(parameters, "The first word of biases and of scales"),
            "c_zero": Field(8, "Added to each requantised result"),
            "mode": Field(len(StoreMode), ", ".join(f"`{x.name}`" for x in StoreMode)),
        }
    most_rows = shell.sum_rows if design.weight_stationary else design.rows
    return {
        "a": pointer(a, "The first word of A. Each tile starts one word after the last"),
        "a_pitch": Field(a, "Words from one row of A to the next"),
        "b": pointer(b, "The first word of B. Stationary weights go bottom row first"),
        "b_pitch": Field(b, "Words from one row of B to the next that is read"),
        "b_jump": Field(
            b, "Words from the last row of B that a tile reads to the next tile's first"
        ),
        "sum": pointer(results, "The first row of sums"),
        "last_row": Field(index_bits(most_rows), "The rows of A, less one"),
        "last_tile": Field(a, "The tiles along K, less one"),
        "last_step": Field(index_bits(design.rows), "The steps of K in the last tile, less one"),
        "last_column": Field(index_bits(design.cols), "The columns of B, less one"),
        "a_zero": Field(design.a.bits, "The constant A. It takes effect at once"),
        "b_zero": Field(design.b.bits, "The constant B. It takes effect at once"),
        "mode": Field(len(ComputeMode), ", ".join(f"`{x.name}`" for x in ComputeMode), moves=True),
    }


def design_key(design: Design[EngineShell]) -> int:
    """A checksum of the format's version and of all that a program assumes about the design."""
    shell = design.shell
    sizes = shell.a_words, shell.b_words, shell.sum_rows, shell.output_lanes, shell.has_main_memory
    array = design.rows, design.cols, design.dataflow, design.a, design.b, design.sum
    return zlib.crc32(" ".join(map(str, (FORMAT_VERSION, *array, *sizes))).encode())
