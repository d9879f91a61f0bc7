"""What each pipe knows to have finished, on every path to a point, under the plan so far.

The state is a set of steps for each pipe. A step that has not run counts as finished, so at a join
each arm knows all steps of the other arms, and the join is an intersection.

One walk passes each point once, and so stands for one trip of each loop. That is enough, since a
further trip can only add to what a pipe or a flag knows. To ask about a loop's earlier trips, its
body is walked again, and the sets then speak of the steps of the first walk.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import reduce
from operator import or_
from typing import NamedTuple

from ptosched.passes.sync.plan import Pair, Plan, Point
from ptosched.pto.pipes.outline import (
    Action,
    Body,
    Choice,
    Exit,
    Order,
    Outline,
    Repeat,
    Statement,
    span,
)
from ptosched.pto.pipes.pipetable import ALL, PIPES
from ptosched.pto.pipes.signals import Barrier

Known = dict[str, int]
NOTHING: Known = dict.fromkeys(PIPES, 0)


class Need(NamedTuple):
    """Step `later` must wait for `earlier`. `known` is what its pipe knew on the way there."""

    earlier: int
    later: int
    known: int


class Waits:
    """The plan's waits by their points, and the pairs whose wait is a head."""

    def __init__(self) -> None:
        self.at: dict[Point, list[Pair]] = defaultdict(list)

    def add(self, pair: Pair) -> None:
        for point in [Point(pair.body, pair.before)] if pair.head else pair.waits:
            self.at[point].append(pair)


class Walk:
    """One trip through `body`. `earlier` holds the walks of the trips before it, if any."""

    def __init__(
        self, outline: Outline, plan: Plan, waits: Waits, body: Body, earlier: "list[Walk]"
    ) -> None:
        self._outline = outline
        self._plan = plan
        self._waits = waits
        self._body = body
        self._earlier = earlier
        self._marks: dict[Point, Known] = {}
        self._entering: dict[Pair, int] = {}
        self._exits: dict[Body, Known] = {}
        self._ask: Callable[[Action, Known], Need | None] = lambda action, known: None
        self._need: Need | None = None

    def visit(
        self, statement: Statement, known: Known, ask: Callable[[Action, Known], Need | None]
    ) -> Known | Need:
        """What is known after the statement, or the first need that `ask` finds in it."""
        self._ask, self._need = ask, None
        known = self._statement(statement, known)
        return self._need or known

    def gap(self, point: Point, known: Known) -> Known:
        self._marks[point] = known
        for pair in self._waits.at.get(point, ()):
            if pair.head:
                self._entering[pair.head] = self._delivered(pair)
            else:
                known = self.waited(pair, known)
        for pipe in self._plan.barriers.get(point, ()):
            known = self._drained(known, pipe, point.next_step)
        return known

    def waited(self, pair: Pair, known: Known) -> Known:
        return _learned(known, pair.route[1], self._delivered(pair))

    def passed_on(self, leader: Pair, within: Body) -> int:
        """What a carried flag knows when it leaves the statement of `within` that it is in."""
        return reduce(or_, (self._offered(pair, within) for pair in (leader, *leader.twins)))

    def _offered(self, pair: Pair, within: Body) -> int:
        """What the pair's flag knows when it leaves the statement of `within` that sets it."""
        if pair.tail:
            steps = self.passed_on(pair.tail, pair.body)
        else:
            steps = -1
            for point in pair.sets:
                known = self._marks[point]
                own = known[pair.route[0]] | self._issued(pair.route[0], point.next_step)
                steps &= own | self._elsewhere(_up_to(point.body, pair.body))
        # Where the set may not have run, the flag can speak only for steps that would have too.
        for body in _up_to(pair.body, within):
            owner = body.owner
            assert owner
            if not (isinstance(owner, Repeat) and owner.runs):
                steps &= 0 if self._earlier else span(body.first, body.end)
            if owner.body is not within and len(owner.body.blocks) == 2:
                # The test of an `scf.while` runs once more than its body.
                steps &= 0 if self._earlier else span(owner.first, owner.end)
        return steps

    def _delivered(self, pair: Pair) -> int:
        if pair.loop is None:
            return self._offered(pair, pair.body)
        if pair.loop is not self._body.owner:
            return self._entering.get(pair.leader or pair, 0)
        if pair.lag > len(self._earlier):
            return 0
        return self._earlier[-pair.lag]._offered(pair, self._body)

    def _issued(self, pipe: str, before: int) -> int:
        steps = span(0, self._body.end if self._earlier else before)
        return steps if pipe == ALL else steps & self._outline.on_pipe[pipe]

    def _elsewhere(self, arms: Iterable[Body]) -> int:
        """The steps that cannot have run if these arms have."""
        steps = 0
        for arm in () if self._earlier else arms:
            if isinstance(choice := arm.owner, Choice):
                steps |= span(choice.first, choice.end) ^ span(arm.first, arm.end)
        return steps

    def _drained(self, known: Known, pipe: str, before: int) -> Known:
        if pipe == "S" or pipe not in (*PIPES, ALL):
            return known
        return _learned(known, pipe, self._issued(pipe, before))

    def _statement(self, statement: Statement, known: Known) -> Known:
        known = self.gap(Point(statement.body, statement.index), known)
        if isinstance(statement, Action):
            self._need = self._need or self._ask(statement, known)
        elif isinstance(statement, Order):
            if isinstance(statement.signal, Barrier):
                return self._drained(known, statement.signal.pipe, statement.first)
        elif isinstance(statement, Exit):
            self._exits[statement.body] = known
        elif isinstance(statement, Repeat):
            (body,) = statement.inner
            end = self._inner(body, known)
            if statement.runs:
                return self._exits.get(body, end)
            skipped = 0 if self._earlier else span(body.first, body.end)
            return {pipe: end[pipe] & (known[pipe] | skipped) for pipe in PIPES}
        else:
            return self._choice(statement, known)
        return known

    def _choice(self, choice: Statement, known: Known) -> Known:
        joined = dict.fromkeys(PIPES, -1)
        for arm in choice.inner:
            end, elsewhere = self._inner(arm, known), self._elsewhere([arm])
            joined = {pipe: joined[pipe] & (end[pipe] | elsewhere) for pipe in PIPES}
        return joined

    def _inner(self, body: Body, known: Known) -> Known:
        for statement in body.statements:
            if self._need:
                break
            known = self._statement(statement, known)
        return known if self._need else self.gap(Point(body, len(body.statements)), known)


def _learned(known: Known, pipe: str, steps: int) -> Known:
    """The scalar pipe issues everything, so what it has waited for, every later op has."""
    if pipe in ("S", ALL):
        return {each: own | steps for each, own in known.items()}
    return {**known, pipe: known[pipe] | steps}


def _up_to(inner: Body, outer: Body) -> list[Body]:
    """The bodies from `inner` outwards, without `outer`."""
    bodies = []
    while inner is not outer:
        assert inner.owner
        bodies.append(inner)
        inner = inner.owner.body
    return bodies
