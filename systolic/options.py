"""The options that mean the same in every command and in the Python API."""

import math
import re
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple, TypedDict, Unpack

from .hdl.design import MAX_BUS_BYTES, Design, IntType
from .hdl.errors import InputError, require_range

DEFAULT_CLOCK_HZ = 100e6


class DesignOptions(TypedDict, total=False):
    """Whatever is left out, or None, comes from `board` or from the defaults."""

    size: int | str | tuple[int, int] | None
    dataflow: str | None
    dtype: str | type | None
    max_k: int | None
    multiplier: str | None
    scratchpad: int | str | None
    bandwidth: int | None
    board: str | None
    clock: float | str | None


class Setup(NamedTuple):
    design: Design
    clock_hz: float
    bandwidth: int


def configure(job: Design | None = None, /, **options: Unpack[DesignOptions]) -> Setup:
    """What the options describe. With no board, they start from the types and K of `job`."""
    given: dict[str, Any] = {
        name: int(value) if isinstance(value, Integral) else value
        for name, value in options.items()
        if value is not None
    }
    if unknown := options.keys() - DesignOptions.__annotations__.keys():
        raise TypeError(f"unknown option {min(unknown)!r}")
    design, clock_hz = job or Design(), DEFAULT_CLOCK_HZ
    if "board" in given:
        # Imported here, because boards load Amaranth.
        from .boards.board import find_board

        board = find_board(given["board"])
        design, clock_hz = board.design, board.clock_hz

    fields: dict[str, Any] = {
        n: given[n] for n in ("dataflow", "multiplier", "max_k") if n in given
    }
    if "size" in given:
        fields["rows"], fields["cols"] = _size(given["size"])
    if "dtype" in given:
        # A numpy type, such as np.int8, goes by its name.
        fields["a"], fields["b"] = _dtypes(str(getattr(given["dtype"], "__name__", given["dtype"])))
    design = replace(design, **fields)

    usual_bytes = design.scratchpad_bytes if "board" in given else design.default_scratchpad_bytes
    bandwidth = given.get("bandwidth", design.default_bandwidth)
    require_range("--bandwidth", bandwidth, 1, MAX_BUS_BYTES)
    if scratchpad_bytes := _bytes(given.get("scratchpad", usual_bytes)):
        bus_bytes = 1 << (bandwidth - 1).bit_length()
        design = replace(design, scratchpad_bytes=scratchpad_bytes, bus_bytes=bus_bytes)
    else:
        require_engine(design, bandwidth="bandwidth" in given)
    return Setup(design, _hertz(given.get("clock", clock_hz)), bandwidth)


def require_engine(design: Design, **used: object) -> None:
    """Refuse, for the bare core, those of these options that are in use."""
    for name, is_used in used.items():
        if is_used and not design.scratchpad_bytes:
            option = name.replace("_", "-")
            raise InputError(f"--{option} needs a --scratchpad: the bare core has only streams")


def _bytes(size: object) -> int:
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


def _hertz(clock: float | str) -> float:
    hertz = clock
    if isinstance(clock, str):
        match = re.fullmatch(r"(\d+\.?\d*)\s*([kmg]?)hz", clock.strip().lower())
        hertz = float(match[1]) * 1000 ** ["", "k", "m", "g"].index(match[2]) if match else 0
    if not 1 <= float(hertz) <= 1e11:
        raise InputError(f"--clock must look like 200MHz, from 1Hz to 100GHz, not {clock!r}")
    return float(hertz)
