"""The one description of what a linked engine has at each address."""

from dataclasses import dataclass
from enum import IntEnum
from math import isqrt

from ..design import Design
from ..integers import IntType, ceil_div
from ..shells import EngineShell
from .instructions import CONTROL_FIELDS, control_cycles, index_bits, value_bits
from .latencies import shortest_tile_cycles, sums_written_cycles

ADDRESSES_VERSION = 2
# An address is a window, a lane in it, and a byte's offset in that lane.
ADDRESS_FIELDS = {"offset": 16, "lane": 8, "window": 2}
LABEL_BYTES = 64
# A float32's significand, and its sign.
FACTOR_BITS = 25


class Window(IntEnum):
    """A and B are written, and the results are read.

    Lane i of these has element i of every word, so that the host can send or fetch a whole column
    of words in one burst, whatever the length of a word. A requantised result is one byte.
    """

    CONTROL = 0
    A = 1
    B = 2
    RESULTS = 3


class Page(IntEnum):
    """The lanes of the control window. The first three can be read, and the last four written.

    The engine ignores `LABELS`, in which the driver notes which weights the chip holds. A word of
    `PROGRAM` changes as its last byte is written.
    """

    IDENTITY = 0
    STATUS = 1
    LABELS = 2
    REGISTERS = 3
    PROGRAM = 4
    START = 5


def address(window: Window, lane: int, offset: int = 0) -> int:
    return (window << ADDRESS_FIELDS["lane"] | lane) << ADDRESS_FIELDS["offset"] | offset


@dataclass(frozen=True)
class Field:
    """Little-endian, in the least number of bytes."""

    offset: int
    bits: int
    meaning: str

    @property
    def size(self) -> int:
        return ceil_div(self.bits, 8)


def _in_order(**fields: tuple[int, str]) -> dict[str, Field]:
    placed, offset = {}, 0
    for name, (bits, meaning) in fields.items():
        placed[name] = Field(offset, bits, meaning)
        offset += placed[name].size
    return placed


def pack(fields: dict[str, Field], **values: int) -> bytes:
    """The bytes of the first fields of a page, which `values` gives in order."""
    parts = ((value % (1 << fields[n].bits), fields[n].size) for n, value in values.items())
    return b"".join(value.to_bytes(size, "little") for value, size in parts)


def unpack(fields: dict[str, Field], page: bytes) -> dict[str, int]:
    return {n: int.from_bytes(page[f.offset :][: f.size], "little") for n, f in fields.items()}


def lane_bits(design: Design[EngineShell]) -> int:
    """The bits of a lane's number that the engine decodes."""
    return index_bits(max(design.rows, design.cols, len(Page)))


def word_bytes(design: Design[EngineShell]) -> int:
    """The size of a program's word in its page: the value, then the control part, then padding."""
    return IntType(value_bits(design) + sum(CONTROL_FIELDS.values())).container_bytes


def longest_job_cycles(design: Design[EngineShell]) -> int:
    """A bound for the compiler's jobs, which have up to two passes of two blocks."""
    shell, shortest = design.shell, shortest_tile_cycles(design)
    # Each memory bounds the product of two of a job's rows, tiles and bands.
    b_tiles = shell.b_words // design.rows + shell.sum_rows
    tile_rows = isqrt(shell.a_words * b_tiles * shell.sum_rows)
    between = 2 * shell.sum_rows * (shortest + 8 * control_cycles(design))
    return 2 * (tile_rows * shortest + between) + sums_written_cycles(design)


def registers(design: Design[EngineShell]) -> dict[str, Field]:
    """The output lane's settings, which can only be written."""
    most_shift = design.result.bits + FACTOR_BITS
    return _in_order(
        bias=(design.result.bits, "Added to each sum as it is read"),
        relu=(1, "1 raises negative results to zero"),
        requantize=(1, "1 makes each result a byte: sum × `factor` ÷ 2 to the `shift`, + `c_zero`"),
        factor=(FACTOR_BITS, "Signed"),
        shift=(most_shift.bit_length(), f"From 1 to {most_shift}. Ties round to even"),
        c_zero=(8, "Signed. The result saturates to int8"),
    )


STATUS = _in_order(
    busy=(1, "A job is running, and the engine refuses all but reads of the control window"),
    parity=(1, "Flips as each job starts. A write to `START` at this offset starts the next"),
    error=(4, "The code of the `Error` that ended the last job"),
    cycles=(32, "That the last job took, from its start to its last sum"),
    busy_cycles=(32, "Of those, the ones on which operands entered the array"),
    toggles=(40, "With `--count-toggles`: those at the array's edges, in that job"),
)
