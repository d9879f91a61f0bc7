"""Flags for the functions of a module that have none."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from ptosched.check.sync.findings import Race
from ptosched.check.sync.verdict import Verdict, check
from ptosched.ir.ops import Op
from ptosched.ir.source import Edit
from ptosched.passes.sync.conflicts import Doubts
from ptosched.passes.sync.emit import edits_for, tail_barriers
from ptosched.passes.sync.event_ids import Shortage, allocate
from ptosched.passes.sync.plan import Point
from ptosched.passes.sync.planner import plan_of
from ptosched.pto.pipes import pipetable
from ptosched.pto.pipes.kernel import Kernel
from ptosched.pto.pipes.outline import outlines
from ptosched.pto.pipes.pipetable import ALL, Route
from ptosched.pto.pipes.signals import Barrier, Flag
from ptosched.pto.semantics.levels import Level, level_of
from ptosched.pto.syntax.editing import Names

Ids = dict[Route, set[int]]
_MAX_ROUNDS = 4


class Insertion(NamedTuple):
    edits: list[Edit]
    shortages: list[Shortage]
    stops: list[Point]
    """Where all pipes are stopped, for want of anything better."""


def has_flags(kernel: Kernel, function: Op) -> bool:
    """Barriers alone do not count."""
    signals = (kernel.signal(op) for op in function.walk())
    return any(signal and not isinstance(signal, Barrier) for signal in signals)


def wants_flags(kernel: Kernel, function: Op) -> bool:
    """Flags amid vector ops that are in no scope yet would cut the scopes that ptoas is to find."""
    if kernel.helper_pipe(function) or has_flags(kernel, function):
        return False
    pipes = {step.pipe for op in function.walk() for step in kernel.work(op).steps}
    if not pipes or (pipes == {"S"} and function in kernel.called):
        return False
    level = level_of(kernel.module, function)
    return level not in (Level.VMI, Level.UNSCOPED) or not unscoped_vector_ops(kernel, function)


def unscoped_vector_ops(kernel: Kernel, function: Op) -> list[Op]:
    facts = kernel.module.facts
    return [
        op
        for op in function.walk()
        if facts(op).level in ("vector", "vmi")
        if not any(facts(outer).vector_scope for outer in op.ancestors())
    ]


def synchronise(
    kernel: Kernel, functions: list[Op], doubts: Doubts = frozenset()
) -> dict[Op, Insertion]:
    """Callees come first, so that their callers can keep clear of their ids."""
    names, insertions = Names(kernel.module.source), {}
    used = {function: _own_ids(kernel, function) for function in kernel.module.all_functions}
    by_hand = [function for function in used if has_flags(kernel, function)]
    reached = {function: list(_callees(kernel, function)) for function in functions}
    for function in sorted(functions, key=lambda function: len(reached[function])):
        is_called = function in kernel.called
        taken: Ids = defaultdict(set)
        for other in reached[function] + (by_hand if is_called else []):
            for route, ids in used[other].items():
                taken[route] |= ids
        insertion = insertions[function] = Insertion([], [], [])
        for outline in outlines(kernel, function):
            plan = plan_of(outline, doubts)
            chains, shortages = allocate(outline, plan, taken, frugal=is_called)
            for chain in chains:
                used[function][chain.pairs[0].route].update(chain.ids)
            insertion.edits.extend(edits_for(outline, plan, chains, names))
            insertion.shortages.extend(shortages)
            insertion.stops.extend(at for at, barriers in plan.barriers.items() if ALL in barriers)
        insertion.edits.extend(tail_barriers(kernel.module, function))
    return insertions


def _callees(kernel: Kernel, function: Op) -> Iterator[Op]:
    """The function, and all that it calls."""
    found = [function]
    for current in found:
        yield current
        callees = dict.fromkeys(kernel.callee(op) for op in current.walk())
        found += [callee for callee in callees if callee and callee not in found]


def _own_ids(kernel: Kernel, function: Op) -> Ids:
    ids: Ids = defaultdict(set)
    for op in function.walk():
        if isinstance(flag := kernel.signal(op), Flag):
            ids[flag.route].update([flag.id] if isinstance(flag.id, int) else pipetable.event_ids())
        for own in kernel.work(op).own_flags:
            ids[own.route].add(own.id)
    return ids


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
            for fault in verdict.findings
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
