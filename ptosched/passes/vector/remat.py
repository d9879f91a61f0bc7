"""Rematerialisation: where registers run out, compute a cheap value again before its next use.

    %m = pto.pset_b32 "PAT_H"           ...seven other masks live...
    ...seven other masks live...        %m_again = pto.pset_b32 "PAT_H" {ptosched.copy = 1}
    pto.vsts ..., %m                    pto.vsts ..., %m_again

ptoas merges identical pure ops, so each clone gets an attribute of its own. It also hoists what
does not depend on a loop, so a clone in a loop is made only if it depends on that loop.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from ptosched.ir.ops import Op, Value
from ptosched.ir.source import Source
from ptosched.passes.vector.describe import op_of, value_of
from ptosched.passes.vector.scope import Scope
from ptosched.pto.semantics.control import branch_of
from ptosched.pto.syntax.rewriter import Names, Operand, Rewriter
from ptosched.sched.pressure import live_after
from ptosched.sched.search.result import Rewrite, Trial

_CHEAP_LATENCY = 8
_MAX_CLONED_OPS = 4


class _Use(NamedTuple):
    op: Op
    position: int


class _Recipe(NamedTuple):
    """Clone `ops`, in this order, before `site`, for `uses`. The clones read the `kept` values."""

    victim: Value
    site: Op
    uses: list[_Use]
    ops: list[Op]
    kept: list[Value]


def recomputed(scope: Scope, names: Names) -> tuple[Source, list[Rewrite]]:
    """One round: each value is split at most once, at the first place that is over a limit."""
    module, rewriter = scope.module, Rewriter(scope.module, names)
    chooser = _Chooser(scope, rewriter)
    rewrites = []
    for recipe in chooser.recipes:
        clones: dict[Value, Operand] = {}
        for op in recipe.ops:
            rewriter.before(recipe.site).clone(op, clones, "_again", tagged=True)
        for user, position in recipe.uses:
            rewriter.set_operand(user, position, clones[user.operands[position]])
        made, used = recipe.victim.op or recipe.site, recipe.uses[0].op
        what = f"{recipe.victim.name} ({made.name}) for its use on line {module.line(used)}"
        rewrites.append(Rewrite("remat", module.line(made), f"recomputes {what}"))
    for op in chooser.unused_originals():
        rewriter.erase(op)
    return rewriter.source(), rewrites


class _Chooser:
    def __init__(self, scope: Scope, rewriter: Rewriter) -> None:
        self._rewriter = rewriter
        self._scope, self._describer, self._module = scope, scope.describer, scope.module
        self._limits = scope.describer.model.limits
        self._uses: defaultdict[Value, list[_Use]] = defaultdict(list)
        """By storage, in the order of the text, without the uses that only make a view."""
        self._varies_in: set[Op] = set()
        """The ops that depend on the innermost loop around them."""
        for op in scope.op.walk():
            self._note(op)
        trials = [(p, Trial(p, range(p.graph.size))) for p in scope.problems.values()]
        self._room = Counter(self._limits)
        for _, trial in trials:
            for peak in trial.peaks:
                if peak.limit is not None:
                    room = min(self._room[peak.pressure_set], peak.limit - peak.registers)
                    self._room[peak.pressure_set] = room
        self.recipes: list[_Recipe] = []
        self._cloned: set[Op] = set()
        self._rewritten: set[Op] = set()
        self._kept: set[Value] = set()
        for problem, trial in sorted(trials, key=lambda pair: op_of(pair[0].instrs[0]).start):
            self._relieve(trial, [op_of(instr) for instr in problem.instrs])

    def unused_originals(self) -> Iterator[Op]:
        """The cloned ops that nothing reads any more."""
        moved = {use for recipe in self.recipes for use in recipe.uses}
        readers = Counter(
            value.op
            for op in self._scope.op.walk()
            for position, value in enumerate(op.operands)
            if (op, position) not in moved
        )
        readers.update(value.op for recipe in self.recipes for value in recipe.kept)
        for op in sorted(self._cloned, key=lambda op: -op.start):
            if not readers[op]:
                readers.subtract(value.op for value in op.operands)
                yield op

    def _note(self, op: Op) -> None:
        facts, loop = self._module.facts(op), self._loop_around(op)
        for position, value in enumerate(op.operands):
            if not facts.view:
                self._uses[self._storage(value)].append(_Use(op, position))
            inside = loop and loop.start < value.start < loop.end and value.op is not loop
            maker = value.op
            if inside and (
                not maker or maker in self._varies_in or not self._module.facts(maker).pure
            ):
                self._varies_in.add(op)

    def _relieve(self, trial: Trial, ops: list[Op]) -> None:
        lifetimes = trial.lifetimes
        for count, pressure in enumerate(trial.pressure):
            point = ops[count - 1].end if count else ops[0].start
            for index, name in enumerate(lifetimes.sets):
                over = pressure[index] - self._limits.get(name, pressure[index])
                if over <= 0:
                    continue
                over -= sum(
                    self._set(r.victim) == name and r.site.start >= point for r in self.recipes
                )
                live = live_after(lifetimes, range(count)) if over > 0 else []
                values = [value_of(lifetimes.regs[v]) for v in live if lifetimes.set_of[v] == index]
                at = ops[max(count - 1, 0)]
                found = [r for value in values if (r := self._recipe(value, at, point))]
                for recipe in sorted(found, key=lambda r: (-r.site.start, len(r.ops))):
                    if over > 0 and self._take(recipe):
                        over -= 1

    def _take(self, recipe: _Recipe) -> bool:
        """Recipes of one round stay clear of each other's ops."""
        users = {recipe.site, *(use.op for use in recipe.uses)}
        kept = set(map(self._storage, recipe.kept))
        if (self._cloned | self._rewritten).intersection(recipe.ops) or self._cloned & users:
            return False
        if recipe.victim in self._kept or any(other.victim in kept for other in self.recipes):
            return False
        self.recipes.append(recipe)
        self._cloned.update(recipe.ops)
        self._rewritten |= users
        self._kept |= kept
        self._room.subtract(
            self._set(value) for value in kept if not self._lives_at(value, recipe.site)
        )
        return True

    def _recipe(self, victim: Value, at: Op, point: int) -> _Recipe | None:
        """How to have no register for the victim just after `point`, which is in or at `at`."""
        uses = [use for use in self._uses[victim] if use.op.start >= point]
        if not uses or not victim.op or victim.op is at or self._is_held_by_loop(victim, at):
            return None
        block = next(op.block for op in (at, *at.ancestors()) if _holds(op, uses[-1].op))
        site = next((op for op in (uses[0].op, *uses[0].op.ancestors()) if op.block is block), None)
        if site is None or site.start < point:
            return None
        recipe = _Recipe(victim, site, uses, [], [])
        wanted = dict.fromkeys(use.op.operands[use.position] for use in uses)
        return recipe if all(self._clone(value, recipe) for value in wanted) else None

    def _clone(self, value: Value, recipe: _Recipe, depth: int = 0) -> bool:
        op = value.op
        if op in recipe.ops:
            return True
        if not op or max(depth, len(recipe.ops)) >= _MAX_CLONED_OPS or not self._is_cheap(op):
            return False
        if not _holds(op, recipe.site) or op.start > recipe.site.start:
            return False
        loop = self._loop_around(recipe.site)
        if loop and not (op in self._varies_in and loop is self._loop_around(op)):
            return False
        for operand in op.operands:
            storage = self._storage(operand)
            is_free = self._set(storage) not in self._limits or self._lives_at(storage, recipe.site)
            if storage is recipe.victim or not (is_free or self._room[self._set(storage)] > 0):
                if not self._clone(operand, recipe, depth + 1):
                    return False
            else:
                recipe.kept.append(operand)
        recipe.ops.append(op)
        return True

    def _is_cheap(self, op: Op) -> bool:
        facts, scope = self._module.facts(op), self._scope.op
        if not facts.pure or facts.state or facts.tied is not None or op.start < scope.start:
            return False
        sched_class = self._describer.instr(op).sched_class
        is_quick = sched_class.known and sched_class.latency <= _CHEAP_LATENCY
        return is_quick and self._rewriter.can_tag(op)

    def _lives_at(self, storage: Value, op: Op) -> bool:
        uses = self._uses[storage]
        return bool(uses and uses[-1].op.start >= op.start) or self._is_held_by_loop(storage, op)

    def _is_held_by_loop(self, storage: Value, op: Op) -> bool:
        """Whether a loop around the op uses the value on each trip, and does not define it."""
        loop = self._loop_around(op)
        while loop and storage.start < loop.start:
            if any(loop.name_start < use.op.start < loop.end for use in self._uses[storage]):
                return True
            loop = self._loop_around(loop)
        return False

    def _loop_around(self, op: Op) -> Op | None:
        """Anything but a branch may run its body again."""
        outer = next(outer for outer in op.ancestors() if not branch_of(outer))
        return None if outer is self._scope.op else outer

    def _storage(self, value: Value) -> Value:
        return value_of(self._describer.storage(value))

    def _set(self, value: Value) -> str:
        return self._describer.reg(value).pressure_set


def _holds(op: Op, other: Op) -> bool:
    """Whether `other` is in the block of `op`, at any depth."""
    return any(outer.block is op.block for outer in (other, *other.ancestors()))
