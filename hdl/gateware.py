"""The top-level component for each kind of design."""

from collections.abc import Callable

from amaranth.lib import wiring

from .core import Core
from .design import Design
from .engine.identity import Identity
from .engine.linked import LinkedEngine
from .engine.top import Engine
from .rivals.cannon import Cannon
from .rivals.cores import Cores
from .rivals.tiled import TiledCores
from .shells import CoresShell, EngineShell, Shell, StreamShell, TiledShell, TorusShell

_GATEWARE: dict[type[Shell], Callable[[Design], wiring.Component]] = {
    StreamShell: Core,
    EngineShell: lambda design: (
        LinkedEngine(Identity(design)) if design.is_linked else Engine(design)
    ),
    TorusShell: Cannon,
    CoresShell: Cores,
    TiledShell: TiledCores,
}


def gateware_of(design: Design) -> wiring.Component:
    return _GATEWARE[type(design.shell)](design)
