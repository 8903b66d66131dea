"""A LiteX SoC for the ULX3S: a VexRiscv and a systolic engine that share the board's SDRAM."""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import click
import numpy as np
from amaranth.lib.wiring import Out
from litedram.frontend.axi import LiteDRAMAXI2Native
from litedram.modules import MT48LC16M16
from litedram.phy import GENSDRPHY
from litedram.phy.model import SDRAMPHYModel
from litex.build.generic_platform import IOStandard, Pins, Subsignal
from litex.build.io import CRG
from litex.build.sim import SimPlatform
from litex.build.sim.config import SimConfig
from litex.soc.integration.builder import Builder
from litex.soc.integration.soc import SoCRegion
from litex.soc.integration.soc_core import SoCCore
from litex.soc.interconnect.axi import AXIInterface, AXILiteInterface
from litex_boards.platforms import radiona_ulx3s
from litex_boards.targets.radiona_ulx3s import _CRG as BoardClocks
from migen import ClockSignal, Finish, If, Instance, ResetSignal, Signal

from systolic.export.files import export_verilog
from systolic.hdl.engine.bus import axi4, axi4_lite

CLOCK_HZ = 50_000_000
# The SDRAM is 16 bits wide, and moves a word a cycle.
BUS_BYTES = 2
ENGINE = {"board": "ulx3s-85f", "size": "16x8", "scratchpad": "80KiB", "bandwidth": BUS_BYTES}
# The large product is of two square matrices, and its sums are divided to give int8 results.
SIDE, DIVISOR = 256, 2048
SIMULATION_LIMIT_CYCLES = 10_000_000
SCRIPTS = Path(sysconfig.get_path("scripts"))


def ports(prefix, signature, bus):
    """`Instance` arguments that join one of the engine's AXI ports to a LiteX bus."""
    for name, member in signature.members.items():
        channel = name[:2] if name.startswith("a") else name[0]
        signal = getattr(getattr(bus, channel), name.removeprefix(channel))
        direction = Instance.Output if member.flow is Out else Instance.Input
        yield direction(f"{prefix}_{name}", signal)


def checksum():
    """The checksum of matmul.c's large product, from the same random operands."""
    seed, words, total = 1, [], 0
    for _ in range(2 * SIDE * SIDE // 4):
        seed = (seed * 1664525 + 1013904223) % 2**32
        words.append(seed ^ seed >> 16)
    a, b = np.array(words, "<u4").view(np.int8).reshape(2, SIDE, SIDE).astype(int)
    results = np.rint(a @ b / DIVISOR).clip(-128, 127).astype(np.int8)
    for word in results.ravel().view("<u4").tolist():
        total = (total * 31 + word) % 2**32
    return total


class SoC(SoCCore):
    """All that the board and its simulation share. They differ in clocks, UART and SDRAM PHY."""

    def __init__(self, platform, clocks, uart_name, phy, folder):
        self.crg, self.sdrphy = clocks, phy
        super().__init__(
            platform,
            CLOCK_HZ,
            cpu_type="vexriscv",
            integrated_rom_size=0xC000,
            uart_name=uart_name,
            timer_uptime=True,
        )
        self.add_sdram(phy=phy, module=MT48LC16M16(CLOCK_HZ, "1:1"), l2_cache_size=1024)

        # An SDRAM port of the engine's own: its transfers pass neither of the CPU's caches.
        dma = AXIInterface(data_width=8 * BUS_BYTES)
        port = self.sdram.crossbar.get_port(data_width=dma.data_width)
        self.dma = LiteDRAMAXI2Native(dma, port, base_address=self.mem_map["main_ram"])

        registers = AXILiteInterface()
        self.bus.add_slave("engine", registers, SoCRegion(size=0x100, cached=False))

        for name, value in {"SIDE": SIDE, "DIVISOR": DIVISOR, "CHECKSUM": checksum()}.items():
            self.add_constant(f"MATMUL_{name}", value)

        engine = export_verilog(folder / "engine", **ENGINE)
        self.engine_files = engine["files"]
        platform.add_source(self.engine_files["design_file"])
        self.specials += Instance(
            engine["top"],
            *ports("m_axi", axi4(BUS_BYTES), dma),
            *ports("s_axil", axi4_lite().flip(), registers),
            i_clk=ClockSignal(),
            i_rst=ResetSignal(),
        )

    def generate(self, folder, **options):
        """Compile the BIOS with `matmul.c` in it, and write the gateware and its build script."""
        builder = Builder(self, output_dir=folder, bios_console="lite")
        builder.add_software_package("libmatmul", str(Path(__file__).resolve().parent))
        builder.add_software_library("libmatmul")
        builder.build(**options)
        return Path(builder.gateware_dir)


output_option = click.option(
    "-o",
    "--output",
    "folder",
    type=click.Path(file_okay=False, resolve_path=True, path_type=Path),
    default=lambda: f"build/litex/{click.get_current_context().info_name}",
    help="The folder to build in, if not build/litex/COMMAND.",
)


@click.group(help=__doc__)
def main():
    # LiteX looks for Meson, Ninja and its own Python on the path.
    os.environ["PATH"] = f"{SCRIPTS}{os.pathsep}{os.environ['PATH']}"


@main.command()
@output_option
def simulate(folder):
    """Run in Verilator. The status is 0 only if the program prints PASS."""
    serial = [
        Subsignal(f"{end}_{name}", Pins(bits))
        for end in ("source", "sink")
        for name, bits in (("valid", 1), ("ready", 1), ("data", 8))
    ]
    platform = SimPlatform("SIM", [("sys_clk", 0, Pins(1)), ("serial", 0, *serial)])
    phy = SDRAMPHYModel(MT48LC16M16(CLOCK_HZ, "1:1"), data_width=16, clk_freq=CLOCK_HZ)
    soc = SoC(platform, CRG(platform.request("sys_clk")), "sim", phy, folder)
    platform.add_source(soc.engine_files["models"])
    # The BIOS's tests of its ROM and of 2 MiB of SDRAM would take most of the run.
    soc.add_config("BIOS_NO_CRC")
    soc.add_constant("SDRAM_TEST_DISABLE")
    cycles = Signal(32)
    soc.sync += cycles.eq(cycles + 1), If(cycles == SIMULATION_LIMIT_CYCLES, Finish())

    config = SimConfig(default_clk="sys_clk")
    config.add_module("serial2console", "serial")
    gateware = soc.generate(
        folder, run=False, sim_config=config, opt_level="O1", jobs=os.cpu_count()
    )
    # LiteX's own runner neither shows us the console nor passes on a failure.
    subprocess.run(["bash", "build_sim.sh"], cwd=gateware, check=True)
    with subprocess.Popen(
        gateware / "obj_dir/Vsim", cwd=gateware, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as simulator:
        try:
            for raw in simulator.stdout:
                print(line := raw.decode().strip(), flush=True)
                if line.startswith(("PASS", "FAIL")):
                    sys.exit(0 if line.startswith("PASS") else 1)
        finally:
            simulator.kill()
    sys.exit("FAIL: the simulation ended without a verdict")


@main.command()
@output_option
def bitstream(folder):
    """Build for the ULX3S-85F. The status is 0 only if timing is met."""
    platform = radiona_ulx3s.Platform(device="LFE5U-85F")
    phy = GENSDRPHY(platform.request("sdram"), CLOCK_HZ)
    soc = SoC(platform, BoardClocks(platform, CLOCK_HZ), "serial", phy, folder)
    # Unless wifi_gpio0 is high, the ESP32 can load a bitstream of its own. `BoardClocks` drives
    # that net on F1, where it is from v3.1 of the board. Up to v3.0 it is on L2.
    platform.add_extension([("wifi_gpio0", 1, Pins("L2"), IOStandard("LVCMOS33"))])
    soc.comb += platform.request("wifi_gpio0", 1).eq(1)

    # LiteX calls the tools by their native names.
    (tools := folder / "tools").mkdir(exist_ok=True)
    for tool in "yosys", "nextpnr-ecp5", "ecppack":
        (tools / tool).unlink(missing_ok=True)
        (tools / tool).symlink_to(SCRIPTS / f"yowasp-{tool}")
    os.environ["PATH"] = f"{tools}{os.pathsep}{os.environ['PATH']}"
    gateware = soc.generate(folder, nowidelut=True, timingstrict=True, seed=1)
    print(f"Wrote {gateware / platform.name}.bit")


if __name__ == "__main__":
    main()
