"""The CTRL report as `key=value` lines."""

from collections.abc import Iterator

from ptosched.passes.ctrl.section import Accesses, CtrlSection


def render(section: CtrlSection) -> Iterator[str]:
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
