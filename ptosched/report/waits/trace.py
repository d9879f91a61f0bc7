"""The waits as timelines: each access on its counter, and the wave waiting for it."""

from collections import Counter
from collections.abc import Iterator
from itertools import accumulate

from ptosched.amdgpu.section import Run, WaitsSection
from ptosched.report.perfetto import Arrow, Sample, Slice, Timeline


def render(section: WaitsSection) -> Iterator[Timeline]:
    for function in section.functions:
        for moment, run in (("before", function.before), ("after", function.after)):
            yield _timeline(f"{function.name}: waits {moment}, {run.cycles} simulated cycles", run)


def _timeline(title: str, run: Run) -> Timeline:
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
