"""The options that mean the same in every command and in the Python API."""

import math
import os
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from numbers import Integral
from typing import TYPE_CHECKING, Any, NamedTuple, TypedDict, Unpack

from .custom.user_python import users_code
from .hdl.array_parameters import Dataflow, MultiplierKind
from .hdl.design import Design
from .hdl.errors import InputError, require_range
from .hdl.integers import IntType
from .hdl.shells import (
    MAX_BUS_BYTES,
    CoresShell,
    StreamShell,
    TiledShell,
    TorusShell,
    default_bandwidth,
    default_scratchpad_bytes,
    engine_shell,
    torus_slices,
)

if TYPE_CHECKING:
    from .boards.board import Board

DEFAULT_CLOCK_HZ = 100e6
MAX_LATENCY_CYCLES = 10_000
# More rows in a low-power cell save little more, and lengthen its critical path.
_LOW_POWER_ROWS = 8
_RIVALS = {shell.name: shell for shell in (TorusShell, CoresShell, TiledShell)}


class DesignOptions(TypedDict, total=False):
    """Whatever is left out, or None, comes from `board` or from the defaults."""

    size: int | str | tuple[int, int] | None
    dataflow: str | None
    dtype: str | type | None
    max_k: int | None
    multiplier: str | Callable[[], Any] | None
    cell: Callable[[Design], Any] | None
    multiplier_cycles: int | None
    approximate: bool | None
    count_toggles: bool | None
    padding: int | None
    scratchpad: int | str | None
    bandwidth: int | None
    output_lanes: int | None
    address_bits: int | None
    matmul_only: bool | None
    board: "Board | str | os.PathLike[str] | None"
    clock: float | str | None


class Setup(NamedTuple):
    design: Design
    clock_hz: float
    # Main memory's bytes a cycle, or None if the streams have no limit.
    bandwidth: int | None


def configure(job: Design | None = None, /, **options: Unpack[DesignOptions]) -> Setup:
    """Build the design that the options describe. Its types and K default to those of `job`."""
    given, fields = _given(options), design_fields(options)
    declared = given.get("multiplier_cycles"), given.get("approximate")
    if fields.get("multiplier") != MultiplierKind.CUSTOM:
        if declared != (None, None):
            raise InputError(
                "--multiplier-cycles and --approximate are for a multiplier of your own"
            )
        return _setup(job, given, fields)
    # Imported here, because it loads Amaranth.
    from .custom.multiplier import OwnMultiplier, with_cell

    if "cell" in given:
        if "multiplier" in given:
            raise InputError("a cell of your own cannot go with a multiplier")
        setup = _setup(job, given, fields | {"multiplier": MultiplierKind.PLAIN})
        return setup._replace(design=with_cell(setup.design, given["cell"], *declared))
    own = OwnMultiplier.load(given["multiplier"], *declared)
    setup = _setup(job, given, dict(zip("ab", own.types, strict=True), custom=own.custom) | fields)
    own.check(setup.design)
    return setup


def _setup(job: Design | None, given: dict[str, Any], fields: dict[str, Any]) -> Setup:
    if (name := fields.get("dataflow", "os")) not in (names := [*Dataflow, *_RIVALS]):
        raise InputError(f"dataflow must be {' or '.join(names)}, not {name!r}")
    rival = _RIVALS.get(name)
    if "board" in given:
        if rival:
            raise InputError(f"--dataflow {rival.name} has no engine, and cannot go on a board")
        return _for_board(_find_board(given["board"]), given, fields)
    if rival:
        fields["dataflow"] = Dataflow.OUTPUT_STATIONARY
    design = replace(job or Design(), **fields)
    if design.is_low_power:
        dataflow = design.dataflow if "dataflow" in given else Dataflow.WEIGHT_STATIONARY
        design = _for_low_power(design, dataflow)
    if (bandwidth := given.get("bandwidth")) is not None:
        require_range("--bandwidth", bandwidth, 1, MAX_BUS_BYTES)
    size_bytes = scratchpad_bytes(
        given.get("scratchpad", 0 if rival else default_scratchpad_bytes(design))
    )
    counts_toggles = bool(given.get("count_toggles"))
    engine = {name: given[name] for name in given.keys() & {"output_lanes", "address_bits"}}

    if rival is TorusShell:
        design = design.inside(_torus(design, size_bytes))
    elif rival and size_bytes:
        raise InputError(f"--scratchpad cannot go with --dataflow {rival.name}")
    elif rival:
        design = design.inside(
            TiledShell(given.get("padding", 1)) if rival is TiledShell else CoresShell()
        )
    elif size_bytes:
        bandwidth = bandwidth or default_bandwidth(design)
        bus_bytes = 1 << (bandwidth - 1).bit_length()
        design = design.inside(
            engine_shell(design, size_bytes, bus_bytes, counts_toggles=counts_toggles, **engine)
        )
    design.require_engine(
        count_toggles=counts_toggles, matmul_only=given.get("matmul_only"), **engine
    )
    if "padding" in given and rival is not TiledShell:
        raise InputError("--padding is for --dataflow tiled")
    return Setup(design, hertz(given.get("clock", DEFAULT_CLOCK_HZ)), bandwidth)


def _torus(array: Design, size_bytes: int) -> TorusShell:
    """Share the bytes out among the cells. With no bytes, the memories have their default size."""
    if size_bytes:
        word_bytes = array.a.container_bytes + array.b.container_bytes
        return TorusShell(size_bytes // (array.cells * word_bytes))
    usual = min(max(2**20 // array.cells, 16), 1024)
    return TorusShell(max(usual, torus_slices(array) // min(array.rows, array.cols)))


def _for_low_power(design: Design, dataflow: Dataflow) -> Design:
    """The low-power cell saves most when rows share it, which needs stationary weights."""
    most = _LOW_POWER_ROWS if dataflow is Dataflow.WEIGHT_STATIONARY else 1
    cell_rows = max(rows for rows in range(1, most + 1) if design.rows % rows == 0)
    # Every sum is read and written for each tile, which costs less in a small memory.
    shell = StreamShell(accumulator_rows=2 * design.rows)
    return replace(design, dataflow=dataflow, cell_rows=cell_rows, shell=shell)


def configure_board(
    command: str, **options: Unpack[DesignOptions]
) -> tuple["Board", Design, float]:
    """Return the board, its engine and the clock, for a command that needs a board."""
    if (name := options.get("board")) is None:
        raise InputError(f"{command} needs --board: `systolic boards` lists them")
    options["board"] = board = _find_board(name)
    design, clock_hz, _ = configure(**options)
    if not design.is_engine:
        raise InputError(f"{command} cannot take --scratchpad 0: a board holds a whole engine")
    return board, design, clock_hz


def design_fields(options: DesignOptions) -> dict[str, Any]:
    """The parameters of the array that the options give explicitly."""
    given = _given(options)
    fields = {name: given[name] for name in given.keys() & {"dataflow", "multiplier", "max_k"}}
    if "cell" in given or callable(own := given.get("multiplier", "")) or ":" in str(own):
        fields["multiplier"] = MultiplierKind.CUSTOM
    if "size" in given:
        fields["rows"], fields["cols"] = _size(given["size"])
    if "dtype" in given:
        # A numpy type, such as np.int8, goes by its name.
        fields["a"], fields["b"] = _dtypes(str(getattr(given["dtype"], "__name__", given["dtype"])))
    return fields


def _given(options: DesignOptions) -> dict[str, Any]:
    if unknown := options.keys() - DesignOptions.__annotations__.keys():
        raise TypeError(f"unknown option {min(unknown)!r}")
    return {
        name: int(value) if isinstance(value, Integral) else value
        for name, value in options.items()
        if value is not None
    }


def _find_board(name: "Board | str | os.PathLike[str]") -> "Board":
    # Imported here, because boards load Amaranth.
    from .boards.catalog import find_board

    with users_code():
        return find_board(name)


def _for_board(board: "Board", given: dict[str, Any], fields: dict[str, Any]) -> Setup:
    for name in sorted(given.keys() & {"bandwidth", "output_lanes", "address_bits"}):
        raise InputError(
            f"--{name.replace('_', '-')} cannot go with --board, whose main memory is the host"
        )
    shell = replace(board.design.shell, counts_toggles=bool(given.get("count_toggles")))
    design = board.adapted(**fields, shell=shell)
    if "scratchpad" in given:
        most_bytes = scratchpad_bytes(given["scratchpad"])
        design = (
            design.inside(design.shell.within(design, most_bytes)) if most_bytes else design.core()
        )
    design.require_engine(count_toggles=shell.counts_toggles, matmul_only=given.get("matmul_only"))
    # The host gives a board's engine a byte a cycle. The bare core's streams have no limit.
    return Setup(design, hertz(given.get("clock", board.clock_hz)), 1 if design.is_engine else None)


def scratchpad_bytes(size: object) -> int:
    match = re.fullmatch(r"(\d{1,12}(?:\.\d+)?)\s*(?:([km])ib|b)?", str(size).strip().lower())
    if not match:
        raise InputError(f"--scratchpad must look like 64KiB, 1.5MiB or 0, not {size!r}")
    return math.ceil(float(match[1]) * (1 << 10 * [None, "k", "m"].index(match[2])))


def _size(size: object) -> tuple[int, int]:
    text = "x".join(map(str, size)) if isinstance(size, tuple | list) else str(size)
    if not (match := re.fullmatch(r"(\d{1,9})(?:\s*[xX×]\s*(\d{1,9}))?", text.strip())):
        raise InputError(f"--size must look like 16 or 16x12, not {size!r}")
    return int(match[1]), int(match[2] or match[1])


def _dtypes(text: str) -> tuple[IntType, IntType]:
    matches = [re.fullmatch(r"(u?)int(\d{1,9})", name.strip().lower()) for name in text.split(",")]
    kinds = [IntType(int(match[2]), signed=not match[1]) for match in matches if match]
    if len(kinds) != len(matches) or len(kinds) > 2:
        raise InputError(f"--dtype must look like int8, uint4 or uint8,int8, not {text!r}")
    return kinds[0], kinds[-1]


def hertz(clock: float | str) -> float:
    rate = clock
    if isinstance(clock, str):
        match = re.fullmatch(r"(\d+\.?\d*)\s*([kmg]?)hz", clock.strip().lower())
        rate = float(match[1]) * 1000 ** ["", "k", "m", "g"].index(match[2]) if match else 0
    if not 1 <= float(rate) <= 1e11:
        raise InputError(f"--clock must look like 200MHz, from 1Hz to 100GHz, not {clock!r}")
    return float(rate)


def quantity(name: str, given: object, *, zero: bool = False) -> float:
    """Parse a positive number that may have an SI prefix and a unit: 1.6e12, 1.6T or 1.6 TB/s."""
    pattern = r"([\d.]+(?:[eE][-+]?\d+)?)\s*([kKMGTP]?)(?i:(?:fl)?ops?|b|w)?(?:/s)?"
    with suppress(ValueError):
        if match := re.fullmatch(pattern, str(given).strip()):
            number = float(match[1]) * 1000 ** " KMGTP".index(match[2].upper() or " ")
            if 1e-30 < number < 1e30 or (zero and number == 0):
                return float(number)
    got = "" if given is None else f", not {given!r}"
    raise InputError(f"{name} must be a positive number, such as 1.6e12 or 1.6T{got}")


def shape_of(shape: object) -> tuple[int, int, int]:
    text = "x".join(map(str, shape)) if isinstance(shape, tuple | list) else str(shape)
    sizes = re.split(r"\s*[xX×]\s*", text.strip())
    if len(sizes) not in (1, 3) or not all(
        re.fullmatch(r"0*[1-9][0-9]{0,9}", size) for size in sizes
    ):
        raise InputError(f"a shape must look like 512 or 35x384x384, which is M×K×N, not {shape!r}")
    m, k, n = map(int, sizes * (3 // len(sizes)))
    return m, k, n
