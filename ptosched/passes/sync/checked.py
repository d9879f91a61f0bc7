"""Flags that the checker has seen, with whatever it still doubted ordered too."""

from typing import NamedTuple

from ptosched.check.sync.faults import Race
from ptosched.check.sync.verdict import Verdict, check
from ptosched.ir.ops import Op
from ptosched.passes.sync.synchronise import Insertion, synchronise
from ptosched.pto.pipes.kernel import Kernel

_MAX_ROUNDS = 4


class Synchronised(NamedTuple):
    """The keys are functions of the module as it was."""

    kernel: Kernel
    insertions: dict[Op, Insertion]
    verdicts: dict[Op, Verdict]


def synchronise_and_check(kernel: Kernel, bare: list[Op], checked: list[Op]) -> Synchronised:
    """Two ops that the inserter proves apart, and the checker cannot, get a flag all the same."""
    module, doubts = kernel.module, set[tuple[Op, Op]]()
    for _ in range(_MAX_ROUNDS):
        insertions = synchronise(kernel, bare, doubts)
        source = module.source.rewritten(e for one in insertions.values() for e in one.edits)
        after = Kernel(module.reread(source)) if insertions else kernel
        functions = dict(zip(module.all_functions, after.module.all_functions, strict=True))
        verdicts = {function: check(after, functions[function]) for function in checked}
        races = [
            fault
            for verdict in verdicts.values()
            for fault in verdict.faults
            if isinstance(fault, Race) and fault.path and not (fault.sure or fault.between_cores)
        ]
        if not races:
            break
        original = {
            new: old
            for function in bare
            for new, old in zip(
                _workers(after, functions[function]), _workers(kernel, function), strict=True
            )
        }
        pairs = [(race.earlier.issue.step.op, race.later.issue.step.op) for race in races]
        found = {(original[a], original[b]) for a, b in pairs if a in original and b in original}
        if found <= doubts:
            break
        doubts |= found
    return Synchronised(after, insertions, verdicts)


def _workers(kernel: Kernel, function: Op) -> list[Op]:
    return [op for op in function.walk() if kernel.work(op).steps]
