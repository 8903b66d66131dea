"""Reports for people to read."""

from typing import Any

from rich.console import Group
from rich.table import Table
from rich.text import Text

from .result import EngineReport, Result
from .sim.bill import LEAVES_OUT, Events


def _table(*rows: tuple[str, str, str]) -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_column(no_wrap=True)
    table.add_column(justify="right", style="bold", no_wrap=True)
    table.add_column(style="dim")
    for row in rows:
        table.add_row(*map(Text, row))
    return table


def _pj(energy: float) -> str:
    return f"{energy:,.0f} pJ" if energy >= 100 else f"{energy:.3g} pJ"


def _engine_rows(engine: EngineReport, events: Events) -> list[tuple[str, str, str]]:
    counters = engine.counters
    stalls = "{load_stalls:,} for loads, {store_stalls:,} for stores, {array_stalls:,} in the array"
    memory = f"at {engine.bandwidth} bytes a cycle and a latency of {engine.latency}"
    kept = (
        f"keeping {engine.keeps.upper()} in blocks of {engine.bands}"
        if engine.keeps
        else "streaming"
    )
    return [
        ("Stalls", f"{counters['cycles'] - counters['busy_cycles']:,}", stalls.format(**counters)),
        ("Bottleneck", engine.bottleneck, memory),
        (
            "Scratchpad reads",
            f"{events.sram_reads:,}",
            f"and {events.sram_writes:,} writes, {kept}",
        ),
    ]


def bill(result: Result) -> Group:
    (m, k, n), events, energy = result.shape, result.events, result.energy
    verdict = "equals numpy's" if result.matches_numpy else "DIFFERS from numpy's"
    heading = [f"{m}×{k} by {k}×{n} on {result.design}", f"The product {verdict}."]
    if (errors := result.quantization) is not None:
        relative = "" if errors.relative_error is None else f", {errors.relative_error:.3%} overall"
        heading[1] = (
            f"The integer product {verdict}. Quantising (scales {errors.a_scale:.4g} and "
            f"{errors.b_scale:.4g}) caused an error of at most {errors.max_error:.4g}{relative}."
        )
    rate = f"{result.gmacs:,.3g} GMAC/s at {result.clock_hz / 1e6:g} MHz"
    entry = f"the last operand enters at cycle {result.last_entry_cycle:,}"
    table = _table(
        ("Reads", f"{events.dram_reads:,}", "elements, from main memory"),
        ("Hops", f"{events.hops:,}", "from cell to cell"),
        ("Multiplies", f"{result.macs:,}", f"{result.macs_per_word:,.4g} per word read"),
        ("Writes", f"{events.dram_writes:,}", "elements, to main memory"),
        ("Toggles", f"{sum(result.toggles.values()):,}", "of register bits"),
        ("Compute cycles", f"{result.compute_cycles:,}", entry),
        ("Cycles", f"{result.cycles:,}", f"{result.utilization:.1%} utilisation, {rate}"),
        *(_engine_rows(result.engine, events) if result.engine else []),
        ("", "", ""),
        ("Main memory", _pj(energy.dram), "reads and writes"),
        *[("Scratchpad", _pj(energy.sram), "reads and writes")] * bool(result.engine),
        ("Logic", _pj(energy.cells), "cells, hops and edges, from toggles"),
        ("Total", _pj(energy.total), f"{energy.total / result.macs:,.4g} pJ per multiply"),
        ("Operand movement", _pj(energy.operand_movement), "reads and hops at flat prices"),
    )
    notes = [
        f"Simulated, and priced by {result.technology.name}. Left out: {LEAVES_OUT}.",
        *(f"Assumed: {assumption}" for assumption in result.technology.assumptions),
    ]
    return Group(Text("\n".join(heading) + "\n"), table, Text("\n" + "\n".join(notes), "dim"))


def build_summary(report: dict[str, Any]) -> Table:
    usage = [
        (name, f"{count['used']:,}", f"of {count['available']:,}")
        for name, count in report["resources"].items()
    ]
    return _table(
        ("Peak", f"{report['peak_gmacs']:.2f} GMAC/s", f"{report['macs_per_cycle']} MACs a cycle"),
        ("Clock", f"{report['clock_mhz']:.2f} MHz", "from the PLL"),
        ("Fmax", f"{report['fmax_mhz']:.2f} MHz", f"by nextpnr, with seed {report['seed']}"),
        *usage,
    )
