"""The CTRL report as JSON."""

from ptosched.passes.ctrl.section import CtrlSection, FunctionResult


def render(section: CtrlSection) -> dict[str, object]:
    return {"functions": [_function(function) for function in section.functions]}


def _function(function: FunctionResult) -> dict[str, object]:
    return {
        "name": function.name,
        "line": function.line,
        "register": function.register,
        "status": function.status,
        "depths": [
            {"depth": row.depth, "before": row.before._asdict(), "after": row.after._asdict()}
            for row in function.depths
        ],
        "loops": [
            {
                "line": loop.line,
                "depth": loop.depth,
                "hoisted": loop.blocker is None,
                "blocker": loop.blocker._asdict() if loop.blocker else None,
            }
            for loop in function.loops
        ],
    }
