"""The attributes by which Vivado finds a top's interfaces, clock, reset and interrupt."""

from collections.abc import Iterable

_SIGNALS = {
    "clk": "clock:1.0 clk CLK",
    "rst": "reset:1.0 rst RST",
    "irq": "interrupt:1.0 irq INTERRUPT",
}
# Vivado reads the widths from the ports. It can tell the rest only from these parameters.
_PARAMETERS = {
    "rst": "POLARITY ACTIVE_HIGH",
    "irq": "SENSITIVITY LEVEL_HIGH",
    "s_axil_araddr": "PROTOCOL AXI4LITE",
    "m_axi_araddr": "PROTOCOL AXI4, SUPPORTS_NARROW_BURST 1, MAX_BURST_LENGTH 256, "
    "NUM_READ_OUTSTANDING 16, NUM_WRITE_OUTSTANDING 16",
}


def port_attributes(ports: Iterable[str]) -> dict[str, dict[str, str]]:
    """The attributes of `clk` and of each port. A bus's ports are named BUS_SIGNAL."""
    infos = {port: f"signal:{info}" for port, info in _SIGNALS.items()}
    buses = {}
    for port in (port for port in ports if port not in _SIGNALS):
        bus, _, signal = port.rpartition("_")
        buses[bus] = kind = "axis" if "_axis_" in bus else "aximm"
        infos[port] = f"interface:{kind}:1.0 {bus} {signal.upper()}"
    attributes = {port: {"X_INTERFACE_INFO": f"xilinx.com:{info}"} for port, info in infos.items()}
    clock = {"clk": f"ASSOCIATED_BUSIF {':'.join(buses)}, ASSOCIATED_RESET rst"}
    for port, parameters in (_PARAMETERS | clock).items():
        if port in attributes:
            attributes[port]["X_INTERFACE_PARAMETER"] = parameters
    return attributes
