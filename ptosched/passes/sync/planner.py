"""Gives a flag or a barrier to each conflict that nothing orders yet.

Bodies are planned from the inside out, each for the conflicts between its own statements, and then,
if it is a loop's, for those with earlier trips. A step's latest producer is served first, and the
question is asked again, so a pair that others imply is never made.
"""

from collections.abc import Hashable
from functools import cache, partial

from ptosched.passes.sync.conflicts import MAX_LAG, Conflicts, Doubts
from ptosched.passes.sync.happens_before import NOTHING, Known, Need, Waits, Walk
from ptosched.passes.sync.placement import Linker, Placer
from ptosched.passes.sync.plan import Pair, Plan, Point
from ptosched.pto.analysis.dependences import Lag
from ptosched.pto.pipes.outline import Action, Body, Order, Outline, Repeat, Statement, span
from ptosched.pto.pipes.pipetable import ALL, PIPES
from ptosched.pto.pipes.signals import NOTIFY, Barrier
from ptosched.pto.pipes.work import Step


def plan_of(outline: Outline, doubts: Doubts) -> Plan:
    planner = _Planner(outline, doubts)
    planner.stop_around_unknown_ops()
    planner.plan.fences = _fences(outline)
    planner.body(outline.top)
    planner.plan.pairs = _without_subsumed(planner.plan.pairs)
    return planner.plan


def _fences(outline: Outline) -> list[Point]:
    """A notify tells another device that earlier accesses to global memory are over."""
    fences: dict[Point, None] = {}

    @cache
    def in_flight_after(body: Body, in_flight: bool) -> bool:
        for statement in body.statements:
            signal = statement.signal if isinstance(statement, Order) else None
            if statement.op.name == NOTIFY and in_flight:
                fences[Point(body, statement.index)] = None
            if statement.op.name == NOTIFY or (isinstance(signal, Barrier) and signal.drains):
                in_flight = False
            elif isinstance(statement, Action):
                sites = outline.sites[statement.first : statement.end]
                in_flight |= any(_moves_global_data(site.step) for site in sites)
            elif statement.inner:
                ends = [in_flight_after(arm, in_flight) for arm in statement.inner]
                if isinstance(statement, Repeat) or statement.op in outline.unstructured:
                    again = [in_flight_after(arm, any(ends)) for arm in statement.inner]
                    always_runs = isinstance(statement, Repeat) and statement.runs
                    ends += again if always_runs else [in_flight, *again]
                in_flight = any(ends)
        return in_flight

    if any(site.step.op.name == NOTIFY for site in outline.sites):
        in_flight_after(outline.top, False)
    return list(fences)


def _moves_global_data(step: Step) -> bool:
    return step.pipe == ALL or (step.pipe != "S" and any(use.space == "gm" for use in step.uses))


def _without_subsumed(pairs: list[Pair]) -> list[Pair]:
    """Of two flags with the same waits, the one that is set later does for both."""
    latest: dict[Hashable, Pair] = {}
    subsumed = set()
    for pair in sorted(pairs, key=lambda pair: -pair.after):
        if not (pair.head or pair.tail or pair.entry or pair.exit or pair.leader or pair.twins):
            key = pair.route, pair.body, pair.loop, pair.lag, *pair.waits
            if latest.setdefault(key, pair).after > pair.after:
                subsumed.add(pair)
    return [pair for pair in pairs if pair not in subsumed]


class _Planner:
    def __init__(self, outline: Outline, doubts: Doubts) -> None:
        self.plan = Plan()
        self._outline = outline
        self._conflicts = Conflicts(outline, doubts)
        self._waits = Waits()
        self._linker = Linker()
        self._deferred = False

    def stop_around_unknown_ops(self) -> None:
        points = []
        for site in self._outline.sites:
            if site.step.pipe == ALL:
                action = site.statement
                points += [Point(action.body, action.index + side) for side in (0, 1)]
        for statement in self._outline.statements:
            if statement.op in self._outline.unstructured:
                ends = (Point(arm, len(arm.statements)) for arm in statement.inner if _jumps(arm))
                points += ends
        for point in points:
            self.plan.barriers[point] = [ALL]

    def body(self, body: Body) -> None:
        for statement in body.statements:
            for inner in statement.inner:
                self.body(inner)
            self._linker.gather(statement)
        walks = [self._walk(body, [])]
        known = self._trip(body, walks[0], NOTHING, None)
        loop = body.owner
        if not (isinstance(loop, Repeat) and loop.repeats):
            return
        # Only a counted loop can tell its trips apart, to give each its own event id.
        most = MAX_LAG if self._can_rotate(loop) else 1
        for trips in range(1, most + 1):
            self._deferred = False
            walks.append(self._walk(body, walks[:]))
            known = self._trip(body, walks[-1], known, Lag(loop, trips, trips == most), walks[0])
            if not self._deferred:
                break

    def _can_rotate(self, loop: Repeat) -> bool:
        counted = loop.loop
        return bool(counted and self._outline.kernel.module.type_of(counted.counter) == "index")

    def _walk(self, body: Body, earlier: list[Walk]) -> Walk:
        return Walk(self._outline, self.plan, self._waits, body, earlier)

    def _trip(
        self,
        body: Body,
        walk: Walk,
        known: Known,
        lag: Lag[Repeat] | None,
        first: Walk | None = None,
    ) -> Known:
        for statement in body.statements:
            producers = span(body.first, body.end if lag else statement.first)
            ask = partial(self._need, producers, lag)
            while isinstance(found := walk.visit(statement, known, ask), Need):
                if self._is_for_a_flag(found):
                    placer = Placer(self._outline, self._conflicts, body, found, lag)
                    pair = placer.pair(self._linker, first or walk)
                    self.plan.pairs.append(pair)
                    self._waits.add(pair)
                    if pair.body is body and pair.before < statement.index:
                        known = walk.waited(pair, known)
                else:
                    self._add_barrier(found, statement)
            known = found
        return walk.gap(Point(body, len(body.statements)), known)

    def _need(
        self, producers: int, lag: Lag[Repeat] | None, action: Action, known: Known
    ) -> Need | None:
        """A flag before a barrier, since a flag may bring what the barrier was for."""
        on_pipe, needs = self._outline.on_pipe, []
        for number in range(action.first, action.end) if producers else ():
            pipe = self._outline.sites[number].step.pipe
            if pipe not in PIPES:
                continue
            candidates = self._conflicts.candidates(number) & producers & ~known[pipe]
            for same_pipe in (False, True) if candidates else ():
                steps = candidates & (on_pipe[pipe] if same_pipe else ~on_pipe[pipe])
                earlier = next(self._conflicts.among(number, steps, lag), None)
                if earlier is not None:
                    needs.append((not same_pipe, Need(earlier, number, known[pipe])))
                    break
                if lag and steps and not self._deferred:
                    self._deferred = self._conflicts.ever(number, steps, lag.loop)
        return max(needs)[1] if needs else None

    def _is_for_a_flag(self, need: Need) -> bool:
        sites = self._outline.sites
        return sites[need.earlier].step.pipe != sites[need.later].step.pipe

    def _add_barrier(self, need: Need, statement: Statement) -> None:
        later = self._outline.sites[need.later]
        # Once before a loop is enough for what came before that loop.
        point = Point(later.statement.body, later.statement.index)
        for body in later.statement.body.outwards():
            if body is statement.body:
                break
            if isinstance(body.owner, Repeat):
                point = Point(body.owner.body, body.owner.index)
        self.plan.barriers[point].append(later.step.pipe)


def _jumps(arm: Body) -> bool:
    ends = (block.ops[-1].name for block in arm.blocks if block.ops)
    return arm.end > arm.first and any(name not in ("func.return", "scf.yield") for name in ends)
