"""What the compiler promises the gateware, over many shapes and designs, with no simulation."""

import numpy as np
import pytest
from engine_bench import engine_with
from support import DATAFLOWS, engine_of

from systolic.compiler.blocking import b_start, best_blocking, lead_steps, slot_words
from systolic.compiler.product import Product, compile_product, matrices, plain_strides
from systolic.hdl.engine.instructions import PROGRAM_WORDS, Op, Unit, count_bits, fields
from systolic.hdl.integers import ceil_div
from systolic.hdl.shells import most_bands, row_bytes

# These fields count, so they must not be cut short. The others are addresses, which may wrap.
COUNTS = "last_row", "last_byte", "last_tile", "last_step", "last_column", "mode", "stride"


def random_design(rng):
    def any_of(*choices):
        return choices[rng.integers(len(choices))]

    rows = any_of(1, 2, 3, 4, 7, 8, 16, 32, 100, 256)
    options = {
        "size": (rows, any_of(rows, rows, 1, 3, 8, 20, 256)),
        "dataflow": any_of(*DATAFLOWS),
        "dtype": any_of("int8", "int8", "int4,int16", "uint32"),
        "bandwidth": any_of(1, 8, 64),
    }
    array = engine_of(**options, scratchpad=0)
    least = 2 * rows * (2 * row_bytes(array, "a") + row_bytes(array, "b"))
    scratchpad = int(least * any_of(1, *np.exp(rng.uniform(0, [1, 2, 4.8]))))
    shell = any_of({}, {}, {"sum_rows": any_of(1, 2, 64) << (rows - 1).bit_length()})
    return engine_with((), shell, scratchpad=scratchpad, **options)


def cases(designs, shapes):
    for seed in range(designs):
        rng = np.random.default_rng(seed)
        design = random_design(rng)
        for _ in range(shapes):
            yield design, *np.exp(rng.uniform(0, np.log(16_000), 3)).astype(int).tolist()


def test_the_rings_fit_the_scratchpad_and_blocks_fit_the_accumulators():
    for design, m, k, n in cases(300, 30):
        shell, blocking = design.shell, best_blocking(design, m, k, n)
        chunks = ceil_div(k, blocking.tiles * design.rows)
        kept, passing = blocking.group * chunks * blocking.holds, chunks * (blocking.group > 1)
        counts = (passing, kept) if blocking.keeps_b else (kept, passing)
        slots = slot_words(design, k, blocking.rows, blocking.bands, blocking.tiles)
        a, b = (max(x, lead_steps(design)) * y for x, y in zip(counts, slots, strict=True))
        start, case = b_start(design, a), (design, m, k, n)
        assert a <= shell.words("a") and start + b <= shell.words("b"), case
        assert not shell.is_pooled or (a - 1) // shell.bank_words < start // shell.bank_words, case
        assert 0 < blocking.rows * blocking.bands <= shell.sum_rows, case
        assert blocking.bands <= most_bands(design) and blocking.tiles > 0, case
        assert blocking.holds or blocking.group == 1, case


def test_programs_fit_their_memories_and_values_fit_their_fields():
    options = {"a_zero": 1, "b_zero": 1, "bias": True, "requantize": True, "serial": True}
    for design, m, k, n in cases(200, 8):
        product, blocking = Product(m=m, k=k, n=n, **options), best_blocking(design, m, k, n)
        strides = {x: plain_strides(y) for x, y in matrices(design, product, blocking).items()}
        program = compile_product(design, product, blocking, strides)
        for unit in Unit:
            words, described = program.words(unit), list(fields(design, unit).items())
            assert len(words) <= PROGRAM_WORDS
            for word in words:
                case = design, m, k, n, word
                assert word.control < 2**15, case
                if word.op is Op.COUNT:
                    assert -1 <= word.value < 2 ** (count_bits(design) - 1), case
                elif word.op in (Op.SET, Op.WRAP):
                    name, field = described[word.operand]
                    if word.op is Op.WRAP:
                        assert 0 < word.value <= 2 ** (field.bits - 1), case
                    elif name in COUNTS:
                        assert 0 <= word.value < 2**field.bits, case


@pytest.mark.parametrize("dataflow", DATAFLOWS)
def test_operands_that_fit_the_scratchpad_together_are_read_once(dataflow):
    design = engine_of(size=32, dataflow=dataflow, scratchpad="192KiB", bandwidth=64)
    rng, shapes = np.random.default_rng(0), [(33, 2100, 33), (100, 1100, 70)]
    for m, n in np.exp(rng.uniform(0, np.log(5000), (3000, 2))).astype(int).tolist():
        longest = design.on_chip_bytes // (m + n)
        shapes += [(m, longest, n), (m, int(rng.integers(longest)) + 1, n)]
    for m, k, n in shapes:
        assert best_blocking(design, m, k, n).size_bytes == m * k + k * n, (m, k, n)
