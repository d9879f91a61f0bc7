"""The schedule for other programs: as JSON, as graphs and as timelines."""

from collections.abc import Iterator
from itertools import pairwise

from ptosched.report.graphviz import Box, Digraph, Link
from ptosched.report.perfetto import Sample, Slice, Timeline
from ptosched.report.schedule import facts
from ptosched.sched.graph import Edge
from ptosched.sched.instr import ROLES
from ptosched.sched.search.result import (
    FunctionResult,
    Peak,
    RegionResult,
    ScheduleSection,
    ScopeResult,
    Timed,
    TimedInTurn,
    Trial,
)
from ptosched.sched.timing import Bound

# docs/json.md lists the keys; none may go or change its meaning.

Json = dict[str, object]


def json(section: ScheduleSection) -> Json:
    return {"applied": section.applied, "functions": list(map(_function, section.functions))}


def _function(function: FunctionResult) -> Json:
    coverage = function.coverage
    return {
        "name": function.name,
        "target": function.target,
        "model": function.model.name,
        "assumed_latencies": facts.assumed_ops(function),
        "coverage": {role: coverage.roles[role] for role in ROLES},
        "boundaries": dict(sorted(coverage.boundary_reasons.items())),
        "scopes": list(map(_scope, function.scopes)),
        "rewrites": [rewrite._asdict() for rewrite in function.rewrites],
        "regions": list(map(_region, facts.regions(function))),
    }


def _scope(scope: ScopeResult) -> Json:
    return {
        "line": scope.line,
        "before": _timed(scope.before),
        "after": _timed(scope.after),
        "loops": [
            {
                "line": line,
                "trips": trips,
                "factor": factor,
                "cycles_per_trip_before": round(before, 2),
                "cycles_per_trip_after": None if after is None else round(after, 2),
            }
            for line, trips, before, after, factor in scope.loops()
        ],
    }


def _timed(timed: Timed | TimedInTurn) -> Json:
    return {
        "cycles": timed.cycles,
        "bound": _bound(timed.bound),
        "register_stalls": timed.register_stalls,
        "peaks": _peaks(timed.peaks),
    }


def _region(region: RegionResult) -> Json:
    problem = region.problem
    first, last = facts.lines(region)
    return {
        "first_line": first,
        "last_line": last,
        "starts_at": problem.region.before,
        "ends_at": problem.region.after,
        "trips": problem.timing.trips,
        "bound": _bound(region.bound),
        "strategy": region.strategy,
        "before": _trial(region.before),
        "after": _trial(region.after),
        "nodes": [
            {"op": instr.name, "line": instr.line, "class": instr.sched_class.name}
            for instr in problem.instrs
        ],
        "edges": [
            {"from": first, "to": second, "kind": kind, "latency": latency, "reason": reason}
            for first, second, kind, latency, reason in problem.graph.edges
        ],
        "critical_path": problem.graph.critical_path(),
    }


def _trial(trial: Trial) -> Json:
    return {
        "cycles": trial.cycles,
        "copies": trial.copies,
        "peaks": _peaks(trial.peaks),
        "order": list(trial.order),
        "starts": [step.cycle for step in trial.steps],
    }


def _bound(bound: Bound) -> Json:
    return {"cycles": bound.cycles, "cause": bound.cause, "resource": bound.what or None}


def _peaks(peaks: list[Peak]) -> Json:
    return {
        peak.pressure_set: {
            "registers": peak.registers,
            "limit": peak.limit,
            "line": peak.line,
            "live": [reg.name for reg in peak.live],
        }
        for peak in peaks
    }


# Each region's graph, with its critical path in red. Edges that carry no value are dashed.

_LABEL_LENGTH = 48


def dot(section: ScheduleSection) -> Iterator[Digraph]:
    for function in section.functions:
        for region in facts.regions(function):
            graph = region.problem.graph
            path = graph.critical_path()
            on_path, steps = set(path), set(pairwise(path))
            boxes = [
                Box(f"{instr.line}: {_shortened(facts.label(instr))}", node in on_path)
                for node, instr in enumerate(region.problem.instrs)
            ]
            longest = {edge[:2]: edge for edge in sorted(graph.edges, key=lambda e: e.latency)}
            links = [
                Link(*ends, _label(edge), ends in steps, edge.kind != "data")
                for ends, edge in sorted(longest.items())
            ]
            title = f"{facts.title(function, region)}: critical path {graph.height[path[0]]} cycles"
            yield Digraph(title, boxes, links)


def _label(edge: Edge) -> str:
    return str(edge.latency or "") if edge.kind == "data" else edge.kind


def _shortened(text: str) -> str:
    return text if len(text) <= _LABEL_LENGTH else text[: _LABEL_LENGTH - 1] + "…"


# One run of each region, before and after: a track for each unit, and the registers in use.


def trace(section: ScheduleSection) -> Iterator[Timeline]:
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
