"""What a driver needs of its way to a linked engine, be that a simulation or a cable."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, Self


@dataclass(frozen=True)
class Burst:
    """Writes `data` from `address` up, or reads as many bytes, with the write `setup` in effect."""

    address: int
    data: bytes
    write: bool = True
    setup: "Burst | None" = None

    @classmethod
    def read(cls, address: int, size: int, setup: "Burst | None" = None) -> Self:
        return cls(address, bytes(size), write=False, setup=setup)


class Bus(Protocol):
    def run(self, bursts: Sequence[Burst]) -> list[bytes]:
        """The data of each. They may happen in any order, and more than once."""

    def wait(self, cycles: int) -> None:
        """A hint that the engine will be busy for so long."""
