"""Output files appear whole or not at all."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from .hdl.errors import InputError


def check_folder(path: Path) -> None:
    if path.exists() and not path.is_dir():
        raise InputError(f"cannot write in {path}: it is not a folder")


@contextmanager
def staged(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` if the block ends well, and otherwise vanishes."""
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        raise InputError(f"cannot write {path}: it is not a regular file")
    try:
        folder = tempfile.TemporaryDirectory(prefix=".systolic-", dir=target.parent)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
    with folder:
        draft = Path(folder.name, target.name)
        with draft.open("wb") as file:
            yield file
        if target.exists():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
