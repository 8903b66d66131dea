"""The host's end of the link, which sends bursts as frames and retries until each is answered."""

import os
import secrets
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import islice

import serial

from ...hdl.engine.link_addresses import Page, Window, address
from ...hdl.errors import InputError
from . import frames
from .bus import Burst

# A round times out when none of its tags has been received for this long.
SILENCE_SECONDS = 1.0
_SILENT_ROUNDS = 3
_FRUITLESS_ROUNDS = 30
# A tag's last byte numbers a round's frames, so with setups and end markers they must fit in 256.
_FRAMES_PER_ROUND = 120
# These reads mark the end of a round. The board answers in order, so either response will do.
_ENDS = [Burst.read(address(Window.CONTROL, Page.IDENTITY), 1)] * 2
# The host reads responses after writing each chunk, so that no receive buffer can overflow.
_CHUNK_BYTES = 1024


class LinkError(InputError):
    """The board cannot be reached, or the cable is too noisy."""


@dataclass
class Traffic:
    """Counts of what has crossed the cable since it was opened."""

    bytes_sent: int = 0
    bytes_received: int = 0
    frames: int = 0
    retries: int = 0


@contextmanager
def open_cable(device: str | os.PathLike[str]) -> Iterator["Cable"]:
    """Open the serial port, and find the baud rate at which the board answers."""
    try:
        port = serial.Serial(os.fspath(device), timeout=0.02, write_timeout=3, exclusive=True)
    except serial.SerialException as error:
        raise LinkError(
            f"cannot use {device} as a serial port: {error.strerror or error}"
        ) from None
    with port:
        # An FTDI bridge delays a short response by up to 16 ms. Only Linux can shorten that.
        with suppress(ValueError, AttributeError, NotImplementedError):
            port.set_low_latency_mode(True)
        cable = Cable(port)
        cable.find_baud()
        yield cable


class Cable:
    """A `Bus` over a serial port.

    It works in rounds. A round sends a batch of unanswered frames back to back, and then collects
    their responses.
    """

    def __init__(self, port: serial.Serial) -> None:
        self._port, self.traffic = port, Traffic()

    @property
    def baud(self) -> int:
        return self._port.baudrate

    def find_baud(self) -> None:
        """Try each baud rate, with a short timeout and then a long one, until a board answers."""
        for silence_seconds in SILENCE_SECONDS / 8, SILENCE_SECONDS:
            for baud in frames.BAUDS:
                # Not every bridge can be set to every rate.
                with suppress(ValueError, serial.SerialException):
                    self._port.baudrate = baud
                    if any(self._round(_ENDS, silence_seconds)[0]):
                        return
        raise LinkError(
            f"no board answers on {self._port.name}: check the port and the cable, and that the "
            "board has been programmed by `systolic build --program`, without --self-test"
        )

    def wait(self, cycles: int) -> None:
        """Return at once, because no job lasts much longer than a round trip on the cable."""

    def run(self, bursts: Sequence[Burst]) -> list[bytes]:
        """Perform the bursts, and return the data of each. Raises `LinkError` if retries fail."""
        parts = [bytearray(burst.data) for burst in bursts]
        pending = {
            (index, start): replace(
                burst, address=burst.address + start, data=burst.data[start:][: frames.MAX_BYTES]
            )
            for index, burst in enumerate(bursts)
            for start in range(0, len(burst.data), frames.MAX_BYTES)
        }
        silent = fruitless = 0
        while pending:
            batch = dict(islice(pending.items(), _FRAMES_PER_ROUND))
            answers, was_heard = self._round(list(batch.values()), SILENCE_SECONDS)
            for (index, start), data in zip(batch, answers, strict=True):
                if data is not None:
                    parts[index][start : start + len(data)] = data
                    del pending[index, start]
            self.traffic.retries += answers.count(None)
            silent = 0 if was_heard else silent + 1
            fruitless = 0 if any(answers) else fruitless + 1
            if silent == _SILENT_ROUNDS:
                raise LinkError(f"the board on {self._port.name} has stopped answering")
            if fruitless == _FRUITLESS_ROUNDS:
                raise LinkError(
                    f"the link on {self._port.name} damages too many bytes: "
                    f"{fruitless} tries in a row failed. Check the cable"
                )
        return [bytes(part) for part in parts]

    def _round(self, batch: list[Burst], silence_seconds: float) -> tuple[list[bytes | None], bool]:
        """Send one frame for each burst, preceded by its setup write where that changes.

        Returns each burst's data, or None if it or its setup had no valid response, and whether the
        board responded at all.
        """
        sent: list[Burst] = []
        needs, setup, setup_index = [], None, 0
        for burst in batch:
            if burst.setup not in (None, setup):
                setup, setup_index = burst.setup, len(sent)
                sent.append(burst.setup)
            needs.append((setup_index if burst.setup else len(sent), len(sent)))
            sent.append(burst)
        sent += _ENDS

        mark = secrets.token_bytes(frames.TAG_BYTES - 1)
        tags = [mark + bytes([index]) for index in range(len(sent))]
        message = b"".join(
            frames.request(burst.address, burst.data, tag, write=burst.write)
            for burst, tag in zip(sent, tags, strict=True)
        )
        try:
            heard = self._exchange(
                message + bytes([frames.FLAG]) * frames.LAG_BYTES, tags, silence_seconds
            )
        except OSError as error:
            raise LinkError(f"lost the board on {self._port.name}: {error}") from None
        self.traffic.frames += len(sent)
        answers = [
            frames.answer(heard, burst.data, tag, write=burst.write)
            for burst, tag in zip(sent, tags, strict=True)
        ]
        return [answers[first] and answers[own] for first, own in needs], mark in heard

    def _exchange(self, message: bytes, tags: list[bytes], silence_seconds: float) -> bytes:
        """Send `message`, and return the bytes received until an end marker or a timeout."""
        port, heard, mark = self._port, bytearray(), tags[0][:-1]
        for start in range(0, len(message), _CHUNK_BYTES):
            port.write(message[start:][:_CHUNK_BYTES])
            heard += port.read(port.in_waiting)
        marks, deadline = -1, 0.0
        while not any(tag in heard for tag in tags[-len(_ENDS) :]):
            if marks < (marks := heard.count(mark)):
                deadline = time.monotonic() + silence_seconds
            elif time.monotonic() > deadline:
                break
            heard += port.read(port.in_waiting or 1)
        self.traffic.bytes_sent += len(message)
        self.traffic.bytes_received += len(heard)
        return bytes(heard)
