"""What is installed: the versions that a report records, and the optional extras."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.metadata import version

from .hdl.errors import InputError

# Each lookup parses a package's metadata, which takes as long as an estimate.
_version = cache(version)


def versions(*tools: str) -> dict[str, str]:
    return {name: _version(name) for name in ("systolic", "amaranth", *tools)}


@contextmanager
def needing_extra(extra: str) -> Iterator[None]:
    """Turn a failed import into advice to install the extra."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(f"this needs {error.name}: pip install 'systolic[{extra}]'") from None
