"""The waits report as JSON."""

from ptosched.amdgpu.section import FunctionWaits, Run, WaitsSection


def render(section: WaitsSection) -> dict[str, object]:
    return {"applied": section.applied, "functions": list(map(_function, section.functions))}


def figures(run: Run) -> dict[str, int]:
    return {
        "cycles": run.cycles,
        "stall_cycles": run.stall_cycles,
        "waits": len(run.stalls),
        "wait_states": run.padding,
        "vgprs": run.registers.vector,
        "agprs": run.registers.accumulator,
        "sgprs": run.registers.scalar,
        "occupancy": run.registers.occupancy,
    }


def _function(function: FunctionWaits) -> dict[str, object]:
    return {
        "name": function.name,
        "line": function.line,
        "target": function.target,
        "wave_size": function.wave_size,
        "allocated": function.is_allocated,
        "status": function.status,
        "before": _run(function.before),
        "after": _run(function.after),
        "findings": [
            {"kind": kind, "line": line, "message": message, "cause_line": cause or None}
            for kind, line, message, cause in function.findings
        ],
    }


def _run(run: Run) -> dict[str, object]:
    stalls = [
        {
            "line": stall.line or None,
            "wait": stall.text,
            "cycles": stall.cycles,
            "access_line": None if stall.access is None else run.accesses[stall.access].line,
        }
        for stall in run.stalls
        if stall.cycles
    ]
    return {**figures(run), "stalls": stalls}
