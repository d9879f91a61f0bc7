"""The report for a kernel author: what is slow, why, and what scheduling gains.

--show adds details, region by region. The timeline has a row for each op of the new order,
and a character for each cycle:

    12  %x = pto.vlds %in[%i]     load 0     S=====---
    13  %y = pto.vexp %x, %all    compute 1        S============---

`S` is its start, `=` lasts until its result is forwarded, and `-` until it ends.
"""

from collections.abc import Iterator, Sequence

from rich.console import Console, ConsoleOptions, RenderableType
from rich.padding import Padding
from rich.table import Column, Table
from rich.text import Text

from ptosched.ir.diagnostics import printable
from ptosched.report.schedule import facts
from ptosched.sched.instr import Instr
from ptosched.sched.search.result import (
    FunctionResult,
    Peak,
    RegionResult,
    ScheduleSection,
    ScopeResult,
)
from ptosched.sched.timing import Bound
from ptosched.sched.timing.flow import ASSUMED_TRIPS

_REGIONS_SHOWN = 12
_NAMES_SHOWN = 12
_ROWS_SHOWN = 8


def render(section: ScheduleSection, show: frozenset[str]) -> Iterator[RenderableType]:
    for number, function in enumerate(section.functions):
        if number:
            yield ""
        yield from _function(function, section.applied, everything=bool(show))
        if show:
            for region in facts.regions(function):
                if any(instr.sched_class.slots for instr in region.problem.instrs):
                    yield from _details(region, show)


def _function(
    function: FunctionResult, applied: bool, everything: bool
) -> Iterator[RenderableType]:
    after = "scheduled" if applied else "with --sched=on"
    heading = f"  model {function.model.name}; simulated cycles, input → {after}"
    yield Text.assemble((printable(function.name), "bold"), (printable(heading), "dim"))
    regions = facts.regions(function)
    if function.scopes:
        yield _indented(_scopes(function.scopes))
    shown = regions if everything else _heaviest(regions)
    if shown:
        rewritten = any(
            rewrite.kind in ("fuse", "unroll", "remat") for rewrite in function.rewrites
        )
        yield _indented(_regions(shown, "region*" if rewritten else "region"))
        if rewritten:
            yield _indented(
                Text("* reordered only; the scope's row has the rewrites too", "dim"), 0
            )
    if len(shown) < len(regions):
        hidden = f"and {len(regions) - len(shown)} smaller regions; any --show lists them all"
        yield _indented(Text(hidden, "dim"), 0)
    notes = Table.grid(Column(style="bold", no_wrap=True), Column(overflow="fold"), padding=(0, 2))
    for topic, text in _notes(function, regions, everything):
        notes.add_row(printable(topic), Text(printable(text)))
    yield _indented(notes)


def _indented(renderable: RenderableType, above: int = 1) -> Padding:
    return Padding(renderable, (above, 0, 0, 2), expand=False)


def _heaviest(regions: list[RegionResult]) -> list[RegionResult]:
    ranked = sorted(regions, key=lambda region: (-region.before.excess, -region.before.cycles))
    chosen = set(ranked[:_REGIONS_SHOWN])
    return [region for region in regions if region in chosen]


def _table(first: str, peaks: Sequence[Peak]) -> Table:
    table = Table(
        box=None, pad_edge=False, header_style="underline", collapse_padding=True, padding=(0, 2)
    )
    table.add_column(first, no_wrap=True)
    for name in ("cycles", "bound"):
        table.add_column(name, justify="right", no_wrap=True)
    table.add_column("limited by")
    for peak in _limited(peaks):
        table.add_column(printable(peak.pressure_set), justify="right", no_wrap=True)
    return table


def _scopes(scopes: Sequence[ScopeResult]) -> Table:
    table = _table("scope", max((scope.before.peaks for scope in scopes), key=len))
    for scope in scopes:
        before, after = scope.before, scope.after
        cells = _figures(before.cycles, after.cycles, after.bound, before.peaks, after.peaks)
        table.add_row(f"line {scope.line}", *cells)
    return table


def _regions(regions: Sequence[RegionResult], heading: str) -> Table:
    table = _table(heading, regions[0].before.peaks)
    for region in regions:
        before, after, trips = region.before, region.after, region.problem.timing.trips
        place = "lines {}-{}".format(*facts.lines(region))
        if trips > 1:
            place += f" x{trips}"
        table.add_row(
            place, *_figures(before.cycles, after.cycles, region.bound, before.peaks, after.peaks)
        )
    return table


def _figures(
    before: int, after: int, bound: Bound, old: Sequence[Peak], new: Sequence[Peak]
) -> Iterator[Text]:
    yield _change(before, after, "green" if after < before else "")
    yield Text(str(bound.cycles))
    over = any(peak.excess for peak in new)
    wording = {"chain": "dependences", "port": f"{bound.what} port", "issue": "issue width"}
    yield Text("registers", "bold red") if over else Text(printable(wording[bound.cause]))
    for first, second in zip(_limited(old), _limited(new), strict=True):
        style = "bold red" if second.excess else "green" if first.excess else ""
        yield _change(first.registers, second.registers, style).append(f" /{first.limit}", "dim")


def _change(before: int, after: int, style: str) -> Text:
    return Text.assemble(f"{before} → " if before != after else "", (str(after), style))


def _limited(peaks: Sequence[Peak]) -> list[Peak]:
    return [peak for peak in peaks if peak.limit is not None]


def _notes(
    function: FunctionResult, regions: Sequence[RegionResult], everything: bool
) -> Iterator[tuple[str, str]]:
    most = None if everything else _ROWS_SHOWN
    for topic, rows in (
        ("loop", list(_loops(function))),
        ("peak", list(_peaks(regions))),
        ("still over", list(_still_over(function, regions))),
        ("chain", list(_chain(regions))),
        ("copies", list(_copies(regions))),
        ("rewrite", [f"line {line}: {text}" for _, line, text in function.rewrites]),
    ):
        yield from (("" if index else topic, row) for index, row in enumerate(rows[:most]))
        if most and len(rows) > most:
            yield "", f"and {len(rows) - most} more"
    coverage = function.coverage
    counts = (f"{count} {role}" for role, count in sorted(coverage.roles.items()))
    yield "ops", ", ".join(counts) or "none"
    if coverage.unsupported or coverage.unclassified:
        yield "held in place", _some(sorted(coverage.unsupported + coverage.unclassified))
    if assumed := facts.assumed_ops(function):
        yield "assumed", f"the latency of {_some(assumed)}; any other is published"


def _loops(function: FunctionResult) -> Iterator[str]:
    for line, trips, before, after, _ in (loop for s in function.scopes for loop in s.loops()):
        count = f"run-time trips, taken as {ASSUMED_TRIPS}" if trips is None else f"{trips} trips"
        change = "" if after is None or f"{after:.1f}" == f"{before:.1f}" else f" → {after:.1f}"
        yield f"line {line}: {before:.1f}{change} cycles a trip in steady state; {count}"


def _highest(peaks: Sequence[Sequence[Peak]]) -> Iterator[Peak]:
    for of_one_set in zip(*map(_limited, peaks), strict=True):
        if (peak := max(of_one_set, key=lambda peak: peak.registers)).registers:
            yield peak


def _peaks(regions: Sequence[RegionResult]) -> Iterator[str]:
    for peak in _highest([region.before.peaks for region in regions]):
        live = _some([reg.name for reg in peak.live])
        yield f"{peak.registers} {peak.pressure_set} at line {peak.line} of the input: {live}"


def _still_over(function: FunctionResult, regions: Sequence[RegionResult]) -> Iterator[str]:
    final = [scope.after.peaks for scope in function.scopes if scope.after.regions]
    for peak in _highest(final or [region.after.peaks for region in regions]):
        if peak.excess:
            held = (f"{reg.name} ({reg.origin})" if reg.origin else reg.name for reg in peak.live)
            where = f"{peak.registers} {peak.pressure_set} at line {peak.line}"
            yield f"{where}, held by {', '.join(held)}"


def _chain(regions: Sequence[RegionResult]) -> Iterator[str]:
    """The critical path of the slowest region that its dependences limit."""
    bound_by_chain = [region for region in regions if region.bound.cause == "chain"]
    if slowest := max(bound_by_chain, key=lambda region: region.after.cycles, default=None):
        instrs = (slowest.problem.instrs[node] for node in slowest.problem.graph.critical_path())
        links = [f"{i.name.removeprefix('pto.')} ({i.line})" for i in instrs if i.sched_class.slots]
        if len(links) > 1:
            yield _some(links, " → ")


def _copies(regions: Sequence[RegionResult]) -> Iterator[str]:
    before, after = (sum(getattr(r, name).copies for r in regions) for name in ("before", "after"))
    if before or after:
        yield f"{_change(before, after, '')}, of values still live when an op overwrites them"


def _some(names: Sequence[str], separator: str = ", ") -> str:
    more = len(names) - _NAMES_SHOWN
    return separator.join(names[:_NAMES_SHOWN]) + (f" and {more} more" if more > 0 else "")


# What --show adds.

_LABEL_WIDTH = 30


def _details(region: RegionResult, show: frozenset[str]) -> Iterator[RenderableType]:
    place, bounds = "lines {}-{}".format(*facts.lines(region)), region.problem.region
    yield ""
    about = f"  from {bounds.before} to {bounds.after}; order: {region.strategy}"
    yield Text.assemble("  ", (place, "bold"), (printable(about), "dim"))
    for name, view in (("edges", _edges), ("timeline", _Timeline), ("pressure", _pressure)):
        if name in show:
            yield Padding(view(region), (1, 0, 0, 4), expand=False)


def _detail_table(*headings: str) -> Table:
    return Table(*headings, box=None, pad_edge=False, header_style="underline")


def _op(instr: Instr) -> Text:
    text = Text(printable(f"{instr.line:>4} {' '.join(facts.label(instr).split())}"), no_wrap=True)
    text.truncate(_LABEL_WIDTH, overflow="ellipsis")
    return text


def _edges(region: RegionResult) -> Table:
    table, instrs = _detail_table("from", "to", "kind", "latency", "reason"), region.problem.instrs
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
    table = _detail_table("op", *(printable(name) for _, name in sets), "picked by")
    for node, pressure in zip(trial.order, trial.pressure[1:], strict=True):
        counts = (
            Text(
                str(pressure[i]), "bold red" if pressure[i] > limits.get(name, pressure[i]) else ""
            )
            for i, name in sets
        )
        table.add_row(_op(region.problem.instrs[node]), *counts, region.reasons.get(node, ""))
    return table
