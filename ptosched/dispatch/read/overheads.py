"""What the dispatcher's work cost in a capture. Nothing here looks at a replay.

A thread's work adds up, so its cost is a mean: time in a kind of phase over the items handled.
A latency has a long tail from queueing, which the simulator does not need to be told of, so it is
a median, or for `notice` the least seen. First uses meet cold caches, and are measured apart.
"""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from statistics import fmean, median

from ptosched.dispatch.model.machine import PUBLISHED_OVERHEADS, Machine, Overheads
from ptosched.dispatch.model.workload import OverheadSource
from ptosched.dispatch.read.capture import Capture, Phase, Row

# These lie inside other phases, or stand for turns that did nothing.
_NOT_WORK = ("idle", "scan", "resolve", "drain_prepare", "drain_publish")
_STARTS_COLD = ("dispatch", "complete")
_FEWEST_IDLE_TURNS = 2  # a shorter gap is mostly the ragged ends of the phases around it

Edges = Sequence[tuple[int, int]]
Costs = Iterator[tuple[str, float]]
BusyCores = Callable[[int, int], int]  # of a thread, at a time


def measure_overheads(
    capture: Capture, machine: Machine, edges: Edges
) -> tuple[Overheads, dict[str, OverheadSource]]:
    """Published figures stand in for what the capture does not show."""
    busy = _busy_cores(capture.rows, machine)
    costs = dict(_latencies(capture.rows, edges))
    costs.update(_turn_costs(capture.phases, busy))
    poll = costs.get("poll", PUBLISHED_OVERHEADS.poll)
    if capture.phases:
        phases, barriers = _take_drains_apart(capture.phases)
        costs.update(_work_costs(replace(capture, phases=phases), edges, busy, poll))
        if barriers:
            costs["drain"] = median(barriers)
    else:
        costs.update(_stamp_costs(capture.rows, machine, edges, poll))
    measured = {name: max(0, round(cost)) for name, cost in costs.items()}
    sources: dict[str, OverheadSource] = {
        name: "measured" if name in measured else "published"
        for name, published in PUBLISHED_OVERHEADS._asdict().items()
        if name in measured or published
    }
    return PUBLISHED_OVERHEADS._replace(**measured), sources


def _by_core(rows: Sequence[Row]) -> dict[int, list[Row]]:
    by_core: defaultdict[int, list[Row]] = defaultdict(list)
    for row in sorted(rows, key=lambda row: row.start):
        by_core[row.core].append(row)
    return by_core


def _last_ends(rows: Sequence[Row]) -> dict[int, int]:
    return {row.task: row.end for row in sorted(rows, key=lambda row: row.end)}


def _ready_times(rows: Sequence[Row], edges: Edges) -> defaultdict[int, int]:
    ends = _last_ends(rows)
    ready: defaultdict[int, int] = defaultdict(int)
    for producer, consumer in edges:
        ready[consumer] = max(ready[consumer], ends.get(producer, 0))
    return ready


def _latencies(rows: Sequence[Row], edges: Edges) -> Costs:
    ready = _ready_times(rows, edges)
    first_launches, launches, switches = [], [], []
    for visits in _by_core(rows).values():
        for before, row in zip([None, *visits], visits, strict=False):
            if row.sent is None or row.sent < ready[row.task]:
                continue  # dispatched early, so it also waited for its producers
            if not before:
                first_launches.append(row.start - row.sent)
            elif row.sent < before.end:
                switches.append(row.start - before.end)
            else:
                launches.append(row.start - row.sent)
    notices = [row.seen - row.end for row in rows if row.seen and row.seen >= row.end]
    if launches:
        yield "launch", median(launches)
    if first_launches:
        yield "cold_core", median(first_launches) - median(launches or [PUBLISHED_OVERHEADS.launch])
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
        turns = after.turn - before.turn - (1 if after.kind == "complete" else 0)
        if before.thread == after.thread and turns >= _FEWEST_IDLE_TURNS:
            middle = (before.end + after.start) // 2
            gaps.append(((after.start - before.end) / turns, busy(after.thread, middle)))
    loop = 0.0
    if empty := [length for length, cores in gaps if not cores]:
        loop = median(empty)
        yield "loop", loop
    if polls := [(length - loop) / cores for length, cores in gaps if cores]:
        yield "poll", median(polls)


def _take_drains_apart(phases: Sequence[Phase]) -> tuple[list[Phase], list[int]]:
    """The phases, with each drain's sending as a `dispatch`; and the rest of each drain's time.

    The runtime counts the subtasks that a drain has sent in the thread's next `dispatch` phase.
    """
    sending: defaultdict[tuple[int, int], list[Phase]] = defaultdict(list)
    for phase in phases:
        if phase.kind in ("drain_prepare", "drain_publish"):
            sending[phase.thread, phase.turn].append(phase)
    parted, barriers, counted = [], [], Counter[int]()
    for phase in sorted(phases):
        if phase.kind == "drain" and (parts := sending[phase.thread, phase.turn]):
            time = sum(part.end - part.start for part in parts)
            subtasks = sum(part.items for part in parts if part.kind == "drain_prepare")
            barriers.append(phase.end - phase.start - time)
            counted[phase.thread] += subtasks
            phase = phase._replace(kind="dispatch", start=phase.end - time, items=subtasks)
        elif phase.kind == "dispatch" and phase.items >= (again := counted.pop(phase.thread, 0)):
            phase = phase._replace(items=phase.items - again)
        parted.append(phase)
    return parted, barriers


def _work_costs(capture: Capture, edges: Edges, busy: BusyCores, poll: float) -> Costs:
    time: defaultdict[str, float] = defaultdict(float)
    items: Counter[str] = Counter()
    firsts: dict[tuple[int, str], Phase] = {}
    for phase in _without_polling(capture.phases, busy, poll):
        if not phase.items:
            continue
        if phase.kind in _STARTS_COLD and (phase.thread, phase.kind) not in firsts:
            firsts[phase.thread, phase.kind] = phase
        else:
            time[phase.kind] += phase.end - phase.start
            items[phase.kind] += phase.items
    each = {kind: time[kind] / count for kind, count in items.items()}
    for name, kind in (("dispatch", "dispatch"), ("wire", "wire"), ("release", "resolve")):
        if kind in each:
            yield name, each[kind]
    if "complete" in each:
        # Completing also tells the consumers that are already waiting, which has its own price.
        ends, submits = _last_ends(capture.rows), capture.submits
        told = {edge for edge in edges if submits.get(edge[1], 0) < ends.get(edge[0], 0)}
        yield "retire", each["complete"] - each.get("resolve", 0) * len(told) / len(capture.rows)
    yield from _cold_costs([phase for phase in firsts.values() if phase.kind in each], each)


def _cold_costs(firsts: Sequence[Phase], each: Mapping[str, float]) -> Costs:
    """The thread that first does a kind of work pays most; the others pay less for their first."""
    leaders: dict[str, float] = {}
    followers = []
    for phase in firsts:
        excess = phase.end - phase.start - phase.items * each[phase.kind]
        if phase.kind in leaders:
            followers.append(excess)
        else:
            leaders[phase.kind] = excess
    if leaders:
        usual = max(0, fmean(followers or leaders.values()))
        yield "cold_thread", usual
        yield "cold_run", fmean(leaders.values()) - usual


def _stamp_costs(rows: Sequence[Row], machine: Machine, edges: Edges, poll: float) -> Costs:
    """Without phases, a cost is the time since the thread's last stamp, if the work was waiting."""
    ready = _ready_times(rows, edges)
    stamps: defaultdict[tuple[int, int, str], list[int]] = defaultdict(list)  # when each was due
    for row in rows:
        if row.sent is not None and row.seen is not None:
            stamps[machine.thread_of(row.core), row.sent, "dispatch"].append(ready[row.task])
            stamps[machine.thread_of(row.core), row.seen, "retire"].append(row.end)
    gaps: defaultdict[str, list[float]] = defaultdict(list)
    for (previous_thread, before, _), (thread, time, kind) in pairwise(sorted(stamps)):
        due = stamps[thread, time, kind]  # a batch shares one stamp
        if thread == previous_thread and min(due) <= before:
            gaps[kind] += [(time - before) / len(due)] * len(due)
    for kind, lengths in gaps.items():
        yield kind, median(lengths) - (poll if kind == "retire" else 0)


def _without_polling(phases: Sequence[Phase], busy: BusyCores, poll: float) -> Iterator[Phase]:
    """The phases in order of time, each less the sweep over the busy cores that it begins with.

    Some revisions sweep twice a turn, which shows as two `complete` phases in one. Those that
    record `wire` or `idle` count a sweep that found nothing towards the phase after it.
    """
    completions = Counter((one.thread, one.turn) for one in phases if one.kind == "complete")
    sweep = poll / max(completions.values(), default=1)
    carries_over = any(phase.kind in ("wire", "idle") for phase in phases)
    turns = set()
    for phase in sorted(phases):
        opens_turn = phase.kind not in _NOT_WORK and (phase.thread, phase.turn) not in turns
        if opens_turn:
            turns.add((phase.thread, phase.turn))
        sweeps = phase.kind == "complete" or (opens_turn and carries_over)
        polling = round(sweep * busy(phase.thread, phase.start)) if sweeps else 0
        yield phase._replace(start=min(phase.start + polling, phase.end))
