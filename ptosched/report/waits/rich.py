"""The waits report for a terminal."""

from collections.abc import Iterator

from rich import box
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from ptosched.amdgpu.section import FindingKind, FunctionWaits, Run, Status, WaitsSection
from ptosched.ir.diagnostics import printable
from ptosched.report.waits.json import figures

_MOST_ROWS = 5
_BAR_WIDTH = 60
# What --sched=on did, what it would do, and the colour.
_STATUSES: dict[Status, tuple[str, str, str]] = {
    "scheduled": ("scheduled and checked", "can be made faster", "green"),
    "repaired": ("mended, scheduled and checked", "has faults that --sched=on mends", "yellow"),
    "no-gain": ("unchanged, since no order is faster", "no faster order was found", "dim"),
    "left-alone": ("left as it is", "would be left as it is", "yellow"),
    "check-failed": ("unchanged, since the result failed its check", "would fail its check", "red"),
}
_FINDINGS: dict[FindingKind, tuple[str, str]] = {
    "missing-wait": ("missing wait", "red"),
    "hazard": ("hazard", "red"),
    "left-alone": ("left alone", "yellow"),
    "needless-wait": ("needless wait", "dim"),
}
_HEADINGS = {
    "cycles": "Cycles",
    "stall_cycles": "Waiting",
    "waits": "Waits",
    "wait_states": "Nops",
    "vgprs": "VGPRs",
    "agprs": "AGPRs",
    "sgprs": "SGPRs",
    "occupancy": "Occupancy",
}


def render(section: WaitsSection, show: frozenset[str]) -> Iterator[RenderableType]:
    for position, function in enumerate(section.functions):
        if position:
            yield Text()
        done, possible, colour = _STATUSES[function.status]
        form = "allocated" if function.is_allocated else "virtual registers"
        yield Text.assemble(
            (printable(f"Waits in {function.name}"), "bold"),
            f" ({function.target}, wave{function.wave_size}, {form}): ",
            (done if section.applied else possible, colour),
        )
        yield Text()
        yield _figures(function)
        if function.before.stall_cycles:
            yield Text()
            yield _stalls(function.before)
        if function.findings:
            yield Text()
            yield _findings(function)
        if "timeline" in show:
            yield Text()
            yield from _timeline(function)
    if section.functions:
        yield Text()
        yield Text("Cycles are simulated: one wave, once from top to bottom.", "dim")


def _table() -> Table:
    return Table(box=box.SIMPLE_HEAD, show_edge=False)


def _figures(function: FunctionWaits) -> Table:
    before, after = figures(function.before), figures(function.after)
    keys = [k for k in _HEADINGS if k not in ("wait_states", "agprs") or before[k] or after[k]]
    table = _table()
    table.add_column()
    for key in keys:
        table.add_column(_HEADINGS[key], justify="right")
    table.add_row("before", *(str(before[key]) for key in keys))
    if function.status in ("scheduled", "repaired"):
        gains = {key for key in ("cycles", "stall_cycles") if after[key] < before[key]}
        table.add_row("after", *(Text(str(after[k]), "green" * (k in gains)) for k in keys))
    return table


def _stalls(run: Run) -> Table:
    table = _table()
    table.add_column("Line", justify="right")
    table.add_column("Longest waits of the input", overflow="fold")
    table.add_column("Cycles", justify="right")
    table.add_column("For", overflow="fold")
    longest = sorted(run.stalls, key=lambda stall: -stall.cycles)[:_MOST_ROWS]
    for stall in sorted(longest):
        if stall.cycles and stall.access is not None:
            access = run.accesses[stall.access]
            cause = printable(f"{access.text.split()[0]}, line {access.line}")
            table.add_row(
                str(stall.line), Text(printable(stall.text)), str(stall.cycles), Text(cause)
            )
    return table


def _findings(function: FunctionWaits) -> Table:
    table = _table()
    table.add_column("Line", justify="right")
    table.add_column("In the input", no_wrap=True)
    table.add_column("", overflow="fold")
    for kind, (name, colour) in _FINDINGS.items():
        found = [finding for finding in function.findings if finding.kind == kind]
        shown = found[:_MOST_ROWS] if kind == "needless-wait" else found
        for _, line, message, cause in shown:
            text = printable(message) + f" (line {cause})" * bool(cause)
            table.add_row(str(line), Text(name, colour), Text(text))
        if len(found) > len(shown):
            more = f"and {len(found) - len(shown)} more, which --report=text lists"
            table.add_row("", Text(name, colour), more)
    return table


def _timeline(function: FunctionWaits) -> Iterator[Text]:
    scale = -(-max(function.before.cycles, function.after.cycles, 1) // _BAR_WIDTH)
    yield Text(
        f"A column is {scale} cycles: # runs, . waits, and a digit counts what is in flight.", "dim"
    )
    for moment, run in (("before", function.before), ("after", function.after)):
        columns = -(-run.cycles // scale)
        waiting = [0] * columns
        for stall in run.stalls:
            for cycle in range(stall.start, stall.start + stall.cycles):
                waiting[cycle // scale] += 1
        yield Text(f"{moment:<11}" + "".join(".#"[2 * cycles < scale] for cycles in waiting))
        flying: dict[str, list[int]] = {}
        for access in run.accesses:
            row = flying.setdefault(access.counter, [0] * columns)
            for column in range(access.start // scale, -(-access.end // scale)):
                row[column] += 1
        for counter, row in sorted(flying.items()):
            yield Text(f"  {counter:<9}" + "".join(" 123456789+"[min(n, 10)] for n in row), "cyan")
