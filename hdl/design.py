"""A design: the array's parameters, and the shell around the array."""

from dataclasses import InitVar, dataclass, field, replace
from typing import Generic, TypeVar

from .array_parameters import ArrayParameters
from .errors import InputError
from .integers import ceil_div
from .shells import EngineShell, Shell, StreamShell, engine_shell

_Shell = TypeVar("_Shell", bound=Shell)


@dataclass(frozen=True, kw_only=True)
class Design(ArrayParameters, Generic[_Shell]):
    """An array in its `shell`, whose type is the kind of machine. The default is the bare core.

    `scratchpad_bytes=n` is short for the shell of an engine with a 32-bit bus.
    """

    shell: _Shell = field(default=StreamShell())  # type: ignore[assignment]
    scratchpad_bytes: InitVar[int] = 0

    def __post_init__(self, scratchpad_bytes: int) -> None:
        super().__post_init__()
        if scratchpad_bytes:
            object.__setattr__(self, "shell", engine_shell(self, scratchpad_bytes, 4))
        self.shell.check(self)

    def inside(self, shell: Shell) -> "Design":
        """The same array in another shell."""
        return replace(self, shell=shell)  # type: ignore[arg-type]

    def core(self) -> "Design":
        """The bare core inside an engine."""
        core = self.inside(StreamShell(self.block_rows)) if self.is_engine else self
        return replace(core, cell_rows=1, cell_dsps=0) if self.is_linked else core

    @property
    def is_systolic(self) -> bool:
        return not self.shell.name

    @property
    def is_engine(self) -> bool:
        return self.shell.is_engine

    @property
    def is_linked(self) -> bool:
        return self.shell.is_linked

    @property
    def block_rows(self) -> int:
        return self.shell.block_rows(self)

    @property
    def on_chip_bytes(self) -> int:
        return self.shell.on_chip_bytes(self)

    def require_engine(self, **options: object) -> None:
        """Raise `InputError` if any of these options is set and the design is not an engine."""
        for name in (name for name, is_used in options.items() if is_used and not self.is_engine):
            raise InputError(
                f"--{name.replace('_', '-')} needs a --scratchpad, and os or ws: "
                "this machine has only streams"
            )

    def row_blocks(self, m: int) -> list[int]:
        """The boundaries that split a weight-stationary job's `m` rows into near-equal blocks."""
        blocks = ceil_div(m, self.block_rows)
        return [block * m // blocks for block in range(blocks + 1)]

    def least_cycles(self, m: int, k: int, n: int) -> int:
        """The cycles that a job's tiles take with no stalls, without filling and draining."""
        rows, bands = self.rows, ceil_div(n, self.cols)
        if self.weight_stationary:
            return bands * ceil_div(k, rows) * max(m, rows)
        return bands * ceil_div(m, rows) * max(k, 2 * rows * self.is_systolic)

    @property
    def name(self) -> str:
        """The machine, as `--dataflow` names it."""
        return self.shell.name or self.dataflow

    @property
    def title(self) -> str:
        return self.shell.title or self.dataflow.name.lower().replace("_", "-")

    def __str__(self) -> str:
        return (
            f"{self.rows}×{self.cols} {self.title}, {self.a} × {self.b} → {self.sum}, "
            f"{self.custom.name if self.custom else self.multiplier} multiplier"
            + f", {self.on_chip_bytes / 1024:,.5g} KiB scratchpad"
            * bool(self.on_chip_bytes)
        )

    def to_dict(self) -> dict[str, object]:
        shell, banks, fetching = self.shell, None, {}
        if isinstance(shell, EngineShell) and shell.is_linked:
            banks = {"a_words": shell.a_words, "b_words": shell.b_words}
            banks |= {"sum_words": shell.sum_rows, "read_cycles": shell.read_cycles}
        elif isinstance(shell, EngineShell):
            fetching = vars(shell)
        return {
            "rows": self.rows,
            "cols": self.cols,
            "dataflow": self.name,
            "dtype": f"{self.a},{self.b}",
            "sum_dtype": str(self.sum),
            "max_k": self.max_k,
            "multiplier": self.multiplier,
            "custom": self.custom and {n: x for n, x in vars(self.custom).items() if n != "make"},
            "counts_toggles": shell.counts_toggles,
            "block_rows": self.block_rows,
            "scratchpad": self.on_chip_bytes,
            "banks": banks,
            "cell_rows": self.cell_rows,
            "dsp_products": self.dsp_products,
            **{name: fetching.get(name) for name in ("bus_bytes", "output_lanes", "address_bits")},
            "accumulator_bytes": shell.accumulator_bits(self) // 8,
        }
