"""The declaration of a board, and the fitting of a modified design to the board's chip."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from ..hdl.array_parameters import MultiplierKind
from ..hdl.design import Design
from ..hdl.engine.instructions import PROGRAM_WORDS
from ..hdl.engine.link_addresses import LABEL_BYTES
from ..hdl.engine.sequencer import word_layout
from ..hdl.errors import InputError
from ..hdl.integers import ceil_div
from ..hdl.shells import LINKED_WORDS, EngineShell
from .families.family import Family
from .link.frames import BAUDS


class Pin(NamedTuple):
    """A resource of the Amaranth platform, and the name of one subsignal if it has several."""

    name: str
    number: int = 0
    subsignal: str | None = None


class Led(NamedTuple):
    """An LED resource of the Amaranth platform. An RGB LED also needs its colour: r, g or b."""

    name: str
    number: int = 0
    colour: str | None = None


@dataclass(frozen=True, kw_only=True)
class Board:
    """An FPGA board, and the design that is tuned for it.

    `design` meets timing at `clock_hz` when the pinned tools place it with `seed`. `platform`
    creates the board's Amaranth platform, which needs a default clock and a `uart`. `resources`
    gives the chip's rated number of each kind of resource, and `baud` is the highest rate of the
    board's serial bridge. The self-test lights `pass_led` or `fail_led`. Every bitstream drives the
    `high_pins` to a high level, even those that the platform declares active-low.
    """

    name: str
    platform: Callable[[], Any]
    family: Family
    resources: Mapping[str, int]
    design: Design
    clock_hz: float
    seed: int = 1
    baud: int = BAUDS[0]
    pass_led: Led = Led("led", 0)  # noqa: RUF009
    fail_led: Led = Led("led", 1)  # noqa: RUF009
    high_pins: tuple[Pin, ...] = ()

    def __post_init__(self) -> None:
        design, family = self.design, self.family
        if not design.is_linked or design.shell.read_cycles < family.block_ram_cycles:
            raise InputError(
                f"{self.name} needs an EngineShell with no bus_bytes, "
                f"and {family.block_ram_cycles} read_cycles or more"
            )
        if design.dsp_cycles < family.dsp_cycles:
            raise InputError(f"{self.name} needs {family.dsp_cycles} dsp_cycles or more")
        if self.baud not in BAUDS:
            raise InputError(f"baud must be one of {sorted(BAUDS)}, not {self.baud}")

    def adapted(self, **fields: Any) -> Design:
        """The tuned design with `fields` replaced. It shrinks to fit unless they include a size."""
        design = self._arranged(replace(self.design, cell_rows=1, cell_dsps=0, **fields))
        return design if "rows" in fields or self.holds(design) else self.shrunk(design)

    def holds(self, design: Design, room: float = 1) -> bool:
        """Whether the design is estimated to fit the chip.

        The chip must have enough memories and DSP blocks, and the design's logic must be at most
        `room` times that of the tuned design.
        """
        blocks = self.blocks(design)
        has_blocks = all(count <= self.resources.get(name, 0) for name, count in blocks.items())
        return has_blocks and _logic(design) <= room * _logic(self.design)

    def shrunk(self, design: Design) -> Design:
        """The design with the largest array that should fit, with a 10% margin on its logic."""
        sizes = [(r, c) for r in range(1, design.rows + 1) for c in range(1, design.cols + 1)]
        for rows, cols in sorted(sizes, key=lambda size: (-size[0] * size[1], max(size))):
            smaller = self._arranged(
                replace(design, rows=rows, cols=cols, cell_rows=1, cell_dsps=0)
            )
            if max(rows, cols) <= 3 * min(rows, cols) and self.holds(smaller, room=0.9):
                return smaller
        return smaller

    def blocks(self, design: Design) -> Counter[str]:
        """The number of block RAMs, SPRAMs and DSP blocks that the design uses."""
        blocks = self._rams(design)
        if design.dsp_products:
            each = self.family.products_per_dsp(design)
            if not each:
                raise InputError(f"{self.name} has no DSP block that takes {design.a} × {design.b}")
            blocks["dsps"] = design.grid_rows * design.cols * ceil_div(design.dsp_products, each)
        return blocks

    def limits_hz(self, design: Design) -> dict[str, float]:
        """The chip's highest frequency for each kind of resource that the design uses."""
        used = {"luts", *self.blocks(design)}
        return {name: hz for name, hz in self.family.limits_hz.items() if name in used}

    def _rams(self, design: Design) -> Counter[str]:
        """The RAM blocks of all the memories, with the program's and the labels'."""
        program = self.family.memories(word_layout(design).size, PROGRAM_WORDS)
        return sum(self._memories(design).values(), program + self.family.memories(8, LABEL_BYTES))

    def _memories(self, design: Design) -> dict[str, Counter[str]]:
        """The RAM blocks that each of the A, B and accumulator memories uses."""
        shell = design.shell
        widths = {
            "a_words": [8] * design.rows * design.a.container_bytes,
            "b_words": [8] * design.cols * design.b.container_bytes,
            "sum_rows": [design.centred_sum.bits] * design.cols,
        }
        return {
            name: sum((self.family.memories(n, getattr(shell, name)) for n in bits), Counter[str]())
            for name, bits in widths.items()
        }

    def _arranged(self, design: Design) -> Design:
        """Fit the design's cells and memories to the chip, without changing the array's size.

        Cells get up to as many rows and DSP products as in the tuned design, as far as the DSP
        blocks allow. Memories are halved until they fit.
        """
        if design.weight_stationary and design.multiplier_cycles and not design.custom:
            most = self.design.cell_rows
            rows = max(n for n in range(1, most + 1) if design.rows % n == 0)
            spare = self.resources.get("dsps", 0) // (design.cells // rows)
            dsps = min(
                spare * self.family.products_per_dsp(design), self.design.cell_dsps, rows - 1
            )
            in_luts = design.multiplier is MultiplierKind.LUT
            design = replace(design, cell_rows=rows, cell_dsps=dsps * in_luts)
        while (smaller := self._less_memory(design)) is not None:
            design = smaller
        return design

    def _less_memory(self, design: Design) -> Design | None:
        """Halve the deepest memory that uses a kind of RAM block of which there are too few.

        Returns None if the memories fit, or if none of those can be halved.
        """
        shell, memories = design.shell, self._memories(design)
        for kind, count in self._rams(design).items():
            deep = [name for name in memories if getattr(shell, name) > LINKED_WORDS[0]]
            users = [name for name in deep if memories[name][kind]]
            if count > self.resources.get(kind, 0) and users:
                name = max(users, key=lambda n: (getattr(shell, n), memories[n][kind]))
                return replace(design, shell=replace(shell, **{name: getattr(shell, name) // 2}))
        return None


def _logic(design: Design[EngineShell]) -> float:
    """Estimate the larger of the design's LUT and flip-flop counts, for comparing two designs."""
    a, b, total = design.a.bits, design.b.bits, design.sum.bits
    in_logic = design.cell_rows - design.dsp_products
    product = (
        design.b_digits * (2.5 * a + 5) * (2 if design.multiplier in ("plain", "custom") else 1)
    )
    adder = design.partial_sum.bits if design.weight_stationary else 3 * total
    cell = in_logic * product + design.dsp_products * 2 * (a + b) + design.cell_rows * a + adder
    # The operands' skew is a triangle of registers. The tile buffer is a square of multiplexers.
    a_skew = (design.grid_rows + 3) / 2 if design.weight_stationary else 2 * design.rows + 1
    edges = design.cols * (5 * total + b * (design.cols + 3) / 2) + design.rows * a * a_skew
    edges += design.shell.counts_toggles * 5 * (design.rows * a + design.cols * (b + total))
    return design.grid_rows * design.cols * cell + edges + 8 * design.result.bits + 1400
