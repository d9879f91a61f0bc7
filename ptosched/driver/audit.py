"""--audit-ops: how the op tables class each op."""

from collections.abc import Iterator

from ptosched.amdgpu.isa import audit as amdgpu
from ptosched.driver.options import Format
from ptosched.pto.dialect.optable import op_table
from ptosched.sched.instr import ROLES


def audit(input_format: Format | None) -> Iterator[str]:
    if input_format in (None, "pto"):
        yield from _pto()
    if input_format != "pto":
        yield from amdgpu.audit()


def _pto() -> list[str]:
    table = op_table()
    by_role = {
        role: sorted(n for n, facts in table.items() if facts.role == role) for role in ROLES
    }
    totals = " ".join(f"{role}={len(names)}" for role, names in by_role.items())
    lines = [f"pto: {role} {name}" for role, names in by_role.items() for name in names]
    return [f"pto: coverage {totals}", *lines]
