"""Flags for the functions of a module that have none."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from ptosched.check.sync.findings import Finding, Race
from ptosched.check.sync.verdict import Verdict, check
from ptosched.ir.checked import rewrite_checked
from ptosched.ir.ops import Op
from ptosched.ir.source import Edit, Source
from ptosched.passes.sync.conflicts import Doubts
from ptosched.passes.sync.emit import emit, emit_tail_barriers
from ptosched.passes.sync.event_ids import Shortage, allocate
from ptosched.passes.sync.mem_bars import place_mem_bars
from ptosched.passes.sync.plan import Point
from ptosched.passes.sync.planner import plan_of
from ptosched.pto.pipes import pipetable
from ptosched.pto.pipes.kernel import Kernel
from ptosched.pto.pipes.mem_bars import scopes_of
from ptosched.pto.pipes.outline import outlines
from ptosched.pto.pipes.pipetable import ALL, Route
from ptosched.pto.pipes.signals import Barrier, Flag
from ptosched.pto.semantics.levels import Level, level_of
from ptosched.pto.syntax.editing import Names
from ptosched.pto.syntax.module import Module
from ptosched.pto.syntax.rewriter import Rewriter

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
        rewriter = Rewriter(kernel.module, names)
        for outline in () if _only_dispatches(kernel, function) else outlines(kernel, function):
            plan = plan_of(outline, doubts)
            chains, shortages = allocate(outline, plan, taken, frugal=is_called)
            for chain in chains:
                used[function][chain.pairs[0].route].update(chain.ids)
            emit(outline, plan, chains, rewriter)
            insertion.shortages.extend(shortages)
            insertion.stops.extend(at for at, barriers in plan.barriers.items() if ALL in barriers)
        emit_tail_barriers(function, rewriter)
        insertion.edits.extend(rewriter.edits())
    return insertions


def _only_dispatches(kernel: Kernel, function: Op) -> bool:
    """An entry that just calls each core's code, which ends by draining its pipes."""
    workers = (op for op in function.walk() if kernel.work(op).steps)
    return kernel.is_mixed(function) and all(
        kernel.callee(op) and kernel.core_of(op) for op in workers
    )


def missing_mem_bars(kernel: Kernel, functions: list[Op]) -> dict[Op, list[Edit]]:
    """Flags do not reach into a vector scope, so a function that has them may still lack these."""
    edits = {}
    for function in functions:
        if scopes := scopes_of(kernel, function):
            rewriter = Rewriter(kernel.module)
            if sum(place_mem_bars(kernel, scope, rewriter) for scope in scopes):
                edits[function] = rewriter.edits()
    return edits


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

    source: Source
    """With the flags; or as it was, if the check finds an error."""
    kernel: Kernel
    """With the flags, as they were checked."""
    insertions: dict[Op, Insertion]
    verdicts: dict[Op, Verdict]
    mem_bars: dict[Op, list[Edit]]


def synchronise_and_check(kernel: Kernel, bare: list[Op], checked: list[Op]) -> Synchronised:
    """Two ops that the inserter proves apart, and the checker cannot, get a flag all the same."""
    doubts, mem_bars = set[tuple[Op, Op]](), missing_mem_bars(kernel, kernel.module.functions)
    for _ in range(_MAX_ROUNDS):
        done = _apply(kernel, synchronise(kernel, bare, doubts), mem_bars, checked)
        found = _doubts(kernel.module, done)
        if found <= doubts:
            break
        doubts |= found
    return done


def _apply(
    kernel: Kernel,
    insertions: dict[Op, Insertion],
    mem_bars: dict[Op, list[Edit]],
    checked: list[Op],
) -> Synchronised:
    """A callee is checked within its callers, so the module is kept or refused as a whole."""
    verdicts: dict[Op, Verdict] = {}
    read = kernel

    def first_error(module: Module, after: Kernel) -> Finding | None:
        nonlocal read
        read = after
        functions = dict(zip(module.all_functions, after.module.all_functions, strict=True))
        verdicts.update((function, check(after, functions[function])) for function in checked)
        return next((f for verdict in verdicts.values() for f in verdict.findings if f.sure), None)

    module = kernel.module
    edits = [edit for insertion in insertions.values() for edit in insertion.edits]
    edits += [edit for own in mem_bars.values() for edit in own]
    if not edits:
        first_error(module, kernel)
    outcome = rewrite_checked(
        module.source, {module: edits}, lambda source: Kernel(module.reread(source)), first_error
    )
    return Synchronised(outcome.source, read, insertions, verdicts, mem_bars)


def _doubts(module: Module, done: Synchronised) -> set[tuple[Op, Op]]:
    """The pairs of the module's ops that may have met in a run, and that flags could order."""
    doubts = set()
    for race in (finding for verdict in done.verdicts.values() for finding in verdict.findings):
        if type(race) is Race and race.path and not race.sure:
            earlier = module.counterpart(race.earlier.issue.step.op, done.kernel.module)
            later = module.counterpart(race.op, done.kernel.module)
            if earlier and later and any(outer in done.insertions for outer in later.ancestors()):
                doubts.add((earlier, later))
    return doubts
