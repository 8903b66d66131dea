"""Keeps weights on the chip between jobs, and between programs.

The chip itself holds the list of what it has, so the list cannot outlive the weights.
"""

import hashlib
import struct
from dataclasses import dataclass

from ...boards.link.bus import Burst, Bus
from ...hdl.design import Design
from ...hdl.engine.link_addresses import LABEL_BYTES, Page, Window, address

_LABEL = struct.Struct("<12sHH")
_LABELS = LABEL_BYTES // _LABEL.size
_ADDRESS = address(Window.CONTROL, Page.LABELS)


@dataclass(frozen=True)
class _Label:
    """The words from `start` to `end` of each lane of B are those that have this digest."""

    digest: bytes
    start: int
    end: int

    @classmethod
    def of(cls, image: bytes, start: int, words: int) -> "_Label":
        # The place is in the digest too, so that a label that is damaged matches nothing.
        hashed = hashlib.sha256(struct.pack("<HH", start, words) + image)
        return cls(hashed.digest()[:12], start, start + words)


class Weights:
    """The last few matrices B that fitted whole."""

    def __init__(self, bus: Bus, design: Design) -> None:
        self._bus, self._words = bus, design.shell.b_words
        (page,) = bus.run([Burst.read(_ADDRESS, LABEL_BYTES)])
        labels = (_Label(*fields) for fields in _LABEL.iter_unpack(page))
        self._labels = [label for label in labels if label.start < label.end]

    def find(self, image: bytes, words: int) -> int | None:
        found = (old for old in self._labels if old == _Label.of(image, old.start, words))
        return next((label.start for label in found), None)

    def make_room(self, words: int) -> int:
        """Where that many words can go: after the newest, if they fit. Unlists what was there."""
        start = self._labels[-1].end if self._labels else 0
        start = start if start + words <= self._words else 0
        self._store([old for old in self._labels if old.end <= start or old.start >= start + words])
        return start

    def note(self, image: bytes, start: int, words: int) -> None:
        """Call once the image is on the chip."""
        self._store([*self._labels, _Label.of(image, start, words)][-_LABELS:])

    def _store(self, labels: list[_Label]) -> None:
        if labels != self._labels:
            page = b"".join(_LABEL.pack(label.digest, label.start, label.end) for label in labels)
            self._bus.run([Burst(_ADDRESS, page.ljust(LABEL_BYTES, b"\0"))])
            self._labels = labels
