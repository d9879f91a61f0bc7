"""What --show adds to the rich report, region by region.

The timeline has a row for each op of the new order, and a character for each cycle:

    12  %x = pto.vlds %in[%i]     load 0     S=====---
    13  %y = pto.vexp %x, %all    compute 1        S============---

`S` is its start, `=` lasts until its result is forwarded, and `-` until it ends.
"""

from collections.abc import Iterator

from rich.console import Console, ConsoleOptions, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from ptosched.ir.diagnostics import printable
from ptosched.report.schedule import facts
from ptosched.sched.instr import Instr
from ptosched.sched.result import RegionResult

_LABEL_WIDTH = 30


def details(region: RegionResult, show: frozenset[str]) -> Iterator[RenderableType]:
    place, bounds = "lines {}-{}".format(*facts.lines(region)), region.problem.region
    yield ""
    about = f"  from {bounds.before} to {bounds.after}; order: {region.strategy}"
    yield Text.assemble("  ", (place, "bold"), (printable(about), "dim"))
    for name, view in (("edges", _edges), ("timeline", _Timeline), ("pressure", _pressure)):
        if name in show:
            yield Padding(view(region), (1, 0, 0, 4), expand=False)


def _table(*headings: str) -> Table:
    return Table(*headings, box=None, pad_edge=False, header_style="underline")


def _op(instr: Instr) -> Text:
    text = Text(printable(f"{instr.line:>4} {' '.join(facts.label(instr).split())}"), no_wrap=True)
    text.truncate(_LABEL_WIDTH, overflow="ellipsis")
    return text


def _edges(region: RegionResult) -> Table:
    table, instrs = _table("from", "to", "kind", "latency", "reason"), region.problem.instrs
    for first, second, kind, latency, reason in region.problem.graph.edges:
        ends = (Text(printable(f"{instrs[n].line} {instrs[n].name}")) for n in (first, second))
        table.add_row(*ends, kind, str(latency), Text(printable(reason)))
    return table


class _Timeline:
    """Drawn to fit the width that there is, with several cycles to a character if need be."""

    def __init__(self, region: RegionResult) -> None:
        self._rows = list(facts.issued(region, region.after.steps))

    def __rich_console__(self, _console: Console, options: ConsoleOptions) -> Iterator[Text]:
        rows = self._rows
        units = [facts.unit_name(instr.sched_class, step) for step, instr in rows]
        margin = _LABEL_WIDTH + max(map(len, units), default=0) + 2
        first = min((step.cycle for step, _ in rows), default=0)
        last = max((step.cycle + instr.sched_class.latency for step, instr in rows), default=0)
        scale = (last - first) // max(options.max_width - margin - 1, 1) + 1
        legend = "S starts, = until forwarded, - until done"
        yield Text(f"from cycle {first}, {scale} to a character: {legend}", "dim")
        for (step, instr), unit in zip(rows, units, strict=True):
            sched_class = instr.sched_class
            start, forwarded, end = (
                (step.cycle - first + cycles) // scale
                for cycles in (0, sched_class.forward, sched_class.latency)
            )
            row = _op(instr)
            row.pad_right(_LABEL_WIDTH + 1 - row.cell_len)
            row.append(printable(unit).ljust(margin - _LABEL_WIDTH - 1 + start))
            yield row.append("S".ljust(forwarded - start, "=").ljust(end - start, "-"), "cyan")


def _pressure(region: RegionResult) -> Table:
    """Of the new order, with the heuristic that picked each op."""
    trial, limits = region.after, region.problem.limits
    sets = [
        (i, name) for i, name in enumerate(trial.lifetimes.sets) if name in limits or not limits
    ]
    table = _table("op", *(printable(name) for _, name in sets), "picked by")
    for node, pressure in zip(trial.order, trial.pressure[1:], strict=True):
        counts = (
            Text(
                str(pressure[i]), "bold red" if pressure[i] > limits.get(name, pressure[i]) else ""
            )
            for i, name in sets
        )
        table.add_row(_op(region.problem.instrs[node]), *counts, region.reasons.get(node, ""))
    return table
