"""Each design is compiled once: its machine code is kept in memory and on disk."""

from collections.abc import Callable
from functools import lru_cache

from ..hdl.design import Design
from .cache import remembered
from .compiler.program import Program, host_cpu
from .netlist.graph import Module


def as_simulated(design: Design) -> Design:
    # A linked engine reports its `max_k`, so rounding that up would change its gateware.
    return design if design.is_linked else design.rounded_up()


@lru_cache(maxsize=2)
def netlist(design: Design) -> Module:
    # Imported here, so that a warm start does not pay for Amaranth.
    from ..hdl.gateware import gateware_of
    from .netlist.elaborate import netlist_of

    return netlist_of(gateware_of(design))


def compiled(design: Design) -> Program:
    return _compiled(as_simulated(design))


@lru_cache(maxsize=32)
def _compiled(design: Design) -> Program:
    mostly_idle = design.is_linked
    return cached_program(lambda: netlist(design), design, mostly_idle=mostly_idle)


def cached_program(top: Callable[[], Module], *depends_on: object, mostly_idle: bool) -> Program:
    """Compile `top()`, which may depend only on `hdl` and `depends_on`, or load it from cache."""

    def build() -> Program:
        from .compiler.generate import compile_netlist

        return compile_netlist(top(), mostly_idle=mostly_idle)

    return remembered("program", build, *depends_on, host_cpu())
