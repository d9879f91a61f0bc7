"""One run of each region, before and after: a track for each unit, and the registers in use."""

from collections.abc import Iterator

from ptosched.report.perfetto import Sample, Slice, Timeline
from ptosched.report.schedule import facts
from ptosched.sched.result import RegionResult, ScheduleSection, Trial


def render(section: ScheduleSection) -> Iterator[Timeline]:
    for function in section.functions:
        for region in facts.regions(function):
            for name, trial in (("before", region.before), ("after", region.after)):
                title = f"{facts.title(function, region)}: {name}"
                yield Timeline(title, list(_slices(region, trial)), list(_samples(region, trial)))


def _slices(region: RegionResult, trial: Trial) -> Iterator[Slice]:
    for step, instr in facts.issued(region, trial.steps):
        track = facts.unit_name(instr.sched_class, step)
        details = {"line": instr.line, "text": facts.label(instr)}
        yield Slice(track, instr.name, step.cycle, max(instr.sched_class.latency, 1), details)


def _samples(region: RegionResult, trial: Trial) -> Iterator[Sample]:
    """Registers are named in the order of the text, so an op counts once all before it started."""
    for index, name in enumerate(trial.lifetimes.sets):
        if name in region.problem.limits:
            most: dict[int, int] = {}
            now = 0
            for step, pressure in zip(trial.steps, trial.pressure[1:], strict=True):
                now = max(now, step.cycle)
                most[now] = max(most.get(now, 0), pressure[index])
            yield from (Sample(f"{name} registers", *sample) for sample in most.items())
