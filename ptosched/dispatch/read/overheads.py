"""What the dispatcher's work cost in a capture. Nothing here looks at a replay.

A thread's work adds up, so its cost is a mean: time in a kind of phase over the items handled.
A latency has a long tail from cold starts and queueing, which the simulator does not need to be
told of, so it is a median, or for `notice` the least seen.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from statistics import median

from ptosched.dispatch.machine import PUBLISHED_OVERHEADS, Machine, Overheads
from ptosched.dispatch.read.capture import Capture, Phase, Row

# These lie inside other phases, or stand for turns that did nothing.
_NOT_WORK = ("idle", "scan", "resolve", "drain_prepare", "drain_publish")
_FEWEST_IDLE_TURNS = 2  # a shorter gap is mostly the ragged ends of the phases around it

Edges = Sequence[tuple[int, int]]
Costs = Iterator[tuple[str, float]]
BusyCores = Callable[[int, int], int]  # of a thread, at a time


def measure_overheads(
    capture: Capture, machine: Machine, edges: Edges
) -> tuple[Overheads, frozenset[str]]:
    """The overheads, and the names of those that the capture shows."""
    busy = _busy_cores(capture.rows, machine)
    costs = dict(_latencies(capture.rows, edges))
    costs.update(_turn_costs(capture.phases, busy))
    poll = costs.get("poll", PUBLISHED_OVERHEADS.poll)
    costs.update(_work_costs(capture, edges, busy, poll))
    measured = {name: max(0, round(cost)) for name, cost in costs.items()}
    return PUBLISHED_OVERHEADS._replace(**measured), frozenset(measured)


def _by_core(rows: Sequence[Row]) -> dict[int, list[Row]]:
    by_core: defaultdict[int, list[Row]] = defaultdict(list)
    for row in sorted(rows, key=lambda row: row.start):
        by_core[row.core].append(row)
    return by_core


def _last_ends(rows: Sequence[Row]) -> dict[int, int]:
    return {row.task: row.end for row in sorted(rows, key=lambda row: row.end)}


def _latencies(rows: Sequence[Row], edges: Edges) -> Costs:
    ends = _last_ends(rows)
    ready: defaultdict[int, int] = defaultdict(int)
    for producer, consumer in edges:
        ready[consumer] = max(ready[consumer], ends.get(producer, 0))
    launches, switches = [], []
    for visits in _by_core(rows).values():
        for before, row in zip([None, *visits], visits, strict=False):
            if row.sent is None or row.sent < ready[row.task]:
                continue  # dispatched early, so it also waited for its producers
            if before and row.sent < before.end:
                switches.append(row.start - before.end)
            else:
                launches.append(row.start - row.sent)
    notices = [row.seen - row.end for row in rows if row.seen and row.seen >= row.end]
    if launches:
        yield "launch", median(launches)
    if switches:
        yield "switch", median(switches)
    if notices:
        yield "notice", min(notices)


def _busy_cores(rows: Sequence[Row], machine: Machine) -> BusyCores:
    """A thread polls a core from sending it a subtask until it has seen the last one finished."""
    taken: defaultdict[int, list[int]] = defaultdict(list)
    freed: defaultdict[int, list[int]] = defaultdict(list)
    for core, visits in _by_core(rows).items():
        thread, busy_until = machine.thread_of(core), 0
        for row in visits:
            taken[thread].append(max(busy_until, row.start if row.sent is None else row.sent))
            busy_until = max(taken[thread][-1], row.seen or row.end)
            freed[thread].append(busy_until)
    for times in (*taken.values(), *freed.values()):
        times.sort()
    return lambda at, time: bisect_right(taken[at], time) - bisect_right(freed[at], time)


def _turn_costs(phases: Sequence[Phase], busy: BusyCores) -> Costs:
    """Between two phases a thread only spins: each turn costs `loop`, and `poll` a busy core."""
    work = [phase for phase in phases if phase.kind not in _NOT_WORK]
    work.sort(key=lambda phase: (phase.thread, phase.start))
    gaps = []  # the length of a turn, and the cores polled in it
    for before, after in pairwise(work):
        # A `complete` phase holds its own turn's polling.
        turns = after.turn - before.turn - (after.kind == "complete")
        if before.thread == after.thread and turns >= _FEWEST_IDLE_TURNS:
            middle = (before.end + after.start) // 2
            gaps.append(((after.start - before.end) / turns, busy(after.thread, middle)))
    loop = 0.0
    if empty := [length for length, cores in gaps if not cores]:
        loop = median(empty)
        yield "loop", loop
    if polls := [(length - loop) / cores for length, cores in gaps if cores]:
        yield "poll", median(polls)


def _work_costs(capture: Capture, edges: Edges, busy: BusyCores, poll: float) -> Costs:
    time: defaultdict[str, float] = defaultdict(float)
    items: defaultdict[str, int] = defaultdict(int)
    for phase in capture.phases:
        time[phase.kind] += phase.end - phase.start
        items[phase.kind] += phase.items
        if phase.kind == "complete":
            time[phase.kind] -= poll * busy(phase.thread, phase.start)
    each = {kind: time[kind] / count for kind, count in items.items() if count}
    for name, kind in (("dispatch", "dispatch"), ("wire", "wire"), ("release", "resolve")):
        if kind in each:
            yield name, each[kind]
    if "complete" in each:
        # Completing also tells the consumers that are already waiting, which has its own price.
        ends, submits = _last_ends(capture.rows), capture.submits
        told = {edge for edge in edges if submits.get(edge[1], 0) < ends.get(edge[0], 0)}
        yield "retire", each["complete"] - each.get("resolve", 0) * len(told) / len(capture.rows)
