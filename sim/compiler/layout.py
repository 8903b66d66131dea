"""Where everything lives in the one block of memory that holds a simulation's state."""

from dataclasses import dataclass, field, replace
from enum import StrEnum

import numpy as np

from ...hdl.design import IntType

CACHE_LINE = 64


class Role(StrEnum):
    PORT = "port"
    REGISTER = "register"
    MEMORY = "memory"
    SCRATCH = "scratch"


@dataclass(frozen=True)
class Slot:
    """`rows` × `cols` words of `width` bits, stored in strips of `strip` columns.

    A word takes 1, 2, 4, 8… bytes, whose spare bits hold anything. Flags take one bit each.
    A strip has a spare row below it. A memory's rows are its addresses, cell after cell.
    """

    role: Role
    offset: int
    width: int
    rows: int
    cols: int
    strip: int
    # Column j has only its lowest j + 1 words.
    staircase: bool = False

    @property
    def word_bits(self) -> int:
        packed = self.width == 1 and self.role is not Role.MEMORY
        return 1 if packed else IntType(self.width).container_bits

    @property
    def strips(self) -> int:
        return -(-self.cols // self.strip)

    @property
    def strip_words(self) -> int:
        return (self.rows + 1) * self.strip

    @property
    def size_bytes(self) -> int:
        return -(-self.strips * self.strip_words * self.word_bits // 8)

    @property
    def row_bytes(self) -> int:
        """The bytes that matter in a slot of one row."""
        return -(-self.cols * self.word_bits // 8)

    def places(self) -> np.ndarray:
        """The (row, column) of each word that exists."""
        row, col = np.indices((self.rows, self.cols))
        return np.argwhere((row + col >= self.rows - 1) | (not self.staircase))

    def words(self, state: np.ndarray) -> np.ndarray:
        """The bytes of each word, lowest first, by row and column."""
        raw = state[self.offset : self.offset + self.size_bytes]
        if self.word_bits == 1:
            raw = np.unpackbits(raw, count=self.strips * self.strip_words, bitorder="little")
        strips = raw.reshape(self.strips, self.rows + 1, self.strip, -1)[:, :-1]
        return strips.swapaxes(0, 1).reshape(self.rows, -1, strips.shape[-1])[:, : self.cols]


@dataclass
class Layout:
    slots: dict[str, Slot] = field(default_factory=dict)
    # Registers that do not start at zero.
    inits: dict[str, int] = field(default_factory=dict)
    size_bytes: int = 0

    def payload(self, stream: str) -> dict[str, Slot]:
        """A stream's ports, less its handshake, by field."""
        fields = {
            name.removeprefix(f"{stream}_"): slot
            for name, slot in self.slots.items()
            if slot.role is Role.PORT and name.startswith(f"{stream}_")
        }
        return {name: slot for name, slot in fields.items() if name not in ("valid", "ready")}

    def add(
        self,
        name: str,
        role: Role,
        width: int,
        rows: int = 1,
        cols: int = 1,
        strip: int = 0,
        staircase: bool = False,
    ) -> Slot:
        """Unless given a `strip`, the slot is one plain row, padded for any vector."""
        strip = strip or max(64, IntType(cols).container_bits)
        slot = Slot(role, 0, width, rows, cols, strip, staircase)
        alignment = min(CACHE_LINE, 1 << (slot.size_bytes - 1).bit_length())
        offset = -(-self.size_bytes // alignment) * alignment
        self.slots[name] = slot = replace(slot, offset=offset)
        self.size_bytes = offset + slot.size_bytes
        return slot
