"""The views of the pipes: what limits a kernel, and what each flag is for."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from ptosched.ir.diagnostics import printable
from ptosched.passes.sync.section import (
    BlockEstimate,
    Change,
    Check,
    Estimate,
    FlagUse,
    FunctionResult,
    Improvement,
    OpAt,
    Origin,
    PipesSection,
    Slot,
)
from ptosched.report.graphviz import Box, Digraph, Link
from ptosched.report.perfetto import Arrow, Slice, Timeline
from ptosched.report.views import Views, counted, plain_table

# For a terminal.

_ORIGINS: dict[Origin, str] = {
    "written": "as written",
    "inserted": "inserted",
    "proposed": "that --insert-sync would add",
}
_STAGES = {
    "move": "moving tiles apart",
    "unroll": "unrolling",
    "redundancy": "not repeating work",
    "rotate": "rotating slots",
    "reorder": "reordering",
    "prefetch": "loading a trip early",
    "flags": "new flags",
}
_CHANGES = {
    "remove": "removed {name}, whose result nothing reads",
    "reuse": "removed {name}, which repeats line {number}",
    "hoist": "hoisted {name} out of its loop",
    "unroll": "unrolled the loop's {number} trips",
    "move": "moved {name} to {space}[{number}]",
    "rotate": "gave {name} {number} slots in {space}",
    "prefetch": "{name} runs a trip early",
    "reorder": "{name} runs earlier",
    "flags": "replaced the flags and barriers",
}
_BAR = 20
_COLUMNS = 64
_FLAGS_PER_ROUTE = 4
_ITEMS_SHOWN = 4


def _rich(section: PipesSection, show: frozenset[str]) -> Iterator[RenderableType]:
    if not section.functions:
        yield Text("Pipes: no function has flags, or work for a pipe.")
    for position, function in enumerate(section.functions):
        if position:
            yield Text()
        yield from _function_rich(function, show)


def _function_rich(function: FunctionResult, show: frozenset[str]) -> Iterator[RenderableType]:
    target = function.target + " (assumed)" * function.target_assumed
    flags = f"{counted(len(function.flags), 'flag')} {_ORIGINS[function.origin]}"
    title = printable(f"Pipes of @{function.name}")
    yield Text.assemble((title, "bold"), printable(f", line {function.line}, {target}: {flags}"))
    if estimate := function.estimate:
        yield from (Text(), _time(estimate), _limit(estimate))
        if estimate.memory:
            yield _memory(estimate)
        if function.improvement:
            yield from _improvement(function.improvement, everything="edges" in show)
        yield from (Text(), _loads(estimate))
        if "timeline" in show:
            yield from (
                Text(),
                _timeline(
                    estimate.slots,
                    [load.pipe for load in estimate.pipes],
                    estimate.cycles - estimate.launch,
                ),
            )
    if function.flags:
        yield from (Text(), _flags(function, everything="edges" in show))
    yield Text()
    if function.barriers:
        yield Text("Barriers: " + ", ".join(f"{n} on {pipe}" for pipe, n in function.barriers))
    if function.merged:
        merged = f"Event ids ran out, so {counted(function.merged, 'pair')} gave way."
        yield Text(merged, "yellow")
    yield from _check(function.check)
    if function.block:
        yield from (Text(), *_block_rich(function.block, show))


def _block_rich(block: BlockEstimate, show: frozenset[str]) -> Iterator[RenderableType]:
    names = " and ".join(f"@{name}" for name in block.functions)
    inputs = _some([f"{name} = {number}" for name, number in block.inputs])
    scope = f" with {inputs}" if inputs else ""
    yield Text.assemble(
        (printable(f"Cores of {names}"), "bold"),
        printable(f": estimated {block.cycles:,} cycles together{scope}"),
        "." if block.complete else ", for the part that was run.",
    )
    table = plain_table()
    table.add_column("Core")
    for heading in ("Ends at", "Waits"):
        table.add_column(heading, justify="right")
    table.add_column("Busiest pipe")
    table.add_column("Waits most in", overflow="fold")
    for core in block.cores:
        load = max(core.pipes, key=lambda load: load.busy, default=None)
        wait = next((wait for wait in block.waits if wait.core == core.name), None)
        table.add_row(
            core.name,
            f"{core.end:,}",
            f"{core.waiting:,}",
            f"{load.pipe}, {load.busy:,}" if load else "",
            Text(printable(f"{short(wait.op)}:{wait.line}") if wait else ""),
        )
    yield from (Text(), table)
    if "timeline" in show:
        tracks = [f"{core.name} {load.pipe}" for core in block.cores for load in core.pipes]
        working = [slot for slot in block.slots if not slot.op.startswith("wait in")]
        end = max(core.end for core in block.cores)
        yield from (Text(), _timeline(working, tracks, end)) if working else ()


def _some(items: list[str]) -> str:
    return ", ".join(items[:_ITEMS_SHOWN] + ["..."] * (len(items) > _ITEMS_SHOWN))


def _time(estimate: Estimate) -> Text:
    inputs = _some([f"{name} = {number}" for name, number in estimate.inputs])
    scope = f" with {inputs}" if inputs else ""
    if not estimate.complete:
        scope += " for the part that was run"
    return Text.assemble(
        (f"Estimated {estimate.cycles:,} cycles", "bold"),
        printable(f" ({estimate.cycles / estimate.clock_mhz:,.1f} µs){scope}. "),
        f"The launch takes {estimate.launch:,}, and the busiest pipe allows {estimate.bound:,}.",
    )


def _memory(estimate: Estimate) -> Text:
    uses = (
        f"{use.space} {use.used / use.room:.0%} of {use.room // 1024} KiB"
        for use in estimate.memory
    )
    return Text(f"Memory in use: {', '.join(uses)}.")


def _improvement(improvement: Improvement, everything: bool) -> Iterator[RenderableType]:
    if not improvement.changes:
        yield Text(f"--sched=on {'found' if improvement.applied else 'finds'} nothing faster.")
        return
    times = f"{improvement.before:,} → {improvement.after:,} cycles"
    shares = sorted(improvement.shares.items(), key=lambda item: -item[1])
    causes = [f"{share:.0%} by {_STAGES[stage]}" for stage, share in shares if share >= 0.01]
    yield Text.assemble(
        f"--sched=on {'gave' if improvement.applied else 'would give'} ",
        (f"{times} (x{improvement.after / improvement.before:.2f})", "bold green"),
        f": about {', '.join(causes)}." if len(causes) > 1 else f", by {_STAGES[shares[0][0]]}.",
    )
    if improvement.applied or everything:
        yield from (Text(), _changes(improvement.changes, everything))


def _changes(changes: list[Change], everything: bool) -> Table:
    table = plain_table()
    table.add_column("Line", justify="right")
    table.add_column("Change", overflow="fold")
    kinds = Counter[str]()
    for change in changes:
        kinds[change.kind] += 1
        if everything or kinds[change.kind] <= _ITEMS_SHOWN:
            fields = change._asdict() | {"name": short(change.name)}
            table.add_row(str(change.line), Text(printable(_CHANGES[change.kind].format(**fields))))
    hidden = sum(max(0, count - _ITEMS_SHOWN) for count in kinds.values())
    if hidden and not everything:
        table.add_row("", Text(f"{hidden} more: --show=edges", "dim"))
    return table


def _limit(estimate: Estimate) -> Text:
    limit = estimate.limit
    share = f"{limit.cycles / estimate.cycles:.0%}"
    subject, rest = {
        "pipe": (f"the {limit.name} pipe", f", which is busy {share} of the time."),
        "chain": (
            "a chain of dependent ops",
            f"; the busiest pipe, {limit.name}, works {share} of the time.",
        ),
        "buffer": (
            f"the reuse of {limit.name}",
            f", line {limit.line}. With no buffer reused, about {limit.cycles:,} cycles.",
        ),
        "flags": (
            f"the {short(limit.name)} at line {limit.line}",
            ", which holds up ops that do not need it.",
        ),
    }[limit.kind]
    return Text.assemble("Limited by ", (printable(subject), "bold yellow"), rest)


def _loads(estimate: Estimate) -> Table:
    table = plain_table()
    table.add_column("Pipe")
    for heading in ("Ops", "Busy", "Share"):
        table.add_column(heading, justify="right")
    table.add_column("", no_wrap=True)
    for load in estimate.pipes:
        share = load.busy / estimate.cycles
        bar = Text("█" * round(share * _BAR) or "▏", "cyan")
        table.add_row(load.pipe, f"{load.ops:,}", f"{load.busy:,}", f"{share:.0%}", bar)
    return table


def _timeline(slots: list[Slot], tracks: list[str], cycles: int) -> Text:
    end, width = max(slot.start + slot.cycles for slot in slots), max(4, *map(len, tracks)) + 1
    step = max(1, -(-end // _COLUMNS))
    lines = []
    for track in tracks:
        busy = [0] * -(-end // step)
        for slot in (slot for slot in slots if slot.pipe == track):
            stop = slot.start + slot.cycles
            for column in range(slot.start // step, -(-stop // step)):
                busy[column] += min(stop, (column + 1) * step) - max(slot.start, column * step)
        marks = ("#" if 2 * some >= step else "+" if some else "." for some in busy)
        lines.append(f" {track:<{width}}{''.join(marks)}")
    cut = "; long loops are shortened" if end < cycles else ""
    legend = f"      {counted(step, 'cycle')} a column: # mostly busy, + partly, . idle{cut}"
    return Text.assemble("\n".join(lines), "\n", (legend, "dim"))


def _flags(function: FunctionResult, everything: bool) -> Table:
    table = plain_table()
    table.add_column("Flags", no_wrap=True)
    table.add_column("Id", no_wrap=True)
    table.add_column("Why (op:line)", overflow="fold")
    table.add_column("Bytes", overflow="fold")
    for route, group in groupby(function.flags, lambda flag: f"{flag.source}→{flag.destination}"):
        flags = list(group)
        shown = (
            flags if everything or len(flags) <= _FLAGS_PER_ROUTE + 1 else flags[:_FLAGS_PER_ROUTE]
        )
        for position, flag in enumerate(shown):
            why = reason(flag)
            if not flag.hazard or flag.implied:
                why += f" (wait at line {flag.wait_lines[0]})"
            memory = flag.hazard.memory if flag.hazard and not flag.implied else ""
            cells = route * (not position), listed(flag.ids), why, memory
            style = "yellow" if flag.implied else ""
            table.add_row(*(Text(printable(cell), style) for cell in cells))
        if hidden := len(flags) - len(shown):
            table.add_row("", "", Text(f"{hidden} more: --show=edges", "dim"))
    return table


def _check(check: Check) -> Iterator[Text]:
    found = [(check.errors, "error", "red"), (check.warnings, "warning", "yellow")]
    verdicts = [Text(counted(number, noun), style) for number, noun, style in found if number]
    paths = "on every path" if check.all_paths else "on some paths"
    yield Text.assemble(
        "Check: ",
        Text(", ").join(verdicts) or Text("no race or hang", "green"),
        f", and {counted(check.accepted, 'finding')} accepted" if check.accepted else "",
        f". Followed flags {paths}, and ran {check.ops_run:,} of {counted(check.ops, 'op')} in "
        f"{counted(check.runs, 'run')}.",
    )
    for gap in check.unchecked[:_ITEMS_SHOWN]:
        yield Text(printable(f"  Not covered, line {gap.line}: {gap.what}."), "dim")
    if len(check.unchecked) > _ITEMS_SHOWN:
        yield Text(f"  {len(check.unchecked) - _ITEMS_SHOWN} more are in --report=text.", "dim")


# As `key=value` lines.


def _text(section: PipesSection) -> Iterator[str]:
    for function in section.functions:
        yield from (f"pipes: {line}" for line in _function_text(function))


def _function_text(function: FunctionResult) -> Iterator[str]:
    yield (
        f"function={function.name} line={function.line} target={function.target}"
        f" origin={function.origin} flags={len(function.flags)} merged={function.merged}"
    )
    if function.estimate:
        yield from _estimate_text(function.estimate)
    if function.improvement:
        yield from _improvement_text(function.improvement)
    yield from map(_flag_text, function.flags)
    yield from (f"barrier={pipe} count={count}" for pipe, count in function.barriers)
    check = function.check
    yield (
        f"check errors={check.errors} warnings={check.warnings} runs={check.runs}"
        f" ops={check.ops_run}/{check.ops} paths={'all' if check.all_paths else 'some'}"
        + (f" accepted={check.accepted}" if check.accepted else "")
    )
    yield from (f"unchecked line={gap.line} {gap.what}" for gap in check.unchecked)
    if block := function.block:
        yield f"block functions={','.join(block.functions)} cycles={block.cycles}"
        yield from (
            f"core={core.name} end={core.end} waiting={core.waiting}" for core in block.cores
        )
        for wait in block.waits:
            yield f"wait={short(wait.op)}:{wait.line} core={wait.core} cycles={wait.cycles}"


def _estimate_text(estimate: Estimate) -> Iterator[str]:
    limit = estimate.limit
    yield (
        f"estimate cycles={estimate.cycles} dataflow={estimate.dataflow_cycles}"
        f" overlap={estimate.overlap:.2f}"
    )
    line = f" line={limit.line}" if limit.line else ""
    yield f"limit={limit.kind} name={limit.name}{line} cycles={limit.cycles}"
    yield from (f"pipe={load.pipe} ops={load.ops} busy={load.busy}" for load in estimate.pipes)
    yield f"bound cycles={estimate.bound} launch={estimate.launch} blocks={estimate.blocks}"
    yield from (f"memory={use.space} used={use.used} room={use.room}" for use in estimate.memory)


def _improvement_text(improvement: Improvement) -> Iterator[str]:
    applied = "yes" if improvement.applied else "no"
    yield f"improvement before={improvement.before} after={improvement.after} applied={applied}"
    for change in improvement.changes:
        fields = (f" {key}={value}" for key, value in _change_json(change).items() if key != "kind")
        yield f"change={change.kind}{''.join(fields)}"


def _flag_text(flag: FlagUse) -> str:
    line = (
        f"flag={flag.source}->{flag.destination} ids={listed(flag.ids)}"
        f" sets={listed(flag.set_lines)} waits={listed(flag.wait_lines)}"
    )
    if hazard := flag.hazard:
        line += (
            f" hazard={hazard.kind} earlier={op_at(hazard.earlier)} later={op_at(hazard.later)}"
            f" bytes={hazard.memory.replace(' ', '')}{' carried' * hazard.carried}"
        )
    return line + " implied" * flag.implied


# As JSON.

_NUMBERS = {"move": "address", "rotate": "slots", "unroll": "trips", "reuse": "repeats_line"}


def _json(section: PipesSection) -> dict[str, object]:
    return {"functions": [_function_json(function) for function in section.functions]}


def _function_json(function: FunctionResult) -> dict[str, object]:
    check = function.check
    return {
        "name": function.name,
        "line": function.line,
        "target": function.target,
        "target_assumed": function.target_assumed,
        "origin": function.origin,
        "estimate": function.estimate and _estimate_json(function.estimate),
        "improvement": function.improvement and _improvement_json(function.improvement),
        "block": function.block and _block_json(function.block),
        "flags": [_flag_json(flag) for flag in function.flags],
        "barriers": dict(function.barriers),
        "merged": function.merged,
        "check": {
            "errors": check.errors,
            "warnings": check.warnings,
            "accepted": check.accepted,
            "runs": check.runs,
            "ops": check.ops,
            "ops_run": check.ops_run,
            "all_paths": check.all_paths,
            "unchecked": [{"line": gap.line, "what": gap.what} for gap in check.unchecked],
        },
    }


def _estimate_json(estimate: Estimate) -> dict[str, object]:
    limit = estimate.limit
    return {
        "inputs": dict(estimate.inputs),
        "complete": estimate.complete,
        "cycles": estimate.cycles,
        "dataflow_cycles": estimate.dataflow_cycles,
        "bound_cycles": estimate.bound,
        "launch_cycles": estimate.launch,
        "clock_mhz": estimate.clock_mhz,
        "blocks": estimate.blocks,
        "memory": [use._asdict() for use in estimate.memory],
        "overlap": round(estimate.overlap, 3),
        "pipes": [
            {"pipe": load.pipe, "ops": load.ops, "busy": load.busy} for load in estimate.pipes
        ],
        "limit": {
            "kind": limit.kind,
            "name": limit.name,
            "line": limit.line or None,
            "cycles": limit.cycles,
        },
    }


def _block_json(block: BlockEstimate) -> dict[str, object]:
    cores = [
        core._asdict() | {"pipes": [load._asdict() for load in core.pipes]} for core in block.cores
    ]
    return {
        "functions": block.functions,
        "inputs": dict(block.inputs),
        "complete": block.complete,
        "cycles": block.cycles,
        "cores": cores,
        "waits": [wait._asdict() for wait in block.waits],
    }


def _improvement_json(improvement: Improvement) -> dict[str, object]:
    return {
        "applied": improvement.applied,
        "cycles_before": improvement.before,
        "cycles_after": improvement.after,
        "shares": {stage: round(share, 3) for stage, share in improvement.shares.items()},
        "changes": [_change_json(change) for change in improvement.changes],
    }


def _change_json(change: Change) -> dict[str, object]:
    fields: dict[str, object] = {"kind": change.kind, "line": change.line}
    if change.name:
        fields["name"] = change.name
    if change.space:
        fields["space"] = change.space
    if change.kind in _NUMBERS:
        fields[_NUMBERS[change.kind]] = change.number
    return fields


def _flag_json(flag: FlagUse) -> dict[str, object]:
    hazard = flag.hazard and {
        "kind": flag.hazard.kind,
        "bytes": flag.hazard.memory,
        "earlier": flag.hazard.earlier._asdict(),
        "later": flag.hazard.later._asdict(),
        "carried": flag.hazard.carried,
    }
    return {
        "source": flag.source,
        "destination": flag.destination,
        "ids": flag.ids,
        "set_lines": flag.set_lines,
        "wait_lines": flag.wait_lines,
        "hazard": hazard,
        "implied": flag.implied,
    }


# The ops that flags join. Dashed flags are carried by a loop, and the limiting pipe is red.


def _dot(section: PipesSection) -> Iterator[Digraph]:
    for function in section.functions:
        flags = [(flag, flag.hazard) for flag in function.flags if flag.hazard]
        ends = {op for _, hazard in flags for op in (hazard.earlier, hazard.later)}
        index = {op: n for n, op in enumerate(sorted(ends, key=lambda op: (op.line, op)))}
        limit = function.estimate.limit.name if function.estimate else None
        boxes = [Box(f"{op_at(op)}\n{op.pipe}", op.pipe == limit) for op in index]
        links = [
            Link(
                index[hazard.earlier],
                index[hazard.later],
                f"{hazard.kind}, id {listed(flag.ids)}\n{hazard.memory}",
                dashed=hazard.carried,
            )
            for flag, hazard in flags
        ]
        yield Digraph(f"Flags of @{function.name}", boxes, links)


# As timelines: joined by their flags, and as their data alone would allow.


def _trace(section: PipesSection) -> Iterator[Timeline]:
    for function in section.functions:
        if estimate := function.estimate:
            yield Timeline(
                f"@{function.name}, with {function.origin} flags (estimated cycles)",
                [_slice(slot, slot.start) for slot in estimate.slots],
                arrows=[Arrow(*signal) for signal in estimate.signals],
            )
            yield Timeline(
                f"@{function.name}, by its data alone (estimated cycles)",
                [_slice(slot, slot.earliest) for slot in estimate.slots],
            )
        if block := function.block:
            yield Timeline(
                f"@{' and @'.join(block.functions)}, all cores (estimated cycles)",
                [_slice(slot, slot.start) for slot in block.slots],
                arrows=[Arrow(*signal) for signal in block.signals],
            )


def _slice(slot: Slot, start: int) -> Slice:
    return Slice(slot.pipe, short(slot.op), start, slot.cycles, {"line": slot.line})


# Phrases that several views share.


def short(op: str) -> str:
    return op.replace("pto.", "", 1)


def op_at(op: OpAt) -> str:
    return f"{short(op.op)}:{op.line}"


def listed(numbers: list[int]) -> str:
    return ",".join(map(str, numbers))


def reason(flag: FlagUse) -> str:
    if flag.implied:
        return "implied by other flags"
    if not (hazard := flag.hazard):
        return "no run needed it for a hazard of its own"
    later_trip = ", a trip later" * hazard.carried
    return f"{hazard.kind} {op_at(hazard.earlier)} → {op_at(hazard.later)}{later_trip}"


VIEWS = Views(rich=_rich, text=_text, json=_json, dot=_dot, trace=_trace)
