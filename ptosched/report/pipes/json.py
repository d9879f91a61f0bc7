"""The pipes report as data."""

from ptosched.passes.sync.section import Estimate, FlagUse, FunctionResult, PipesSection


def render(section: PipesSection) -> dict[str, object]:
    return {"functions": [_function(function) for function in section.functions]}


def _function(function: FunctionResult) -> dict[str, object]:
    check = function.check
    return {
        "name": function.name,
        "line": function.line,
        "target": function.target,
        "target_assumed": function.target_assumed,
        "origin": function.origin,
        "estimate": function.estimate and _estimate(function.estimate),
        "flags": [_flag(flag) for flag in function.flags],
        "barriers": dict(function.barriers),
        "merged": function.merged,
        "check": {
            "errors": check.errors,
            "warnings": check.warnings,
            "runs": check.runs,
            "ops": check.ops,
            "ops_run": check.ops_run,
            "all_paths": check.all_paths,
            "unchecked": [{"line": gap.line, "what": gap.what} for gap in check.unchecked],
        },
    }


def _estimate(estimate: Estimate) -> dict[str, object]:
    limit = estimate.limit
    return {
        "inputs": dict(estimate.inputs),
        "complete": estimate.complete,
        "cycles": estimate.cycles,
        "dataflow_cycles": estimate.dataflow_cycles,
        "overlap": round(estimate.overlap, 3),
        "pipes": [
            {"pipe": load.pipe, "ops": load.ops, "busy": load.busy} for load in estimate.pipes
        ],
        "limit": {
            "kind": limit.kind,
            "name": limit.name,
            "line": limit.line or None,
            "cycles": limit.cycles,
        },
    }


def _flag(flag: FlagUse) -> dict[str, object]:
    hazard = flag.hazard and {
        "kind": flag.hazard.kind,
        "bytes": flag.hazard.memory,
        "earlier": flag.hazard.earlier._asdict(),
        "later": flag.hazard.later._asdict(),
        "carried": flag.hazard.carried,
    }
    return {
        "source": flag.source,
        "destination": flag.destination,
        "ids": flag.ids,
        "set_lines": flag.set_lines,
        "wait_lines": flag.wait_lines,
        "hazard": hazard,
        "implied": flag.implied,
    }
