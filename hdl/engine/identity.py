"""What a linked engine says of itself, so that a host needs no options to use a board."""

import struct
from dataclasses import dataclass
from typing import Self

from ..array_parameters import Custom, Dataflow, MultiplierKind
from ..design import Design
from ..integers import IntType
from ..shells import EngineShell
from .instructions import FORMAT_VERSION
from .link_addresses import ADDRESSES_VERSION

_NAME_BYTES = 11
_IDENTITY = struct.Struct(f"<2s11BII{_NAME_BYTES}s")
IDENTITY_BYTES = _IDENTITY.size
# The second byte rises whenever the link's addresses or the programs' format change.
_MAGIC = b"S" + bytes([ADDRESSES_VERSION + FORMAT_VERSION])


@dataclass(frozen=True)
class Identity:
    """The design that an engine holds, its clock and its board."""

    design: Design[EngineShell]
    clock_hz: float = 0
    board: str = ""

    @staticmethod
    def short_name(board: str) -> str:
        """As much of a board's name as is kept."""
        return board.encode("ascii", "replace").decode()[:_NAME_BYTES]

    def to_bytes(self) -> bytes:
        design, shell = self.design, self.design.shell
        dataflow = list(Dataflow).index(design.dataflow)
        multiplier = list(MultiplierKind).index(design.multiplier)
        return _IDENTITY.pack(
            _MAGIC,
            design.rows,
            design.cols,
            design.cell_rows,
            design.cell_dsps,
            shell.counts_toggles << 7 | dataflow << 4 | design.is_approximate << 3 | multiplier,
            *(kind.signed << 7 | kind.bits for kind in (design.a, design.b)),
            *(words.bit_length() - 1 for words in (shell.a_words, shell.b_words, shell.sum_rows)),
            design.dsp_cycles << 4 | shell.read_cycles,
            design.max_k,
            round(self.clock_hz),
            self.short_name(self.board).encode(),
        )

    @classmethod
    def from_bytes(cls, page: bytes) -> Self:
        magic, rows, cols, cell_rows, cell_dsps, kinds, *rest = _IDENTITY.unpack(page)
        if magic != _MAGIC:
            raise ValueError("it holds another version of the engine")
        a, b, a_bits, b_bits, sum_bits, cycles, max_k, clock_hz, board = rest
        multiplier = list(MultiplierKind)[kinds & 7]
        # A driver needs no more of a user's multiplier than this.
        custom = Custom(
            name="custom", digest="", cycles=0, is_approximate=bool(kinds & 8), make=object
        )
        design = Design(
            rows=rows,
            cols=cols,
            cell_rows=cell_rows,
            cell_dsps=cell_dsps,
            dsp_cycles=cycles >> 4,
            dataflow=list(Dataflow)[kinds >> 4 & 7],
            multiplier=multiplier,
            custom=custom if multiplier is MultiplierKind.CUSTOM else None,
            a=IntType(a & 127, a > 127),
            b=IntType(b & 127, b > 127),
            max_k=max_k,
            shell=EngineShell(
                a_words=1 << a_bits,
                b_words=1 << b_bits,
                sum_rows=1 << sum_bits,
                read_cycles=cycles & 15,
                counts_toggles=kinds > 127,
            ),
        )
        return cls(design, clock_hz, board.rstrip(b"\0").decode("ascii"))
