"""Timelines in the Chrome trace format, which Perfetto opens."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import count
from typing import NamedTuple


class Slice(NamedTuple):
    track: str
    name: str
    start: float
    duration: float
    details: Mapping[str, object] | None = None


class Sample(NamedTuple):
    counter: str
    time: float
    value: float


class Arrow(NamedTuple):
    """Joins two slices of one timeline, given by their indices."""

    name: str
    first: int
    second: int


class Timeline(NamedTuple):
    """A group of tracks. Times are microseconds to the viewer; a cycle is drawn as one."""

    title: str
    slices: Sequence[Slice]
    samples: Sequence[Sample] = ()
    arrows: Sequence[Arrow] = ()


def document(timelines: Iterable[Timeline]) -> str:
    arrow_ids = count(1)
    events = [
        json.dumps(event)
        for process, timeline in enumerate(timelines, 1)
        for event in _events(process, timeline, arrow_ids)
    ]
    return '{"traceEvents": [\n' + ",\n".join(events) + "\n]}\n"


def _rows(slices: Sequence[Slice]) -> list[tuple[str, int]]:
    """Slices on one row may not overlap, so a track gets as many rows as it needs."""
    free_at: dict[str, list[float]] = {}
    rows = [("", 0)] * len(slices)
    for index in sorted(range(len(slices)), key=lambda index: slices[index].start):
        piece = slices[index]
        ends = free_at.setdefault(piece.track, [])
        row = next((row for row, end in enumerate(ends) if end <= piece.start + 1e-9), len(ends))
        ends[row : row + 1] = [piece.start + piece.duration]
        rows[index] = piece.track, row
    return rows


def _events(
    process: int, timeline: Timeline, arrow_ids: Iterator[int]
) -> Iterator[dict[str, object]]:
    def event(phase: str, name: str, thread: int = 0, **fields: object) -> dict[str, object]:
        return {"ph": phase, "name": name, "pid": process, "tid": thread, **fields}

    yield event("M", "process_name", args={"name": timeline.title})
    yield event("M", "process_sort_index", args={"sort_index": process})
    rows = _rows(timeline.slices)
    threads = {row: thread for thread, row in enumerate(sorted(set(rows)), 1)}
    for (track, _), thread in threads.items():
        yield event("M", "thread_name", thread, args={"name": track})
    for piece, row in zip(timeline.slices, rows, strict=True):
        details = dict(piece.details or {})
        yield event("X", piece.name, threads[row], ts=piece.start, dur=piece.duration, args=details)
    for sample in timeline.samples:
        yield event("C", sample.counter, ts=sample.time, args={"value": sample.value})
    for arrow, number in zip(timeline.arrows, arrow_ids, strict=False):
        for phase, index in (("s", arrow.first), ("f", arrow.second)):
            time, thread = timeline.slices[index].start, threads[rows[index]]
            yield event(phase, arrow.name, thread, ts=time, id=number, cat="order", bp="e")
