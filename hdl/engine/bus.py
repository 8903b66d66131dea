"""The signatures of AXI4 and AXI4-Lite ports."""

from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ..shells import AXI_BUS_BYTES


def _channels(**channels: dict[str, int]) -> wiring.Signature:
    """As a manager sees them. It drives all channels but R and B."""
    members: dict[str, wiring.Member] = {}
    for channel, fields in channels.items():
        forward, back = (In, Out) if channel in "rb" else (Out, In)
        members |= {channel + name: forward(bits) for name, bits in (fields | {"valid": 1}).items()}
        members[channel + "ready"] = back(1)
    return wiring.Signature(members)


def axi4(bus_bytes: int, address_bits: int = 32) -> wiring.Signature:
    # A bus past AXI's 128 bytes, which only simulation allows, needs a fourth bit of size.
    size = 3 + (bus_bytes > max(AXI_BUS_BYTES))
    address = {
        "id": 1,
        "addr": address_bits,
        "len": 8,
        "size": size,
        "burst": 2,
        "cache": 4,
        "prot": 3,
    }
    beat = {"data": 8 * bus_bytes, "last": 1}
    response = {"id": 1, "resp": 2}
    return _channels(
        ar=address, r=beat | response, aw=address, w=beat | {"strb": bus_bytes}, b=response
    )


def axi4_lite(address_bits: int = 8) -> wiring.Signature:
    return _channels(
        ar={"addr": address_bits, "prot": 3},
        r={"data": 32, "resp": 2},
        aw={"addr": address_bits, "prot": 3},
        w={"data": 32, "strb": 4},
        b={"resp": 2},
    )
