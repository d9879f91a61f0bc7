"""--audit-ops for AMDGPU: how the opcode table classes each family of instructions."""

from ptosched.amdgpu.isa.targets import facts


def audit() -> list[str]:
    """A family is shown as its pattern. Any other mnemonic is unclassified, and never moves."""
    by_role: dict[str, list[str]] = {"schedulable": [], "rebuilt": [], "boundary": []}
    for form in facts("opcodes")["forms"]:
        traits = form["traits"].split()
        is_rebuilt = not {"wait", "hint", "note"}.isdisjoint(traits)
        role = "boundary" if "fixed" in traits else "rebuilt" if is_rebuilt else "schedulable"
        by_role[role].append(form["match"])
    totals = " ".join(f"{role}={len(patterns)}" for role, patterns in by_role.items())
    lines = [f"amdgpu: {role} {text}" for role, patterns in by_role.items() for text in patterns]
    return [f"amdgpu: coverage {totals}", *lines]
