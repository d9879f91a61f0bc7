"""The one way in which a pass changes a program: rewrite, read again, check, keep or roll back."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Generic, NamedTuple, TypeVar

from ptosched.ir.source import Edit, Source

Unit = TypeVar("Unit", bound=Hashable)
"""What is kept or rolled back as a whole: a function, as a rule."""
Program = TypeVar("Program")
Finding = TypeVar("Finding")


class Checked(NamedTuple, Generic[Unit, Finding]):
    """`source` is the very one that was given if no change is kept."""

    source: Source
    rejected: dict[Unit, Finding]


def rewrite_checked(
    source: Source,
    edits: Mapping[Unit, Sequence[Edit]],
    read: Callable[[Source], Program],
    check: Callable[[Unit, Program], Finding | None],
) -> Checked[Unit, Finding]:
    """`check` sees each changed unit in the program that was read from the rewritten text.

    A unit for which it returns a finding stays as it was. The pass then says so: an optimisation
    warns, and a lowering or an insertion stops with an error.
    """
    changed = [unit for unit, own in edits.items() if own]
    if not changed:
        return Checked(source, {})
    output = source.rewritten(edit for unit in changed for edit in edits[unit])
    program = read(output)
    rejected = {unit: found for unit in changed if (found := check(unit, program)) is not None}
    if rejected:
        kept = (unit for unit in changed if unit not in rejected)
        output = source.rewritten(edit for unit in kept for edit in edits[unit])
    return Checked(output, rejected)
