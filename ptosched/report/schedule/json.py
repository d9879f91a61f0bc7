"""The schedule as data. docs/json.md lists the keys; none may go or change its meaning."""

from ptosched.report.schedule import facts
from ptosched.sched.instr import ROLES
from ptosched.sched.result import FunctionResult, Peak, RegionResult, ScheduleSection, Trial
from ptosched.sched.scopes import ScopeResult, Timed
from ptosched.sched.timing import Bound

Json = dict[str, object]


def render(section: ScheduleSection) -> Json:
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


def _timed(timed: Timed) -> Json:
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
