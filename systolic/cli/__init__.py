"""The command line. Each command imports what it needs, so that the others start quickly."""

import os
import sys
import warnings
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from typing import Any

import click

from . import energy, failures, hardware, products, workloads

_COMMANDS = [
    *(products.demo, products.run, products.compare),
    *(energy.power, energy.roofline),
    *(workloads.estimate, workloads.sweep, workloads.infer),
    *(hardware.verilog, hardware.compile_, hardware.build, hardware.boards, hardware.serve),
]


def _guarded(callback: Callable[..., None]) -> Callable[..., None]:
    """Only `show` writes to standard output, so a user's Python file cannot spoil --json."""

    def run(**given: Any) -> None:
        # Imported here, so that --help starts sooner.
        import logging

        notes = logging.StreamHandler()
        notes.setFormatter(logging.Formatter("systolic: %(message)s"))
        logging.getLogger("systolic").handlers = [notes]
        failures.reserve_blas_memory()
        stdout = sys.stdout
        if stdout is sys.__stdout__ and stdout:
            # The descriptor is redirected too, because child processes inherit it.
            stdout = os.fdopen(os.dup(1), "w", encoding=stdout.encoding, errors=stdout.errors)
            os.dup2(2, 1)
        click.get_current_context().meta["stdout"] = stdout
        with redirect_stdout(sys.stderr):
            callback(**given)

    return run


for _command in _COMMANDS:
    assert _command.callback
    _command.callback = _guarded(_command.callback)


@click.group(commands=_COMMANDS, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="systolic")
def systolic() -> None:
    """A systolic matrix multiplier: simulate it, read its bill, export it, build it."""


def main() -> None:
    """A wrong product exits with status 1, a mistake with 2 and one line, and a crash with 3."""
    failures.catch_termination()
    try:
        systolic(prog_name="systolic", standalone_mode=False)
    except BaseException as error:
        # Amaranth would warn of each module that the failure left unused.
        warnings.simplefilter("ignore")
        message, status = failures.explained(error)
        with suppress(OSError):
            click.echo(message, err=True)
        sys.exit(status)
