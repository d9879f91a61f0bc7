"""The pipes as timelines: joined by their flags, and as their data alone would allow."""

from collections.abc import Iterator

from ptosched.passes.sync.section import PipesSection, Slot
from ptosched.report.perfetto import Arrow, Slice, Timeline
from ptosched.report.pipes.words import short


def render(section: PipesSection) -> Iterator[Timeline]:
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


def _slice(slot: Slot, start: int) -> Slice:
    return Slice(slot.pipe, short(slot.op), start, slot.cycles, {"line": slot.line})
