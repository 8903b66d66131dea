"""The versions that a report records."""

from importlib.metadata import version


def versions(*tools: str) -> dict[str, str]:
    return {name: version(name) for name in ("systolic", "amaranth", *tools)}
