"""A systolic matrix multiplier, simulated from its netlist and priced in picojoules."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .hdl.errors import InputError
from .run.errors import MismatchError

if TYPE_CHECKING:
    from .api import compare, compile, estimate, infer, matmul, module_power, roofline, sweep
    from .run.result import BoardResult, Result

__all__ = [
    "BoardResult",
    "InputError",
    "MismatchError",
    "Result",
    "compare",
    "compile",
    "estimate",
    "infer",
    "matmul",
    "module_power",
    "roofline",
    "sweep",
]


def __getattr__(name: str) -> Any:
    """Load numpy and LLVM on first use, so that `--help` and `systolic.hdl` start without them."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    home = ".run.result" if name.endswith("Result") else ".api"
    return getattr(import_module(home, __name__), name)
