"""The C driver's compiler, which is traced from Python's by compiling a job of unknown numbers."""

from itertools import groupby

from ..compiler.plain import PlainJob, compile_plain, most_size
from ..compiler.product import Product
from ..compiler.symbolic import Trace
from ..hdl.design import Design
from ..hdl.engine.instructions import PROGRAM_WORDS, Buffer, Unit
from ..hdl.integers import INT8, IntType
from .c_code import Body

# The flags of a job's `mode`, from bit 0.
MODES = {
    "keep_b": "Ignored: the driver picks the blocking",
    "stream": "Ignored too",
    "serial": "Loads, computing and stores take turns",
    "bias": "Add a bias to each column",
    "requantize": "Scale each column, round ties to even, add `c_zero` and saturate to int8",
    "relu": "Results below zero (or `c_zero`, if requantised) become that",
}
_INT32 = IntType(32)


def zero_point_types(design: Design) -> dict[str, IntType]:
    """What each of a job's zero points may hold. Those of uint32 are given as int32's bits."""
    kinds = {"a_zero": design.a, "b_zero": design.b, "c_zero": INT8}
    return {name: _INT32 if kind.bits == 32 else kind for name, kind in kinds.items()}


def traced_job(design: Design) -> PlainJob:
    """The job that C's `job` points to, once its sizes and zero points have been checked."""
    trace, most = Trace(), most_size(design)
    ranges = {"m": (1, most), "k": (1, min(design.max_k, most)), "n": (1, most)}
    ranges |= {name: (kind.min, kind.max) for name, kind in zero_point_types(design).items()}
    numbers = {
        name: trace.given(f"{'(uint32_t)' * (low == 0)}job->{name}", low, high)
        for name, (low, high) in ranges.items()
    }
    for name in "serial", "bias", "requantize", "relu":
        numbers[name] = trace.given(f"job->mode >> {list(MODES).index(name)} & 1u", 0, 1)
    strides = {
        buffer: trace.given(f"job->{buffer.name.lower()}_stride", 0, 2**32 - 1)
        for buffer in (Buffer.A, Buffer.B, Buffer.C)
    }
    return compile_plain(design, Product(**numbers), strides)


def traced_functions(design: Design, prefix: str) -> dict[str, list[str]]:
    """The lines of the header's functions `measure` and `write_program`."""
    job, measure, program = traced_job(design), Body(), Body()
    for buffer, span in job.span_bytes.items():
        measure.lines.append(f"bytes[{buffer.value}] = {measure.value(span, 'uint64_t')};")
    measure.lines.append(f"return {measure.value(job.result_rows_overlap)};")

    for unit in Unit:
        program.lines.append(f"{prefix}_seek(engine, {unit * PROGRAM_WORDS}); /* {unit.name} */")
        for _, group in groupby(job.program.words(unit), lambda word: id(word.present)):
            words = list(group)
            calls = [
                f"{prefix}_put(engine, {program.value(word.value)}, {program.value(word.control)});"
                f" /* {word.op.name} */"
                for word in words
            ]
            if (present := words[0].present) is not True:
                calls = [f"if ({program.condition(present)}) {{", *(f"  {x}" for x in calls), "}"]
            program.lines += calls
    return {"measure": measure.lines, "write_program": program.lines}
