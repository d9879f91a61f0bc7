"""--audit-ops for PTO: how the op table classes each op."""

from ptosched.pto.dialect.optable import op_table
from ptosched.sched.instr import ROLES


def audit() -> list[str]:
    table = op_table()
    by_role = {
        role: sorted(n for n, facts in table.items() if facts.role == role) for role in ROLES
    }
    totals = " ".join(f"{role}={len(names)}" for role, names in by_role.items())
    lines = [f"pto: {role} {name}" for role, names in by_role.items() for name in names]
    return [f"pto: coverage {totals}", *lines]
