"""The views of the waits in AMDGPU assembly."""

from collections import Counter
from collections.abc import Iterator
from itertools import accumulate

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from ptosched.ir.diagnostics import printable
from ptosched.passes.asm.section import FindingKind, FunctionWaits, Run, Status, WaitsSection
from ptosched.report.perfetto import Arrow, Sample, Slice, Timeline
from ptosched.report.views import Views, no_picture, plain_table

# For a terminal.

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


def _rich(section: WaitsSection, show: frozenset[str]) -> Iterator[RenderableType]:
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


def _figures(function: FunctionWaits) -> Table:
    before, after = _counts(function.before), _counts(function.after)
    keys = [k for k in _HEADINGS if k not in ("wait_states", "agprs") or before[k] or after[k]]
    table = plain_table()
    table.add_column()
    for key in keys:
        table.add_column(_HEADINGS[key], justify="right")
    table.add_row("before", *(str(before[key]) for key in keys))
    if function.status in ("scheduled", "repaired"):
        gains = {key for key in ("cycles", "stall_cycles") if after[key] < before[key]}
        table.add_row("after", *(Text(str(after[k]), "green" if k in gains else "") for k in keys))
    return table


def _stalls(run: Run) -> Table:
    table = plain_table()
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
    table = plain_table()
    table.add_column("Line", justify="right")
    table.add_column("In the input", no_wrap=True)
    table.add_column("", overflow="fold")
    for kind, (name, colour) in _FINDINGS.items():
        found = [finding for finding in function.findings if finding.kind == kind]
        shown = found[:_MOST_ROWS] if kind == "needless-wait" else found
        for _, line, message, cause in shown:
            text = printable(f"{message} (line {cause})" if cause else message)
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
        yield Text(
            f"{moment:<11}" + "".join("#" if 2 * cycles < scale else "." for cycles in waiting)
        )
        flying: dict[str, list[int]] = {}
        for access in run.accesses:
            row = flying.setdefault(access.counter, [0] * columns)
            for column in range(access.start // scale, -(-access.end // scale)):
                row[column] += 1
        for counter, row in sorted(flying.items()):
            yield Text(f"  {counter:<9}" + "".join(" 123456789+"[min(n, 10)] for n in row), "cyan")


# As `key=value` lines.


def _text(section: WaitsSection) -> Iterator[str]:
    for function in section.functions:
        form = "allocated" if function.is_allocated else "vreg"
        yield (
            f"waits: function={function.name} target={function.target}"
            f" wave={function.wave_size} form={form} status={function.status}"
        )
        before, after = _counts(function.before), _counts(function.after)
        yield "waits: " + " ".join(f"{key}={before[key]}->{after[key]}" for key in before)
        for kind, line, message, cause in function.findings:
            place = f"line={line} cause={cause}" if cause else f"line={line}"
            yield f"waits: {kind} {place}: {message}"


# As JSON.


def _json(section: WaitsSection) -> dict[str, object]:
    return {"applied": section.applied, "functions": list(map(_function_json, section.functions))}


def _counts(run: Run) -> dict[str, int]:
    return {
        "cycles": run.cycles,
        "stall_cycles": run.stall_cycles,
        "waits": len(run.stalls),
        "wait_states": run.padding,
        "vgprs": run.registers.vector,
        "agprs": run.registers.accumulator,
        "sgprs": run.registers.scalar,
        "occupancy": run.registers.occupancy,
    }


def _function_json(function: FunctionWaits) -> dict[str, object]:
    return {
        "name": function.name,
        "line": function.line,
        "target": function.target,
        "wave_size": function.wave_size,
        "allocated": function.is_allocated,
        "status": function.status,
        "before": _run(function.before),
        "after": _run(function.after),
        "findings": [
            {"kind": kind, "line": line, "message": message, "cause_line": cause or None}
            for kind, line, message, cause in function.findings
        ],
    }


def _run(run: Run) -> dict[str, object]:
    stalls = [
        {
            "line": stall.line or None,
            "wait": stall.text,
            "cycles": stall.cycles,
            "access_line": None if stall.access is None else run.accesses[stall.access].line,
        }
        for stall in run.stalls
        if stall.cycles
    ]
    return {**_counts(run), "stalls": stalls}


# As timelines: each access on its counter, and the wave waiting for it.


def _trace(section: WaitsSection) -> Iterator[Timeline]:
    for function in section.functions:
        for moment, run in (("before", function.before), ("after", function.after)):
            yield _run_timeline(
                f"{function.name}: waits {moment}, {run.cycles} simulated cycles", run
            )


def _run_timeline(title: str, run: Run) -> Timeline:
    slices = [
        Slice(
            access.counter,
            access.text,
            access.start,
            access.end - access.start,
            {"line": access.line},
        )
        for access in run.accesses
    ]
    arrows, running_since = [], 0
    for stall in run.stalls:
        if stall.start > running_since:
            slices.append(Slice("wave", "runs", running_since, stall.start - running_since))
        if stall.access is not None and stall.cycles:
            arrows.append(Arrow("waits for", stall.access, len(slices)))
        details = {"line": stall.line or "new", "stall": stall.cycles}
        slices.append(Slice("wave", stall.text, stall.start, stall.cycles + 1, details))
        running_since = stall.start + stall.cycles + 1
    if run.cycles > running_since:
        slices.append(Slice("wave", "runs to its end", running_since, run.cycles - running_since))
    return Timeline(title, slices, list(_in_flight(run)), arrows)


def _in_flight(run: Run) -> Iterator[Sample]:
    changes: dict[str, Counter[int]] = {}
    for access in run.accesses:
        change = changes.setdefault(access.counter, Counter())
        change[access.start] += 1
        change[access.end] -= 1
    for counter, change in changes.items():
        times = sorted(change)
        for time, value in zip(times, accumulate(change[time] for time in times), strict=True):
            yield Sample(f"{counter} in flight", time, value)


VIEWS = Views(rich=_rich, text=_text, json=_json, dot=no_picture, trace=_trace)
