"""The exported engine's Fmax on an ECP5-25F of speed grade 6, with a register on every port.

The chip has too few pins for AXI, so the inputs come from a shift register, and the outputs are
folded into another. The arguments are the rows to build. With none, it builds them all.
Synthesis is as in `systolic build`, or with `--plain` it is `synth_ecp5 -nowidelut` alone.
"""

import argparse
import json
import re
import shutil
from pathlib import Path

from systolic.boards import tools
from systolic.boards.catalog import BOARDS
from systolic.export.files import export_verilog

FOLDER = Path("build/bench").resolve()
BOARD = BOARDS["ulx3s-25f"]
_PORTABLE = {"dataflow": "ws", "multiplier": "lut", "bandwidth": 4, "scratchpad": "20KiB"}
# The options of `systolic verilog`, and the clock to ask for, in MHz.
DESIGNS = {
    "primitives": ({"board": BOARD.name, "size": "16x8"}, 170.5),
    "portable": (_PORTABLE | {"size": "16x4"}, 100.5),
}


def harness(verilog: str, top: str) -> str:
    header = verilog.partition(f"module {top} ")[2].partition(");\n")[0]
    ports = re.findall(r"(input|output)\s+(?:wire|reg)?\s*(?:\[(\d+):0\])?\s*(\w+)", header)
    ends, pins = {"input": 0, "output": 0}, [".clk(clk)"]
    for way, high, name in (port for port in ports if port[2] != "clk"):
        start, ends[way] = ends[way], ends[way] + int(high or 0) + 1
        pins.append(f".{name}({way}s[{ends[way] - 1}:{start}])")
    return f"""module top (input clk, input serial_in, output serial_out);
  reg [{ends["input"] - 1}:0] chain, inputs;
  wire [{ends["output"] - 1}:0] outputs;
  reg [{ends["output"] - 1}:0] caught, folded;
  always @(posedge clk) begin
    chain <= {{chain, serial_in}};
    inputs <= inputs ^ chain;
    caught <= outputs;
    folded <= folded << 1 ^ caught;
  end
  assign serial_out = folded[{ends["output"] - 1}];
  {top} engine ({", ".join(pins)});
endmodule
"""


def routed(name: str, seed: int, *, plain: bool) -> str:
    (options, mhz), family = DESIGNS[name], BOARD.family
    folder = FOLDER / f"ip-{name}{'-plain' * plain}-{seed}"
    shutil.rmtree(folder, ignore_errors=True)
    top = export_verilog(folder, **options)["top"]
    (folder / "top.v").write_text(harness((folder / "systolic.v").read_text(), top))

    def run(*command: str) -> None:
        if not tools.run_tool(folder, list(command)):
            raise SystemExit(f"{command[0]} failed: see {folder / tools.OUTPUT}")

    first, rest = (family.synthesis_options, "") if plain else family.synthesis()
    script = f"synth_ecp5 -top top {first}; {rest}; write_json top.json".replace("\n", "; ")
    run("yosys", "-p", script, "systolic.v", "top.v")
    if not plain:
        netlist = json.loads((folder / "top.json").read_text())
        family.tighten(netlist["modules"]["top"])
        (folder / "top.json").write_text(json.dumps(netlist))
    chip = f"--25k --package CABGA381 --speed 6 --json top.json --freq {mhz} --seed {seed}"
    reports = f"--log {tools.PLACER_LOG} --sdf top.sdf {tools.timing_options(family)}"
    run("nextpnr-ecp5", *f"{chip} {reports} {family.placer_options}".split())
    used = ", ".join(f"{x.used:,}" for x in tools.usage(folder, family).values())
    return f"| {name} | {tools.fmax_hz(folder, family) / 1e6:.1f} | {used} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("designs", nargs="*")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--plain", action="store_true")
    arguments = parser.parse_args()
    print("| Export | Fmax, MHz | LUTs, FFs, block RAMs, DSPs |\n|---|---|---|")
    for design in arguments.designs or DESIGNS:
        print(routed(design, arguments.seed, plain=arguments.plain), flush=True)
