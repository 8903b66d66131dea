"""The engine's fixed delays. The gateware is built from them, and `estimate` adds them up."""

from ..array_parameters import ENTRY_CYCLES
from ..design import Design
from ..integers import ceil_div, select_cycles
from ..shells import EngineShell, row_bytes
from .instructions import Buffer

# A byte rotator of more than this many bytes takes two cycles.
_NARROW_BYTES = 8
LIMB_PRODUCT_CYCLES = 3
RAW_CYCLES = 2
WRITE_QUEUE_BEATS = 32


def word_bytes(design: Design[EngineShell]) -> dict[Buffer, int]:
    """The size of a word of the memory that each buffer is loaded into."""
    lanes = design.shell.output_lanes
    return {
        Buffer.A: row_bytes(design, "a"),
        Buffer.B: row_bytes(design, "b"),
        Buffer.BIAS: lanes * design.result.container_bytes,
        Buffer.SCALE: lanes * 4,
    }


def is_deep(queue_depth: int) -> bool:
    """A deep queue is a block RAM and takes two cycles more. A shallow one is a register file."""
    return queue_depth > WRITE_QUEUE_BEATS


def rotate_cycles(source_bytes: int) -> int:
    return 1 + (source_bytes > _NARROW_BYTES)


def scratchpad_cycles(design: Design[EngineShell]) -> int:
    """From a read's address to its word: a register, the RAM, and the choice among banks."""
    return 1 + design.shell.read_cycles + design.shell.is_pooled


def shortest_tile_cycles(design: Design[EngineShell]) -> int:
    """A tile reads a row of B a cycle, and a sum must be written before it is read again.

    An output-stationary instruction lasts at least twice this, so that the array can drain.
    """
    turnaround = design.shell.read_cycles + 3
    return max(design.rows, 3, turnaround if design.weight_stationary else ceil_div(turnaround, 2))


def sum_step_cycles(design: Design[EngineShell]) -> int:
    """From the walk's step for a row of sums until that step must enter the accumulators."""
    through = design.grid_rows if design.weight_stationary else 1
    to_sum = scratchpad_cycles(design) + ENTRY_CYCLES + design.multiplier_cycles + through
    return to_sum - design.shell.read_cycles - 2


def operands_read_cycles(design: Design[EngineShell]) -> int:
    """From the end of a compute instruction's last tile until its operands may be overwritten."""
    return design.rows * design.weight_stationary + 1


def sums_written_cycles(design: Design[EngineShell]) -> int:
    """From the end of a compute instruction's last tile until its sums can be read."""
    walk = design.rows * (2 - design.weight_stationary) + 1
    return walk + sum_step_cycles(design) + design.shell.read_cycles + design.cols + 2


def shift_bits(design: Design[EngineShell]) -> int:
    """The width of the requantiser's shift, which can pass a biased sum times a significand."""
    return (design.result.bits + 26).bit_length()


def requantize_cycles(design: Design[EngineShell]) -> int:
    """The bias, the limbs' products and their two sums, the shift, and four steps to saturation."""
    return 2 + LIMB_PRODUCT_CYCLES + 2 + shift_bits(design) + 4


def output_cycles(design: Design[EngineShell], *, requantize: bool) -> int:
    """From the store unit's request for a group of sums until the lanes give its results."""
    fetching = design.shell.read_cycles + select_cycles(design.cols // design.shell.output_lanes)
    return 1 + fetching + (requantize_cycles(design) if requantize else RAW_CYCLES)


def store_rotate_cycles(design: Design[EngineShell]) -> int:
    return rotate_cycles(design.shell.output_lanes * design.result.container_bytes)


def store_drain_cycles(design: Design[EngineShell], *, requantize: bool) -> int:
    """How much longer than three cycles the store unit keeps its settings after its last piece."""
    return output_cycles(design, requantize=requantize) + store_rotate_cycles(design) - 1
