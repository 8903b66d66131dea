"""The compute unit's words for a block: rows of A times bands of B, all in the scratchpad."""

from dataclasses import dataclass

from ..hdl.engine.instructions import ComputeMode, Unit
from .arithmetic import Number, last_part, parts
from .assembler import ALWAYS, Program, Ragged, When

_COMPUTE = Unit.COMPUTE


@dataclass(frozen=True, kw_only=True)
class Block:
    """`m` rows, `k` steps and `n` columns, laid out as if they had their usual sizes.

    Row i of A starts at the field `a` plus i × `a_pitch`, and has a word for each tile along K. Row
    i of B starts at `b` plus i × its pitch, less `b_lead`, and has a word for each band. Band j of
    the result starts at row `sum` plus j × the usual `m`. All three fields end as they began.
    """

    m: Ragged
    k: Ragged
    n: Ragged
    a_pitch: Number


def b_lead(program: Program, b_pitch: Number) -> Number:
    """How far the field `b` is past a block's start: stationary weights go bottom row first."""
    return (program.design.rows - 1) * b_pitch * program.design.weight_stationary


def set_pitches(program: Program, a_pitch: Number, b_pitch: Number) -> None:
    """Set the fields that are the same for every block of a product."""
    step = -b_pitch if program.design.weight_stationary else b_pitch
    jump = b_pitch + 2 * b_lead(program, b_pitch)
    program.set(_COMPUTE, a_pitch=a_pitch, b_pitch=step, b_jump=jump)


def multiply(
    program: Program,
    block: Block,
    zeros: tuple[Number, Number],
    *,
    starts: When | None = ALWAYS,
    finishes: When = ALWAYS,
) -> None:
    """Add the block's product to its sums, which begin from zero when it `starts`, if ever.

    Each zero point that is not 0 doubles the work, because (a − za)(b − zb) is multiplied out, and
    each term is a pass through the array with a constant in place of an operand. The fields
    `a_zero` and `b_zero` must hold those constants.
    """
    rows, k = program.design.rows, block.k
    program.set(
        _COMPUTE,
        last_tile=Ragged(parts(k.usual, rows), parts(k.at_edge, rows), k.edge).less(1),
        last_step=Ragged(last_part(k.usual, rows), last_part(k.at_edge, rows), k.edge).less(1),
    )
    has_a, has_b = (zero != 0 for zero in zeros)
    a, b = ComputeMode.CONSTANT_A, ComputeMode.CONSTANT_B
    # Each pass's constants, whether it is needed, and whether it is then the last.
    passes = [
        (0, True, (has_a | has_b) == 0),
        (a.value, has_a, has_b == 0),
        (b.value, has_b, has_a == 0),
        (a.value | b.value, has_a & has_b, True),
    ]
    for constants, is_needed, is_last in passes:
        if is_needed is False:
            continue
        with program.only_if(is_needed):
            program.set(_COMPUTE, mode=constants | ComputeMode.ACCUMULATE.value)
            if starts and not constants:
                program.override(_COMPUTE, "mode", 0, starts)
            program.add(_COMPUTE, "mode", is_last * ComputeMode.FINISH.value, finishes)
            _each_band(program, block)


def _each_band(program: Program, block: Block) -> None:
    design, m, n = program.design, block.m, block.n
    rows, cols = design.rows, design.cols
    if design.weight_stationary:
        program.set(_COMPUTE, last_row=m.less(1))
    with program.loop(Ragged(parts(n.usual, cols), parts(n.at_edge, cols), n.edge)) as band:
        band.step(_COMPUTE, "b", 1)
        band.step(_COMPUTE, "sum", m.usual)
        edge = When(n.edge.loops + band.bit, last=True)
        program.set(_COMPUTE, last_column=Ragged(cols, last_part(n.at_edge, cols), edge).less(1))
        if design.weight_stationary:
            program.run(_COMPUTE)
            return
        # An output-stationary array sums R rows at a time.
        with program.loop(Ragged(parts(m.usual, rows), parts(m.at_edge, rows), m.edge)) as group:
            group.step(_COMPUTE, "a", rows * block.a_pitch)
            group.step(_COMPUTE, "sum", rows)
            edge = When(m.edge.loops + group.bit, last=True)
            program.set(_COMPUTE, last_row=Ragged(rows, last_part(m.at_edge, rows), edge).less(1))
            program.run(_COMPUTE)
