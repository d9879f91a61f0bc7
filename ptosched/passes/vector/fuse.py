"""Fusing the scopes of a module: each way is rated by the timing model, and the best is checked."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from ptosched.check.interpreter import compare
from ptosched.check.sync import verdict
from ptosched.check.sync.findings import Finding, Gap, MissingMemBar
from ptosched.ir.checked import rewrite_checked
from ptosched.ir.diagnostics import Log, note
from ptosched.ir.ops import Op
from ptosched.ir.source import Edit, Location, Source
from ptosched.passes.vector.cleanup import regrouped_reductions
from ptosched.passes.vector.describe import Describer
from ptosched.passes.vector.fusion.barriers import Barrier, Part, walk, with_barriers
from ptosched.passes.vector.fusion.emit import Emitter, broadcasts
from ptosched.passes.vector.fusion.forwarding import Tally
from ptosched.passes.vector.fusion.lift import Lifter
from ptosched.passes.vector.fusion.loops import Fuser
from ptosched.passes.vector.fusion.nest import Body, Graph, Load, ObstacleError, accesses_in
from ptosched.passes.vector.fusion.scopes import Chain, Function, Reach
from ptosched.passes.vector.reorder import Plan
from ptosched.passes.vector.scope import Scope
from ptosched.passes.vector.versions import Fused, Versions
from ptosched.pto.analysis.pointers import Addresses
from ptosched.pto.pipes.kernel import Kernel
from ptosched.pto.pipes.mem_bars import MEM_BAR
from ptosched.pto.semantics.control import loop_of
from ptosched.pto.syntax.module import Module
from ptosched.pto.syntax.rewriter import Names, Rewriter
from ptosched.sched.cost import Cost
from ptosched.sched.search.result import Rewrite
from ptosched.sched.timing.flow import ASSUMED_TRIPS

# Inner loops stay loops, or those of up to 8 trips are laid out, so that a row is in registers.
_INLINE_TRIPS = (1, 8)
# Reordering alone may gain about as much.
_LEAST_GAIN = 0.03
_OTHER_TRIPS = (1, 64)
# For less than one of these, or the passing of a flag, a scope stays as its author wrote it.
_WORTH_A_REWRITE = ("fused", "forwarded", "dropped", "broadcast")
_WORDS = {
    "scopes": "joins {} scopes",
    "fused": "fuses {} loop{s} into others",
    "forwarded": "keeps {} load{s} in registers",
    "merged": "merges {} load{s} into equal ones",
    "dropped": "drops {} store{s}",
    "hoisted": "hoists {} load{s}",
    "broadcast": "makes {} broadcast load{s}",
    "barriers": "has {} barrier{s}",
}


_Fault = compare.Difference | Finding | Gap


@dataclass(eq=False)
class _Candidate:
    """One way to write a chain of scopes."""

    chain: Chain
    parts: list[Part]
    tally: Tally
    obstacles: list[ObstacleError]
    plan: Plan | None = None
    """None until it has been rated, and if ptoas would change its results."""
    cost: Cost = field(init=False)


def fuse(describer: Describer, scopes: Mapping[Op, Sequence[Op]], log: Log) -> Fused:
    """`scopes` has, for each function, those that may be rewritten."""
    module, kernel = describer.module, Kernel(describer.module)
    planners = {f: _Planner(describer, kernel, f, own) for f, own in scopes.items()}
    pending, edits = planners, dict[Op, list[Edit]]()
    while pending:
        chains = [(planner, chain) for planner in pending.values() for chain in planner.start()]
        lost = [(p, chain) for p, chain in _choose(describer, chains) if len(chain.scopes) > 1]
        _choose(describer, [(p, Chain([scope])) for p, chain in lost for scope in chain.scopes])
        names = Names(module.source)
        edits |= {f: _write(Rewriter(module, names), p.chosen).edits() for f, p in pending.items()}
        source, rejected = rewrite_checked(
            module.source,
            {function: edits[function] for function in pending},
            read=lambda source: Kernel(module.reread(source)),
            check=lambda function, after: planners[function].check(after),
        )
        edits |= {function: [] for function in rejected}
        is_whole = pending is planners
        pending = {
            f: planners[f] for f, fault in rejected.items() if planners[f].retreat(fault, log)
        }
    if not is_whole:
        source = module.source.rewritten(edit for own in edits.values() for edit in own)
    chosen = [candidate for planner in planners.values() for candidate in planner.chosen]
    after = _in_rated_order(describer, source, chosen) if chosen else module
    made = {
        op: c.chain.scopes for op, c in zip(_new_scopes(module, after, chosen), chosen, strict=True)
    }
    return Fused(after, made, {f: planner.rewrites() for f, planner in planners.items()})


class _Planner:
    """What can be done in one function, and what has been chosen."""

    def __init__(
        self, describer: Describer, kernel: Kernel, function: Op, scopes: Sequence[Op]
    ) -> None:
        self._describer, self._module = describer, describer.module
        self._kernel, self._op = kernel, function
        self._reach = Reach.BARRIERS
        self._reference: compare.Reference | None = None
        self._unread: list[ObstacleError] = []
        self._graph, addresses = Graph(self._module), Addresses(kernel, function)
        self._lifters = {n: Lifter(self._graph, addresses.integers, n) for n in _INLINE_TRIPS}
        self.chosen: list[_Candidate] = []
        self.obstacles: list[ObstacleError] = []
        self._bodies: dict[Op, Body] = {}
        for scope in scopes:
            try:
                self._bodies[scope] = self._lifters[_INLINE_TRIPS[0]].lift(scope)
            except ObstacleError as error:
                self._unread.append(error)
        self._function = Function(kernel, addresses, function, self._bodies)

    def start(self) -> list[Chain]:
        chains = list(self._function.chains(self._reach))
        self.obstacles = [*self._unread, *self._function.obstacles]
        return chains

    def candidates(self, chain: Chain) -> Iterator[_Candidate]:
        sizes = set()
        has_barriers = any(op.name == MEM_BAR for scope in chain.scopes for op in scope.walk())
        for inline_trips, lifter in self._lifters.items():
            fuser = Fuser(self._graph, inline_trips, has_barriers)
            try:
                body: Body = [s for scope in chain.scopes for s in lifter.lift(scope)]
                size = len(body), len(list(accesses_in(body)))
                if size in sizes:
                    continue
                sizes.add(size)
                body = fuser.run(body, self._function.live_after(chain))
            except ObstacleError as error:
                self.obstacles += [error] if inline_trips == _INLINE_TRIPS[0] else []
                continue
            tally = fuser.tally
            tally["scopes"] = len(chain.scopes) if len(chain.scopes) > 1 else 0
            tally["broadcast"] = sum(
                isinstance(a, Load) and broadcasts(a) for a in accesses_in(body)
            )
            if chain.reach is not Reach.PURE_OPS or any(tally[kind] for kind in _WORTH_A_REWRITE):
                parts = with_barriers(body, in_loops=has_barriers)
                tally["barriers"] = sum(isinstance(part, Barrier) for part in walk(parts))
                yield _Candidate(chain, parts, tally, fuser.obstacles)
            elif inline_trips == _INLINE_TRIPS[0]:
                self.obstacles += fuser.obstacles

    def choose(self, chain: Chain, candidates: list[_Candidate]) -> bool:
        costs = [_cost(Plan(Scope(self._describer, scope))) for scope in chain.scopes]
        given = Cost(
            cycles=sum(cost.cycles for cost in costs) * self._runs_saved(chain),
            excess=tuple(map(max, zip(*(cost.excess for cost in costs), strict=True))),
            other_cycles=tuple(map(sum, zip(*(cost.other_cycles for cost in costs), strict=True))),
        )
        rated = [candidate for candidate in candidates if candidate.plan]
        gains = [c for c in rated if c.cost.beats(given, margin=_LEAST_GAIN)]
        if gains:
            self.chosen.append(min(gains, key=lambda candidate: candidate.cost.rank))
        elif not rated:
            self.obstacles.append(ObstacleError(chain.scopes[0], "ptoas would regroup reductions"))
        elif all(candidate.cost.needs_more_registers_than(given) for candidate in rated):
            self.obstacles.append(
                ObstacleError(chain.scopes[0], "it would need too many registers")
            )
        else:
            self.obstacles.append(ObstacleError(chain.scopes[0], "the model sees no gain"))
        return bool(gains)

    def _runs_saved(self, chain: Chain) -> int:
        """How many runs of the old scopes one run of the new one stands for."""
        runs = 1
        for loop in filter(None, map(loop_of, chain.scopes[0].ancestors())):
            if chain.leaves and loop.op.start >= chain.leaves.start:
                trips = self._describer.integers.trip_count(loop)
                runs *= ASSUMED_TRIPS if trips is None else trips
        return runs

    def check(self, after: Kernel) -> _Fault | None:
        before, old = self._kernel, self._op
        new = after.module.all_functions[before.module.all_functions.index(old)]
        self._reference = self._reference or compare.Reference(before, old)
        if difference := self._reference.find_difference(after, new):
            return difference
        found = verdict.check(after, new, past_errors=True)
        if self._reached() is Reach.BARRIERS and (gap := next(iter(found.gaps), None)):
            return gap
        known = verdict.check(before, old, past_errors=True).findings if found.findings else []
        identities = {_identity(before.module, finding) for finding in known}
        return next(
            (f for f in found.findings if _identity(after.module, f) not in identities), None
        )

    def retreat(self, fault: _Fault, log: Log) -> bool:
        """Gives up what was chosen. Returns whether to try again, with scopes that move less."""
        reached = self._reached()
        self.chosen.clear()
        if not isinstance(fault, compare.Difference):
            if reached is not Reach.PURE_OPS:
                self._reach = Reach(reached - 1)
                return True
            reason = f"the race check does not accept the result, at a '{fault.op.name}'"
        else:
            reason = compare.describe(fault)
            if not isinstance(fault, compare.NotRun):
                place, name = self._module.locate(self._op), self._module.symbol(self._op)
                problem = f"@{name} is not fused: the result failed the check; please report this"
                log.warning(place, problem, note(Location(place.file), reason), code="check-failed")
        self.obstacles = [ObstacleError(self._op, reason)]
        return False

    def _reached(self) -> Reach:
        return max(candidate.chain.reach for candidate in self.chosen)

    def rewrites(self) -> list[Rewrite]:
        line, found = self._module.line, []
        for candidate in self.chosen:
            counts = ((words, candidate.tally[kind]) for kind, words in _WORDS.items())
            done = [words.format(n, s="s" if n > 1 else "") for words, n in counts if n]
            if loop := candidate.chain.leaves:
                done.append(f"runs once, before the loop on line {line(loop)}")
            found.append(Rewrite("fuse", line(candidate.chain.scopes[0]), ", ".join(done)))
        for error in (*self.obstacles, *(e for c in self.chosen for e in c.obstacles)):
            found.append(Rewrite("not-fused", line(error.op), f"not fused: {error.reason}"))
        return sorted(dict.fromkeys(found), key=lambda rewrite: rewrite.line)


def _choose(
    describer: Describer, chains: list[tuple[_Planner, Chain]]
) -> list[tuple[_Planner, Chain]]:
    """Returns the chains of which every candidate loses. The module is read once for each round."""
    module = describer.module
    rivals = [list(planner.candidates(chain)) for planner, chain in chains]
    for position in range(max(map(len, rivals), default=0)):
        tried = [candidates[position] for candidates in rivals if position < len(candidates)]
        trial = Describer(module.reread(_write(Rewriter(module), tried).source()), describer.model)
        for candidate, op in zip(tried, _new_scopes(module, trial.module, tried), strict=True):
            if not regrouped_reductions(trial, op):
                candidate.plan = Plan(Scope(trial, op))
                candidate.plan.search(effort=1, share=0)
                candidate.cost = _cost(candidate.plan)
    return [
        (planner, chain)
        for (planner, chain), candidates in zip(chains, rivals, strict=True)
        if candidates and not planner.choose(chain, candidates)
    ]


def _cost(plan: Plan) -> Cost:
    """With the registers that it needs once ptoas has hoisted and merged, and with other counts."""
    cost = Versions(plan.scope).final_cost(plan)
    if plan.scope.has_run_time_counts:
        others = [plan.clock.with_trips(trips).cycles(plan.orders) for trips in _OTHER_TRIPS]
    else:
        others = [cost.cycles for _ in _OTHER_TRIPS]
    return replace(cost, other_cycles=tuple(others))


def _write(rewriter: Rewriter, candidates: Sequence[_Candidate]) -> Rewriter:
    for candidate in candidates:
        *erased, last = candidate.chain.scopes
        if loop := candidate.chain.leaves:
            scope = rewriter.before(loop).region("pto.vecscope")
            erased.append(last)
        else:
            scope = rewriter.replace(last).region("pto.vecscope")
        for old in candidate.chain.scopes:
            scope.comments_of(old)
        Emitter(rewriter, scope).emit(candidate.parts)
        for old in erased:
            rewriter.erase(old)
        for op in candidate.chain.delayed:
            rewriter.after(last).move(op)
    return rewriter


def _new_scopes(before: Module, after: Module, candidates: Sequence[_Candidate]) -> list[Op]:
    """Each stands where the last scope of its chain stood, or before the loop that it leaves."""
    gone = {scope for candidate in candidates for scope in candidate.chain.scopes[:-1]}
    moved = {c.chain.scopes[-1]: c.chain.leaves.start for c in candidates if c.chain.leaves}
    old, new = ([op for op in m.ops() if m.facts(op).vector_scope] for m in (before, after))
    kept = sorted((op for op in old if op not in gone), key=lambda op: moved.get(op, op.start))
    become = dict(zip(kept, new, strict=True))
    return [become[candidate.chain.scopes[-1]] for candidate in candidates]


def _in_rated_order(describer: Describer, source: Source, chosen: list[_Candidate]) -> Module:
    module = describer.module
    fused = Describer(module.reread(source), describer.model)
    rewriter = Rewriter(fused.module)
    for candidate, op in zip(chosen, _new_scopes(module, fused.module, chosen), strict=True):
        assert candidate.plan
        candidate.plan.apply(rewriter, twin=Scope(fused, op))
    return module.reread(rewriter.source())


def _identity(module: Module, finding: Finding) -> Hashable:
    """Its ops by their places in the user's file, which clones share.

    An access that lacks a barrier is one fault, whichever load of the same bytes it now may pass.
    """
    if isinstance(finding, MissingMemBar):
        return finding.ordering, module.source.origin(finding.op.name_start)
    return finding.code, *(module.source.origin(op.name_start) for op in finding.ops)
