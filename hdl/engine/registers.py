"""The one description of the engine's registers: for the gateware, the driver, C and the docs."""

from dataclasses import dataclass
from enum import IntEnum, StrEnum

from ..design import Design
from ..shells import EngineShell
from .instructions import PROGRAM_WORDS, Buffer


class Access(StrEnum):
    JOB = "read; write while idle"
    PROGRAM = "write while idle"
    SETTING = "read, write"
    COMMAND = "write"
    STATE = "read"
    COUNTER = "read; write clears"


class Error(IntEnum):
    """The first error stays in the `error` register until that is cleared."""

    NONE = 0
    ZERO_SIZE = 1
    BLOCK_TOO_LARGE = 2
    SUM_TOO_LONG = 3
    BAD_ZERO_POINT = 4
    BUSY = 5
    READ_FAILED = 6
    WRITE_FAILED = 7
    BIAS_OVERFLOW = 8
    BAD_RESULT_BUFFER = 9
    BAD_OPERAND_BUFFER = 10
    BAD_PROGRAM = 11
    DEADLOCK = 12
    WRONG_DESIGN = 13
    STOPPED = 14


ERRORS = {
    Error.NONE: "No error",
    Error.ZERO_SIZE: "The driver refused a job: M, K or N is zero",
    Error.BLOCK_TOO_LARGE: "The driver refused a job: M, K or N could overflow a loop's counter",
    Error.SUM_TOO_LONG: "The driver refused a job: a sum of K products could overflow",
    Error.BAD_ZERO_POINT: "The driver refused a job: a zero point is outside its matrix's type",
    Error.BUSY: "A job's register was written while a job was running. The write was ignored",
    Error.READ_FAILED: "A read had a bus error",
    Error.WRITE_FAILED: "A write had a bus error",
    Error.BIAS_OVERFLOW: "A sum plus its bias passed the type of a raw result",
    Error.BAD_RESULT_BUFFER: "Rows of results overlap or leave `c`, or `c` leaves the addresses",
    Error.BAD_OPERAND_BUFFER: "A row to load is outside its buffer or outside the addresses",
    Error.BAD_PROGRAM: "A program has a word that does not exist, bad loops, or a bad address",
    Error.DEADLOCK: "Every unit that has not ended waits for a signal that cannot come",
    Error.WRONG_DESIGN: "The program was compiled for another design or format, and did not start",
    Error.STOPPED: "The job was stopped, as the driver does after its time-out",
}

STATUS = {"busy": "A job is running"}
STALLS = {
    "load_stalls": "Cycles on which the array waited for operands",
    "store_stalls": "Cycles on which the array waited for results to be written or answered",
    "array_stalls": "Cycles lost in the array itself: filling, draining and short tiles",
}


@dataclass(frozen=True)
class Register:
    """32 bits. `flags` are its bits, from bit 0."""

    name: str
    access: Access
    meaning: str
    flags: dict[str, str] | None = None


def _buffer(name: str) -> list[Register]:
    return [
        Register(f"{name}_address", Access.JOB, f"Where buffer `{name}` starts, at any byte"),
        Register(f"{name}_address_high", Access.JOB, "The bits above those 32"),
        Register(f"{name}_bytes", Access.JOB, "Its size. It must end below the last address"),
    ]


_TABLE = [
    Register("start", Access.PROGRAM, "Runs the program, if the value is the key in `design`"),
    Register("status", Access.STATE, "What the engine is doing", STATUS),
    Register("error", Access.SETTING, "The first error. Writing 0 clears it, and a code raises it"),
    Register("done", Access.COUNTER, "Jobs that have ended, with their last write answered"),
    Register(
        "interrupt",
        Access.SETTING,
        "If bit 0 is set, `irq` is high while no job runs and `done` or `error` is not 0",
    ),
    Register("stop", Access.COMMAND, "Ends the running job, once the bus has answered"),
    Register("design", Access.STATE, "The key of this design, and of the programs' format"),
    Register(
        "program_address",
        Access.PROGRAM,
        f"The next word to write: {PROGRAM_WORDS} times the unit, plus its place",
    ),
    Register("program_value", Access.PROGRAM, "That word's value"),
    Register("program_control", Access.PROGRAM, "Its control part. This writes it, and moves on"),
    *(register for buffer in Buffer for register in _buffer(buffer.name.lower())),
    Register("cycles", Access.COUNTER, "Cycles with a job running"),
    Register("busy_cycles", Access.COUNTER, "Cycles on which operands entered the array"),
    *(Register(name, Access.COUNTER, meaning) for name, meaning in STALLS.items()),
    Register("bytes_in", Access.COUNTER, "Bytes in all beats read"),
    Register("bytes_out", Access.COUNTER, "Bytes in all beats written"),
    Register("toggles", Access.COUNTER, "With `--count-toggles`: at the array's edges, in jobs"),
]
REGISTERS = {register.name: register for register in _TABLE}
OFFSETS = {name: 4 * index for index, name in enumerate(REGISTERS)}
COUNTERS = ["cycles", "busy_cycles", *STALLS, "bytes_in", "bytes_out"]


def counters(design: Design[EngineShell]) -> list[str]:
    return [*COUNTERS, *["toggles"] * design.shell.counts_toggles]
