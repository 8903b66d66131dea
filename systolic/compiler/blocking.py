"""Cuts a product into blocks for an engine with main memory, so that it reads few bytes.

    for each group of blocks of the kept operand:
        for each block of the passing operand:
            for each block in the group:
                for each chunk of K:        one step: load what is new, and multiply
                store the block of results

So the kept operand is read once, and the other once for each group. Each operand has a ring of
slots in the scratchpad, a chunk in each, and loads run a few steps ahead of the array.
"""

from math import gcd
from typing import NamedTuple

from ..hdl.design import Design
from ..hdl.integers import ceil_div
from ..hdl.shells import LONG_BURST_BYTES, PARAMETER_BLOCKS, most_bands, row_bytes
from .arithmetic import Number, choose, evened, least, most, parts

# The array waits for the first step's loads, so they take at most this share of a job, unless that
# would be fewer than `_LEAST_STEP_WORDS`: a shorter step would not hide the memory's latency.
_FIRST_STEP_SHARE, _LEAST_STEP_WORDS = 64, 256
_INSTRUCTION_CYCLES = 64


class Blocking(NamedTuple):
    """A block of results has `rows` rows and `bands` bands. A chunk of K has `tiles` tiles.

    `group` blocks of the kept operand stay in the scratchpad if it `holds` them. Otherwise both
    operands are read for each block of results. `size_bytes` is all that is read of them.
    """

    size_bytes: Number
    rows: Number
    bands: Number
    tiles: Number
    keeps_b: Number
    holds: Number
    group: Number


def lead_steps(design: Design) -> int:
    """A step's loads can start once the step this far back has read its operands."""
    shell, wanted = design.shell, PARAMETER_BLOCKS - 2
    room = shell.a_words // 4 if shell.is_pooled else min(shell.a_words, shell.b_words)
    return wanted if room >= wanted * design.rows else 2


def slot_words(
    design: Design, k: Number, rows: Number, bands: Number, tiles: Number
) -> tuple[Number, Number]:
    """The size of a chunk of A, and of a chunk of B."""
    return rows * tiles, least(k, tiles * design.rows) * bands


def b_start(design: Design, a_words: Number) -> Number:
    """Where B's ring starts. In a pooled scratchpad that is the first bank after A's ring."""
    shell = design.shell
    return parts(a_words, shell.bank_words) * shell.bank_words if shell.is_pooled else 0


def best_blocking(design: Design, m: Number, k: Number, n: Number) -> Blocking:
    """Of a few candidates, the first, unless another reads each element once or saves an eighth."""
    sum_rows, rows = design.shell.sum_rows, design.rows
    cycles = most(m, rows) * parts(k, rows) * parts(n, design.cols)
    # No step is as long as 2³⁰ words, and that bound lets the C driver divide in 32 bits.
    longest = least(cycles // _FIRST_STEP_SHARE, 2**30)
    step_words = most(longest, max(_LEAST_STEP_WORDS, 4 * rows))
    # Stationary weights take R cycles to load, so blocks of fewer rows would leave the array idle.
    fewest_rows = parts(m, most(m // rows, 1)) if design.weight_stationary else least(m, rows)
    wide = least(
        most_bands(design), sum_rows // fewest_rows, step_words // (2 * _least_tiles(design) * rows)
    )
    # A small output-stationary array needs long chunks, and pays for them with shorter blocks.
    is_small = _least_tiles(design) > 2
    tall = most(step_words // (2 * _least_tiles(design)), fewest_rows) if is_small else sum_rows
    # Wide blocks have long bursts. Narrow or short ones need less room for the passing operand.
    shapes = (wide, tall), (1, sum_rows), (least(most_bands(design), sum_rows // rows), rows)
    candidates = [(*shape, keeps_b) for shape in shapes for keeps_b in (True, False)]
    candidates.append((1, fewest_rows, False))
    best, *others = (
        _blocking(design, (m, k, n), bands, most_rows, step_words, keeps_b)
        for bands, most_rows, keeps_b in candidates
    )
    once = m * k * design.a.container_bytes + k * n * design.b.container_bytes
    for other in others:
        # The first has the longest bursts, which are worth more than a small saving in bytes.
        enough = most(best.size_bytes - best.size_bytes // 8, least(once + 1, best.size_bytes))
        is_better = other.size_bytes < enough
        best = Blocking(*(choose(is_better, x, y) for x, y in zip(other, best, strict=True)))
    return best


def _least_tiles(design: Design) -> int:
    """The tiles that a chunk needs for an instruction to outlast the words before the next."""
    return 2 if design.weight_stationary else max(2, ceil_div(_INSTRUCTION_CYCLES, design.rows))


def _room(design: Design, operand: str, other_words: Number) -> Number:
    """The words that are left for an operand, when the other takes this many."""
    shell = design.shell
    if not shell.is_pooled:
        return choose(other_words <= shell.words("ab"[operand == "a"]), shell.words(operand), 0)
    if operand == "b":
        return most(shell.a_words - b_start(design, other_words), 0)
    return most(shell.a_words - other_words, 0) // shell.bank_words * shell.bank_words


def _in_beats(design: Design, operand: str, words: Number, most_words: Number) -> Number:
    """Cut a row's words into even segments, of whole beats if they can be, which waste no bytes."""
    beat = design.shell.bus_bytes // gcd(design.shell.bus_bytes, row_bytes(design, operand))
    unit = choose((most_words >= beat) & (most_words < words), beat, 1)
    return evened(parts(words, unit), most_words // unit) * unit


def _blocking(
    design: Design,
    shape: tuple[Number, Number, Number],
    bands: Number,
    rows: Number,
    step_words: Number,
    keeps_b: bool,
) -> Blocking:
    (m, k, n), shell, side, lead = shape, design.shell, design.rows, lead_steps(design)
    kept, passing = "ba" if keeps_b else "ab"
    # Whatever is held, each ring must have a slot for each step that is being loaded or used.
    room = {
        passing: max(shell.bank_words, lead * side) if shell.is_pooled else shell.words(passing)
    }
    room[kept] = _room(design, kept, room[passing])
    a_room, b_room = room["a"] // lead, room["b"] // lead // side

    # An output-stationary tile of sums takes as long to drain as two tiles take to pass.
    all_tiles, all_bands = parts(k, side), parts(n, design.cols)
    fewest_tiles = 1 if design.weight_stationary else least(all_tiles, 2)
    bands = _in_beats(design, "b", all_bands, most(least(bands, b_room // fewest_tiles), 1))
    rows = least(rows, shell.sum_rows // bands, most(a_room // fewest_tiles, side))
    unit = 1 if design.weight_stationary else side
    rows = least(evened(parts(m, unit), most(rows // unit, 1)) * unit, m)
    wanted = least(
        step_words // (side * bands + rows), parts(2 * LONG_BURST_BYTES, row_bytes(design, "a"))
    )
    tiles = _in_beats(
        design,
        "a",
        all_tiles,
        least(most(wanted, _least_tiles(design)), a_room // rows, b_room // bands),
    )

    chunks = parts(all_tiles, tiles)
    slot = dict(zip("ab", slot_words(design, k, rows, bands, tiles), strict=True))
    blocks = {"a": parts(m, rows), "b": parts(all_bands, bands)}
    size = {"a": m * k * design.a.container_bytes, "b": k * n * design.b.container_bytes}
    # A group of several blocks uses each passing block again, which must then stay whole.
    slots = _room(design, kept, most(chunks, lead) * slot[passing]) // slot[kept]
    several = choose(slots >= lead, slots // chunks, 0)
    holds = _room(design, kept, lead * slot[passing]) >= chunks * slot[kept]
    group = evened(blocks[kept], most(several, 1))
    size_bytes = size[kept] * choose(holds, 1, blocks[passing])
    size_bytes += size[passing] * parts(blocks[kept], group)
    return Blocking(size_bytes, rows, bands, tiles, keeps_b, holds, group)
