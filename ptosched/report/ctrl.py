"""The views of what --optimize-ctrl did."""

from collections.abc import Iterator
from functools import reduce

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from ptosched.ir.diagnostics import printable
from ptosched.passes.ctrl.section import Accesses, Cause, CtrlSection, FunctionResult, Status
from ptosched.report.views import Views, no_picture, plain_table

_STATUSES: dict[Status, tuple[str, str]] = {
    "optimized": ("optimised and checked", "green"),
    "unchanged": ("unchanged, since no access can be saved", "dim"),
    "check-failed": ("unchanged, since the result failed its check", "red"),
}
_CAUSES: dict[Cause, str] = {
    "mixed": "{op} needs other bits than an op before it",
    "observer": "{op} must see {register} restored",
    "write": "{op} is not part of a round trip that can be moved",
    "clobber": "{op} may read and change {register}",
    "bounds": "the bounds of this inner loop are not known in front of the outer",
    "many-bounds": "the loops inside have too many different bounds to test",
    "region": "accesses cannot leave {op}",
    "no-trips": "this loop never runs",
    "no-gain": "moving the accesses would save none",
}


def _rich(section: CtrlSection, show: frozenset[str]) -> Iterator[RenderableType]:
    if not section.functions:
        yield Text("CTRL: no function has a guard or a write.")
    for position, function in enumerate(section.functions):
        if position:
            yield Text()
        title = printable(f"{function.register} in @{function.name}")
        yield Text.assemble(
            (title, "bold"), f", line {function.line}: ", _STATUSES[function.status]
        )
        yield Text()
        yield _accesses(function)
        if function.loops:
            yield Text()
            yield _loops(function)


def _accesses(function: FunctionResult) -> Table:
    table = plain_table()
    table.add_column("Ops, before → after")
    for heading in ("Reads", "Writes", "Bit ops"):
        table.add_column(heading, justify="right")
    for row in function.depths:
        place = f"loop depth {row.depth}" if row.depth else "outside loops"
        table.add_row(place, *map(_change, row.before, row.after))
    if len(function.depths) > 1:
        before = reduce(Accesses.plus, (row.before for row in function.depths))
        after = reduce(Accesses.plus, (row.after for row in function.depths))
        table.add_row("in all", *map(_change, before, after), style="bold")
    return table


def _change(before: int, after: int) -> Text:
    return Text(f"{before} → {after}", "green" if after < before else "" if after else "dim")


def _loops(function: FunctionResult) -> Table:
    table = plain_table()
    table.add_column("Loop", no_wrap=True)
    table.add_column("Depth", justify="right")
    table.add_column("Hoisted", overflow="fold")
    for loop in function.loops:
        verdict = Text("yes", "green")
        if blocker := loop.blocker:
            why = _CAUSES[blocker.cause].format(op=blocker.op, register=function.register)
            verdict = Text.assemble(("no", "yellow"), f", line {blocker.line}: {printable(why)}")
        table.add_row(f"line {loop.line}", str(loop.depth), verdict)
    return table


def _text(section: CtrlSection) -> Iterator[str]:
    for function in section.functions:
        yield (
            f"ctrl: function={function.name} line={function.line}"
            f" register={function.register} status={function.status}"
        )
        for row in function.depths:
            counts = zip(Accesses._fields, row.before, row.after, strict=True)
            changes = " ".join(f"{key}={before}->{after}" for key, before, after in counts)
            yield f"ctrl: depth={row.depth} {changes}"
        for loop in function.loops:
            verdict = "hoisted=yes"
            if blocker := loop.blocker:
                verdict = f"hoisted=no cause={blocker.cause} at={blocker.line} op={blocker.op}"
            yield f"ctrl: loop={loop.line} depth={loop.depth} {verdict}"


def _json(section: CtrlSection) -> dict[str, object]:
    return {"functions": [_function_json(function) for function in section.functions]}


def _function_json(function: FunctionResult) -> dict[str, object]:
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


VIEWS = Views(rich=_rich, text=_text, json=_json, dot=no_picture, trace=no_picture)
