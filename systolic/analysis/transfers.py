"""The cycles and bytes that rows take on one direction of main memory's bus.

A row starts on a beat, or lies within one. Main memory earns `bandwidth` bytes of credit a cycle,
and a beat can move once the credit covers its size.
"""

from collections.abc import Callable
from functools import lru_cache
from itertools import pairwise

from ..compiler.job import beat_bytes
from ..hdl.integers import ceil_div


def bus_bytes_of(row_bytes: int, bus_bytes: int) -> int:
    return ceil_div(row_bytes, bus_bytes) * beat_bytes(row_bytes, bus_bytes)


@lru_cache(maxsize=4096)
def _pieces(row_bytes: int, bus_bytes: int, chunk_bytes: int) -> tuple[int, ...]:
    """For each beat of a row, how many chunks it touches. Each takes a cycle."""
    ends = pairwise([*range(0, row_bytes, bus_bytes), row_bytes])
    return tuple((end - 1) // chunk_bytes - start // chunk_bytes + 1 for start, end in ends)


@lru_cache(maxsize=4096)
def _read_row(
    pieces: tuple[int, ...], size: int, bandwidth: int, most: int, credit: int
) -> tuple[int, int]:
    """The cycles that a row takes, and the credit that is then left."""
    total = 0
    for count in pieces:
        cycles = max(ceil_div(size - credit, bandwidth), 1) + count - 1
        total, credit = total + cycles, min(credit + cycles * bandwidth, most) - size
    return total, credit


class Channel:
    """`credit` is what was left after the last beat."""

    def __init__(self, bus_bytes: int, bandwidth: int) -> None:
        self._bus_bytes, self._bandwidth = bus_bytes, bandwidth
        self._most = bandwidth + bus_bytes - 1
        self.credit = bus_bytes - 1

    def read(self, since: int, rows: int, row_bytes: int, word_bytes: int) -> int:
        """The cycles that rows take, if they can start `since` cycles after the last beat."""
        pieces, bandwidth = _pieces(row_bytes, self._bus_bytes, word_bytes), self._bandwidth
        if bandwidth >= self._bus_bytes:
            return rows * sum(pieces)
        size, total = beat_bytes(row_bytes, self._bus_bytes), 0
        credit = min(self.credit + (since - 1) * bandwidth, self._most)
        # The credit after a row decides the next, so the rows repeat once it does.
        seen: dict[int, tuple[int, int]] = {}
        while rows:
            if credit in seen:
                earlier_rows, earlier_total = seen.pop(credit)
                times, rows = divmod(rows, earlier_rows - rows)
                total += times * (total - earlier_total)
                seen.clear()
                continue
            seen[credit] = rows, total
            cycles, credit = _read_row(pieces, size, bandwidth, self._most, credit)
            total, rows = total + cycles, rows - 1
        self.credit = credit
        return total

    def write(
        self, since: int, rows: int, row_bytes: int, group_bytes: int
    ) -> tuple[int, int, Callable[[int], int]]:
        """Queue rows whose first piece is ready `since` cycles after the last beat moves.

        Returns their pieces, the cycles from then until their last beat moves, and a function that
        gives the least time for a number of beats.
        """
        pieces, bandwidth = _pieces(row_bytes, self._bus_bytes, group_bytes), self._bandwidth
        size, beats, total = (
            beat_bytes(row_bytes, self._bus_bytes),
            rows * len(pieces),
            rows * sum(pieces),
        )
        # Credit is counted from the first piece's cycle. The last beat moves after every run of
        # beats that ends with it has been paid for: all of them, or those of the last rows.
        owed = [
            -since * bandwidth - self.credit + beats * size,
            (pieces[0] - 1) * bandwidth - self._most + beats * size,
        ]
        ready = total - 1
        for later, count in enumerate(reversed(pieces), 1):
            owed.append(ready * bandwidth - self._most + later * size)
            ready -= count
        last = max(total - 1, beats - since, ceil_div(max(owed), bandwidth))
        self.credit = min(last * bandwidth - max(owed), self._most - size)
        return total, last, lambda count: max(count, count * size // bandwidth)
