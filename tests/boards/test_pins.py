"""The pins that a build drives, as its constraints and its netlist show them."""

import json
import re
from dataclasses import replace

import pytest

from systolic.boards import tools
from systolic.boards.board import Pin
from systolic.boards.catalog import BOARDS
from systolic.boards.flow import Build
from systolic.compiler.linked_job import self_test_program


@pytest.fixture
def outputs(tmp_path, monkeypatch):
    """Elaborates a small ECP5 build. Returns its output pads' levels by site: 0, 1 or "logic"."""

    def stop_before_synthesis(work, family, stage):
        raise InterruptedError

    def outputs(board, *, self_test=False):
        monkeypatch.setattr(tools, "run_build", stop_before_synthesis)
        design = board.adapted(rows=1, cols=1)
        program = self_test_program(design) if self_test else b""
        build = Build(board=board, design=design, folder=tmp_path, seed=1, self_test=program)
        with pytest.raises(InterruptedError):
            build.run()
        script = "read_rtlil top.il; proc; flatten; opt_expr; opt_clean; write_json top.json"
        assert tools.run_tool(build.work, ["yosys", "-q", "-p", script])
        top = json.loads((build.work / "top.json").read_text())["modules"]["top"]
        located = re.findall(
            r'LOCATE COMP "(.*)" SITE "(.*)"', (build.work / "top.lpf").read_text()
        )
        sites = {top["ports"][port]["bits"][0]: site for port, site in located}
        pads = [cell["connections"] for cell in top["cells"].values() if cell["type"] == "OBZ"]
        assert all(pad["T"] == ["0"] for pad in pads)
        return {sites[pad["O"][0]]: {"0": 0, "1": 1}.get(pad["I"][0], "logic") for pad in pads}

    return outputs


@pytest.mark.parametrize("name", [name for name in BOARDS if name.startswith("ulx3s")])
def test_a_ulx3s_drives_wifi_gpio0_high_on_every_revision(outputs, name):
    assert outputs(BOARDS[name]) == {"L2": 1, "F1": 1, "L4": "logic"}


def test_a_ulx3s_self_test_drives_wifi_gpio0_high(outputs):
    pads = outputs(BOARDS["ulx3s-25f"], self_test=True)
    assert pads == {"L2": 1, "F1": 1, "B2": "logic", "C1": "logic"}


def test_a_high_pin_is_high_even_if_it_is_declared_active_low(outputs):
    board = replace(BOARDS["ulx3s-25f"], high_pins=(Pin("program"),))
    assert outputs(board) == {"M4": 1, "L4": "logic"}


def test_a_self_test_drives_two_colours_of_one_rgb_led(outputs):
    assert outputs(BOARDS["ecpix5-45f"], self_test=True) == {"R21": "logic", "T23": "logic"}
