"""The pipes report for a kernel author: what limits the kernel, and what each flag is for."""

from collections.abc import Iterator
from itertools import groupby

from rich import box
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from ptosched.ir.diagnostics import printable
from ptosched.passes.sync.section import Check, Estimate, FunctionResult, Origin, PipesSection
from ptosched.report.pipes import words
from ptosched.report.pipes.words import counted, listed

_ORIGINS: dict[Origin, str] = {
    "written": "as written",
    "inserted": "inserted",
    "proposed": "that --insert-sync would add",
}
_BAR = 20
_COLUMNS = 64
_FLAGS_PER_ROUTE = 4
_ITEMS_SHOWN = 4


def render(section: PipesSection, show: frozenset[str]) -> Iterator[RenderableType]:
    if not section.functions:
        yield Text("Pipes: no function has flags, or work for a pipe.")
    for position, function in enumerate(section.functions):
        if position:
            yield Text()
        yield from _function(function, show)


def _function(function: FunctionResult, show: frozenset[str]) -> Iterator[RenderableType]:
    target = function.target + " (assumed)" * function.target_assumed
    flags = f"{counted(len(function.flags), 'flag')} {_ORIGINS[function.origin]}"
    title = printable(f"Pipes of @{function.name}")
    yield Text.assemble((title, "bold"), printable(f", line {function.line}, {target}: {flags}"))
    if estimate := function.estimate:
        yield from (Text(), _time(estimate), _limit(estimate), Text(), _loads(estimate))
        if "timeline" in show:
            yield from (Text(), _timeline(estimate))
    if function.flags:
        yield from (Text(), _flags(function, everything="edges" in show))
    yield Text()
    if function.barriers:
        yield Text("Barriers: " + ", ".join(f"{n} on {pipe}" for pipe, n in function.barriers))
    if function.merged:
        merged = f"Event ids ran out, so {counted(function.merged, 'pair')} gave way."
        yield Text(merged, "yellow")
    yield from _check(function.check)


def _table() -> Table:
    return Table(box=box.SIMPLE_HEAD, show_edge=False)


def _some(items: list[str]) -> str:
    return ", ".join(items[:_ITEMS_SHOWN] + ["..."] * (len(items) > _ITEMS_SHOWN))


def _time(estimate: Estimate) -> Text:
    inputs = _some([f"{name} = {number}" for name, number in estimate.inputs])
    scope = (f" with {inputs}" if inputs else "") + " for the part that was run" * (
        not estimate.complete
    )
    return Text.assemble(
        (f"Estimated {estimate.cycles:,} cycles", "bold"),
        printable(f"{scope}; its data alone allows {estimate.dataflow_cycles:,}. "),
        f"On average {estimate.overlap:.2f} pipes are busy.",
    )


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
            f"the {words.short(limit.name)} at line {limit.line}",
            ", which holds up ops that do not need it.",
        ),
    }[limit.kind]
    return Text.assemble("Limited by ", (printable(subject), "bold yellow"), rest)


def _loads(estimate: Estimate) -> Table:
    table = _table()
    table.add_column("Pipe")
    for heading in ("Ops", "Busy", "Share"):
        table.add_column(heading, justify="right")
    table.add_column("", no_wrap=True)
    for load in estimate.pipes:
        share = load.busy / estimate.cycles
        bar = Text("█" * round(share * _BAR) or "▏", "cyan")
        table.add_row(load.pipe, f"{load.ops:,}", f"{load.busy:,}", f"{share:.0%}", bar)
    return table


def _timeline(estimate: Estimate) -> Text:
    end = max(slot.start + slot.cycles for slot in estimate.slots)
    step = -(-end // _COLUMNS)
    lines = []
    for load in estimate.pipes:
        busy = [0] * -(-end // step)
        for slot in (slot for slot in estimate.slots if slot.pipe == load.pipe):
            stop = slot.start + slot.cycles
            for column in range(slot.start // step, -(-stop // step)):
                busy[column] += min(stop, (column + 1) * step) - max(slot.start, column * step)
        marks = ("#" if 2 * cycles >= step else "+" if cycles else "." for cycles in busy)
        lines.append(f" {load.pipe:<5}{''.join(marks)}")
    cut = "; long loops are shortened" * (end < estimate.cycles)
    legend = f"      {counted(step, 'cycle')} a column: # mostly busy, + partly, . idle{cut}"
    return Text.assemble("\n".join(lines), "\n", (legend, "dim"))


def _flags(function: FunctionResult, everything: bool) -> Table:
    table = _table()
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
            why = words.reason(flag)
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
        f". Followed flags {paths}, and ran {check.ops_run:,} of {counted(check.ops, 'op')} in "
        f"{counted(check.runs, 'run')}.",
    )
    for gap in check.unchecked[:_ITEMS_SHOWN]:
        yield Text(printable(f"  Not covered, line {gap.line}: {gap.what}."), "dim")
    if len(check.unchecked) > _ITEMS_SHOWN:
        yield Text(f"  {len(check.unchecked) - _ITEMS_SHOWN} more are in --report=text.", "dim")
