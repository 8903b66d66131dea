"""Single instructions, for programs that are written by hand."""

from systolic.compiler.assembler import ALWAYS, Ragged
from systolic.compiler.block import Block, b_lead, multiply, set_pitches
from systolic.hdl.engine.instructions import Unit
from systolic.hdl.integers import ceil_div

LOAD, COMPUTE, STORE = Unit


def load(program, buffer, rows, size, *, offset=0, word=0, pitch=0):
    """Load dense rows of `size` bytes."""
    name = buffer.name.lower()
    program.set(LOAD, **{f"{name}_offset": offset, f"{name}_word": word})
    program.set(LOAD, stride=size, pitch=pitch, last_row=rows - 1, last_byte=size - 1)
    program.run(LOAD, buffer)


def compute(program, shape, *, a=0, b=0):
    """Multiply int8 matrices that lie densely in the scratchpad, from these words."""
    design, (m, k, n) = program.design, (Ragged(size, size, ALWAYS) for size in shape)
    tiles, bands = ceil_div(k.usual, design.rows), ceil_div(n.usual, design.cols)
    set_pitches(program, tiles, bands)
    program.set(COMPUTE, a=a, b=b + b_lead(program, bands), sum=0)
    multiply(program, Block(m=m, k=k, n=n, a_pitch=tiles), (0, 0))


def store(program, rows, size, *, mode=0, **fields):
    usual = {"offset": 0, "stride": size, "result": 0, "band_pitch": rows, "parameter": 0}
    program.set(STORE, **usual | fields, last_row=rows - 1, last_byte=size - 1, mode=int(mode))
    program.run(STORE)


def then(program, first, second):
    program.signal(first, second)
    program.wait(second, first)
