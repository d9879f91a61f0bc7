"""The check of a rescheduled VPTO function: each op reads what it read before.

Both versions are run on symbols (replay.py). Each value is a term that says how it was made, so a
recomputed value is the same term as its original. The output may hold no term that the input
lacks, and must have all of the input's ops. That leaves the order of memory accesses, and any two
that have changed places must be provably apart (overlap.py).

It shares the reader and the op table with the scheduler, and none of its analysis.
"""

from collections.abc import Mapping

from ptosched.check.vector.faults import Fault, LostOp, SwappedAccesses
from ptosched.check.vector.overlap import swapped_conflict
from ptosched.check.vector.replay import Mismatch, Replay
from ptosched.check.vector.terms import Terms
from ptosched.ir.ops import Op
from ptosched.pto.syntax.module import Module, OpId


def find_fault(
    before: Module, old: Op, after: Module, new: Op, factors: Mapping[OpId, int]
) -> Fault | None:
    """`factors` are the scheduler's claims: by how much it has unrolled each loop of `old`."""
    terms = Terms()
    try:
        expected = Replay(before, terms, factors).run(old)
        found = Replay(after, terms, {}, expected).run(new)
    except Mismatch as mismatch:
        return mismatch.fault
    for term, op in expected.ops.items():
        if term not in found.ops:
            return LostOp(before, op)
    for term, epoch in found.epochs.items():
        if pair := swapped_conflict(expected.epochs[term].accesses, epoch.accesses):
            first, second = (expected.ops[access.term] for access in pair)
            return SwappedAccesses(before, second, passed=first)
    return None
