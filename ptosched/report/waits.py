"""The views of the waits in AMDGPU assembly."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from ptosched.ir.diagnostics import printable
from ptosched.passes.asm.section import (
    Access,
    FindingKind,
    FunctionWaits,
    Loop,
    Run,
    Stall,
    Status,
    Trip,
    WaitsSection,
)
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
_LIMITS = {"vgprs": "VGPRs", "sgprs": "SGPRs", "lds": "the LDS", "hardware": "the hardware"}
_CAUSES = {"port": "the matrix unit", "issue": "issue", "chain": "dependences and barriers"}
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
        yield Text()
        yield Text(_occupancy(function))
        for loop in function.loops:
            yield Text()
            yield from _loop(loop, function.status in ("scheduled", "repaired"))
        if function.before.stall_cycles and not function.loops:
            yield Text()
            run = function.before
            awaited = (s for s in run.stalls if s.cycles)
            yield _stalls([(s, run.accesses[s.access]) for s in awaited if s.access is not None])
        if function.findings:
            yield Text()
            yield _findings(function)
        if "timeline" in show:
            yield Text()
            yield from _timeline(function)
    if section.functions:
        yield Text()
        yield Text(
            "Cycles are simulated: one wave, once from top to bottom or for one trip.", "dim"
        )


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


def _occupancy(function: FunctionWaits) -> str:
    occupancy, descriptor = function.occupancy, function.descriptor
    text = f"Occupancy {occupancy.waves}, limited by {_LIMITS[occupancy.limit]}"
    if occupancy.vectors_for_more:
        text += f"; {occupancy.vectors_for_more} would allow more"
    lines = [f"{text}."]
    if occupancy.has_dynamic_lds or descriptor.lds_bytes:
        size = "sized at launch" if occupancy.has_dynamic_lds else f"{descriptor.lds_bytes} bytes"
        room = f"; over {occupancy.most_lds} bytes would cost waves" if occupancy.most_lds else ""
        lines.append(f"LDS: {size}{room}.")
    if descriptor.vector_spills or descriptor.scalar_spills or descriptor.scratch_bytes:
        lines.append(
            f"Spills: {descriptor.vector_spills or 0} VGPRs and {descriptor.scalar_spills or 0} "
            f"SGPRs; {descriptor.scratch_bytes or 0} bytes of scratch a lane."
        )
    return "\n".join(lines)


def _loop(loop: Loop, has_changed: bool) -> Iterator[RenderableType]:
    counts = [f"{loop.instructions} instructions"]
    if loop.matrix_instructions:
        counts.append(f"{loop.matrix_instructions} of them matrix")
    if loop.spill_instructions:
        counts.append(f"{loop.spill_instructions} for spills")
    title = f"Loop {loop.label}, {_place(loop.line, loop.source)}"
    yield Text.assemble((printable(title), "bold"), f": {', '.join(counts)}")
    yield Text(f"No order takes under {loop.bound.cycles} cycles, for {_CAUSES[loop.bound.cause]}.")
    yield Text()
    table = plain_table()
    table.add_column()
    headings = ["Cycles a trip", "Waiting", "Nops"]
    if loop.before.matrix_cycles:
        headings.append("Matrix unit busy")
    for heading in headings:
        table.add_column(heading, justify="right")
    for moment, trip in (("before", loop.before), ("after", loop.after))[: 2 if has_changed else 1]:
        busy = [f"{trip.matrix_cycles / trip.cycles:.0%}"] if trip.matrix_cycles else []
        table.add_row(moment, *map(str, (trip.cycles, trip.stall_cycles, trip.padding)), *busy)
    yield table
    if loop.before.stalls:
        yield Text()
        yield _stalls(loop.before.stalls)


def _place(line: int, source: str) -> str:
    return f"line {line} ({source})" if source else f"line {line}"


def _stalls(stalls: Sequence[tuple[Stall, Access]]) -> Table:
    table = plain_table()
    table.add_column("Line", justify="right")
    table.add_column("Longest waits of the input", overflow="fold")
    table.add_column("Cycles", justify="right")
    table.add_column("For", overflow="fold")
    longest = sorted(stalls, key=lambda pair: -pair[0].cycles)[:_MOST_ROWS]
    for stall, access in sorted(longest):
        cause = printable(f"{access.text.split()[0]}, {_place(access.line, access.source)}")
        table.add_row(str(stall.line), Text(printable(stall.text)), str(stall.cycles), Text(cause))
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
        yield f"waits: resources {_pairs(_resources(function))}"
        for loop in function.loops:
            was, now = _trip_counts(loop.before), _trip_counts(loop.after)
            changes = {key: f"{was[key]}->{now[key]}" for key in was if was[key] is not None}
            bound = {"bound": loop.bound.cycles, "cause": loop.bound.what or loop.bound.cause}
            yield f"waits: loop {_pairs(_loop_facts(loop) | bound | changes)}"
            for stall, access in loop.before.stalls:
                facts = _stall_json(stall, access)
                wait = facts.pop("wait")
                yield f"waits: stall {_pairs(facts)}: {wait}"


def _pairs(facts: Mapping[str, object]) -> str:
    return " ".join(f"{key}={value}" for key, value in facts.items() if value is not None)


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
        "resources": _resources(function),
        "loops": list(map(_loop_json, function.loops)),
        "findings": [
            {"kind": kind, "line": line, "message": message, "cause_line": cause or None}
            for kind, line, message, cause in function.findings
        ],
    }


def _resources(function: FunctionWaits) -> dict[str, object]:
    occupancy, descriptor = function.occupancy, function.descriptor
    return {
        "waves": occupancy.waves,
        "limited_by": occupancy.limit,
        "vgprs_for_more_waves": occupancy.vectors_for_more,
        "threads": descriptor.threads,
        "lds_bytes": None if occupancy.has_dynamic_lds else descriptor.lds_bytes,
        "most_lds_bytes": occupancy.most_lds,
        "scratch_bytes": descriptor.scratch_bytes,
        "vgpr_spills": descriptor.vector_spills,
        "sgpr_spills": descriptor.scalar_spills,
    }


def _loop_facts(loop: Loop) -> dict[str, object]:
    return {
        "line": loop.line,
        "label": loop.label,
        "source": loop.source or None,
        "instructions": loop.instructions,
        "matrix_instructions": loop.matrix_instructions,
        "spill_instructions": loop.spill_instructions,
    }


def _trip_counts(trip: Trip) -> dict[str, int | None]:
    return {
        "cycles": trip.cycles,
        "stall_cycles": trip.stall_cycles,
        "wait_states": trip.padding,
        "matrix_cycles": trip.matrix_cycles,
    }


def _loop_json(loop: Loop) -> dict[str, object]:
    cycles, cause, resource = loop.bound
    found = _loop_facts(loop)
    found["bound"] = {"cycles": cycles, "cause": cause, "resource": resource or None}
    for moment, trip in (("before", loop.before), ("after", loop.after)):
        found[moment] = {**_trip_counts(trip), "stalls": [_stall_json(*s) for s in trip.stalls]}
    return found


def _stall_json(stall: Stall, access: Access | None) -> dict[str, object]:
    return {
        "line": stall.line or None,
        "wait": stall.text,
        "cycles": stall.cycles,
        "access_line": access.line if access else None,
        "access_source": access.source or None if access else None,
    }


def _run(run: Run) -> dict[str, object]:
    stalls = [
        _stall_json(stall, None if stall.access is None else run.accesses[stall.access])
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
