"""Cutting a block into the stretches inside which instructions may move."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from ptosched.sched.instr import Instr, Role


class Region(NamedTuple):
    """`start` is the first instruction's index in its block; `before` and `after` are reasons."""

    instrs: Sequence[Instr]
    start: int = 0
    before: str = "block-start"
    after: str = "block-end"

    @property
    def end(self) -> int:
        return self.start + len(self.instrs)


def is_boundary(instr: Instr) -> bool:
    return instr.role not in ("schedulable", "structural")


def boundary_reason(instr: Instr) -> str:
    kind = "unsupported" if instr.role == "unsupported" else "boundary"
    return instr.reason or f"{kind}:{instr.name}"


def split(block: Sequence[Instr]) -> list[Region]:
    """Structural instructions alone make no region."""
    cuts = [(index, boundary_reason(i)) for index, i in enumerate(block) if is_boundary(i)]
    cuts = [(-1, "block-start"), *cuts, (len(block), "block-end")]
    stretches = (
        Region(block[first + 1 : last], first + 1, before, after)
        for (first, before), (last, after) in pairwise(cuts)
    )
    return [r for r in stretches if any(instr.role == "schedulable" for instr in r.instrs)]


class Coverage(NamedTuple):
    """How a function's instructions were classed. An unclassified one is a boundary as well."""

    roles: Counter[Role]
    boundary_reasons: Counter[str]
    unsupported: Counter[str]
    unclassified: Counter[str]

    @staticmethod
    def of(instrs: Iterable[Instr]) -> "Coverage":
        coverage = Coverage(Counter(), Counter(), Counter(), Counter())
        for instr in instrs:
            coverage.roles[instr.role] += 1
            if is_boundary(instr):
                coverage.boundary_reasons[boundary_reason(instr)] += 1
            if instr.role == "unsupported":
                coverage.unsupported[instr.name] += 1
            elif instr.role == "unclassified":
                coverage.unclassified[instr.name] += 1
                coverage.roles["boundary"] += 1
        return coverage
