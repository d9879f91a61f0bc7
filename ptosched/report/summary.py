"""Each kernel's time, bottleneck and gain, and the ranked summary of many inputs.

They are taken from JSON reports, so that a report that was saved earlier serves as well as a run.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from rich.console import RenderableType, group
from rich.table import Table
from rich.text import Text

from ptosched.ir.diagnostics import printable
from ptosched.report.views import counted, plain_table

Json = dict[str, Any]

_KERNELS_SHOWN = 44
_FINDINGS_SHOWN = 10
_SEVERITIES = {"error": "red", "warning": "yellow", "remark": "dim"}
_LIMITS = {
    "pipe": "{} pipe",
    "buffer": "buffer reuse",
    "flags": "flags",
    "chain": "dependences",
    "port": "{} port",
    "issue": "issue width",
}


class Timing(NamedTuple):
    """Simulated cycles: of the input, and of what --sched=on makes of it.

    `microseconds` is the first of those, where the model has a clock.
    """

    cycles: int
    cycles_after: int
    bottleneck: str
    assumed: Sequence[str] = ()
    microseconds: float | None = None


class Kernel(NamedTuple):
    """`file` is the input's name within its folder, and `findings` are their codes."""

    file: str
    name: str
    timing: Timing
    findings: Sequence[str]

    @property
    def saved(self) -> int:
        return self.timing.cycles - self.timing.cycles_after


def kernels_of(report: Json) -> list[Kernel]:
    """The functions that have a time. Where several sections give one, the most complete counts."""
    timings: dict[str, Timing] = {}
    for kind, timing_of in (("pipes", _on_pipes), ("waits", _with_waits), ("schedule", _scheduled)):
        sections = (section for section in report["sections"] if section["kind"] == kind)
        for function in (function for section in sections for function in section["functions"]):
            if timing := timing_of(function):
                timings.setdefault(function["name"], timing)
    findings = report.get("findings", [])
    return [
        Kernel(report["name"], name, timing, [f["code"] for f in findings if f["function"] == name])
        for name, timing in timings.items()
    ]


def ranked(reports: Sequence[Json]) -> list[Kernel]:
    kernels = (kernel for report in reports for kernel in kernels_of(report))
    return sorted(kernels, key=lambda kernel: (-kernel.saved, -kernel.timing.cycles))


def _on_pipes(function: Json) -> Timing | None:
    if not (estimate := function["estimate"]):
        return None
    limit, cycles = estimate["limit"], estimate["cycles"]
    change = function.get("improvement") or {"cycles_before": cycles, "cycles_after": cycles}
    bottleneck = _LIMITS.get(limit["kind"], "{}").format(limit["name"])
    assumed = [f"{name}={value}" for name, value in estimate["inputs"].items()]
    before, clock = change["cycles_before"], estimate.get("clock_mhz")
    time = round(before / clock, 3) if clock else None
    return Timing(before, change["cycles_after"], bottleneck, assumed, time)


def _with_waits(function: Json) -> Timing:
    before = function["before"]
    bottleneck = "memory waits" if 2 * before["stall_cycles"] > before["cycles"] else "issue"
    return Timing(before["cycles"], function["after"]["cycles"], bottleneck)


def _scheduled(function: Json) -> Timing | None:
    """Vector code counts by its scopes, and MIR by its regions."""
    if not (parts := function["scopes"] or function["regions"]):
        return None
    before, after = (sum(part[when]["cycles"] for part in parts) for when in ("before", "after"))
    slowest = max(parts, key=lambda part: part["before"]["cycles"])
    bound = slowest.get("bound") or slowest["before"]["bound"]
    bottleneck = _LIMITS.get(bound["cause"], "{}").format(bound["resource"])
    peaks = (peak for part in parts for peak in part["before"]["peaks"].values())
    if any(peak["limit"] is not None and peak["registers"] > peak["limit"] for peak in peaks):
        bottleneck = "registers"
    loops = (loop for scope in function["scopes"] for loop in scope["loops"])
    assumed = [f"the trips at line {loop['line']}" for loop in loops if loop["trips"] is None]
    return Timing(before, after, bottleneck, assumed)


def as_json(reports: Sequence[Json]) -> list[Json]:
    return [
        {"file": file, "name": name, **timing._asdict(), "findings": findings}
        for file, name, timing, findings in ranked(reports)
    ]


def as_text(reports: Sequence[Json]) -> Iterator[str]:
    for file, name, (before, after, bottleneck, *_), findings in ranked(reports):
        yield (
            f"summary: function={name} cycles={before}->{after} findings={len(findings)}"
            f" bottleneck={bottleneck.replace(' ', '-')} file={file}"
        )


@group()
def as_rich(reports: Sequence[Json], title: str, gain: str | None) -> Iterator[RenderableType]:
    """At most 70 lines, since none wraps. `gain` heads its column, if --sched was given."""
    kernels = ranked(reports)
    failed = sum(any(f["severity"] == "error" for f in report["findings"]) for report in reports)
    counts = f": {counted(len(kernels), 'kernel')} in {counted(len(reports), 'file')}"
    yield _line((title, "bold"), counts, (f", of which {failed} failed" if failed else "", "red"))
    if kernels:
        if gain:
            yield _line(_total(kernels))
        yield from ("", _table(kernels[:_KERNELS_SHOWN], gain))
    if rest := kernels[_KERNELS_SHOWN:]:
        saved = f", which save {sum(kernel.saved for kernel in rest):,} cycles" if gain else ""
        yield _line((f" and {len(rest):,} more{saved}; --report=json lists them all", "dim"))
    yield ""
    if assuming := [kernel for kernel in kernels if kernel.timing.assumed]:
        example = f"{assuming[0].name} with {', '.join(assuming[0].timing.assumed)}"
        yield _line((f"* Depends on run-time values, which --arg sets: {example}", "dim"))
    yield from _findings(reports)
    yield _line(("Cycles are simulated. Name one file for its full report.", "dim"))


def _line(*parts: str | tuple[str, str]) -> Text:
    styled = ((part, "") if isinstance(part, str) else part for part in parts)
    plain = ((printable(text).replace("\n", " "), style) for text, style in styled)
    return Text.assemble(*plain, no_wrap=True, overflow="ellipsis")


def _total(kernels: Sequence[Kernel]) -> str:
    before, saved = sum(k.timing.cycles for k in kernels), sum(k.saved for k in kernels)
    faster = sum(kernel.saved > 0 for kernel in kernels)
    if not faster:
        return f"--sched=on makes none faster. One run of each takes {before:,} cycles."
    change = f"{before:,} → {before - saved:,} cycles ({-saved / before:+.1%})"
    return f"--sched=on makes {faster:,} faster. One run of each: {change}."


def _table(kernels: Sequence[Kernel], gain: str | None) -> Table:
    table = plain_table()
    table.add_column("Kernel", min_width=12, max_width=32)
    table.add_column("Cycles", justify="right", no_wrap=True)
    if has_times := any(kernel.timing.microseconds for kernel in kernels):
        table.add_column("us", justify="right", no_wrap=True)
    table.add_column("Bottleneck")
    if gain:
        table.add_column(gain, justify="right", no_wrap=True)
    table.add_column("Findings", max_width=24)
    uses = Counter(kernel.name for kernel in kernels)
    for kernel in kernels:
        cycles, _, bottleneck, assumed, time = kernel.timing
        name = kernel.name if uses[kernel.name] == 1 else f"{kernel.name} ({kernel.file})"
        cells = [_line(name), _line(f"{cycles:,}", "*" if assumed else " ")]
        if has_times:
            cells.append(Text(f"{time:.1f}" if time else ""))
        cells.append(_line(bottleneck))
        if gain:
            cells.append(_gain(kernel))
        found = (f"{n} {code}" for code, n in Counter(kernel.findings).items())
        table.add_row(*cells, _line((", ".join(found), "yellow")))
    return table


def _gain(kernel: Kernel) -> Text:
    if not kernel.saved or not kernel.timing.cycles:
        return Text()
    share = kernel.saved / kernel.timing.cycles
    return Text(f"{kernel.saved:,} {share:6.1%}", "green" if kernel.saved > 0 else "yellow")


def _findings(reports: Sequence[Json]) -> Iterator[Text]:
    found = [finding for report in reports for finding in report["findings"]]
    found.sort(key=lambda finding: list(_SEVERITIES).index(finding["severity"]))
    if not found:
        yield _line(("No findings.", "green"))
    for finding in found[:_FINDINGS_SHOWN]:
        file = finding["file"]
        place = f"{file}:{finding['line']}" if finding["line"] else file
        severity = finding["severity"]
        yield _line(f"{place}: ", (severity, _SEVERITIES[severity]), f": {finding['message']}")
    if len(found) > _FINDINGS_SHOWN:
        yield _line(f"and {len(found) - _FINDINGS_SHOWN:,} more; --report=none prints them all")
