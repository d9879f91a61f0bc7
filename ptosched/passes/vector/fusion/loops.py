"""Fuses the loops of a nest, once their iteration spaces have been made to agree.

    for i in 32:  t[i] = exp(x[i])             for row in 16:
    for row in 16, j in 2:                       for j in 2:
      y[row, j] = t[row, j] * s[row]               y[row, j] = exp(x[row, j]) * s[row]

Loops are fused only if the result needs no barrier inside, which would drain the unit on every
trip. That is asked last, as forwarding removes most of the accesses that would need one.
"""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from itertools import chain

from ptosched.ir.affine import Affine
from ptosched.passes.vector.fusion.barriers import unordered
from ptosched.passes.vector.fusion.forwarding import Tally, forward, hoist_loads, live_before, prune
from ptosched.passes.vector.fusion.nest import (
    Body,
    Conflict,
    Graph,
    Load,
    Nest,
    ObstacleError,
    Operand,
    Statement,
    Store,
    Substitution,
    accesses_in,
    conflicts,
    defines,
    index_of,
    leaves_of,
    needs,
)

_MOST_TRIPS = 1 << 14
_MOST_WORK = 40_000


class Fuser:
    """`obstacles` says why loops that share bytes stay apart."""

    def __init__(self, graph: Graph, inline_trips: int, has_barriers: bool) -> None:
        self._has_barriers = has_barriers
        self._graph, self._inline_trips = graph, inline_trips
        self._work = _MOST_WORK
        self.tally = Tally()
        self.obstacles: list[ObstacleError] = []

    def run(self, body: Body, live: int) -> Body:
        """`live` are the bytes that may be read afterwards."""
        body, _ = self._body([self._flattened(statement) for statement in body], live, ())
        return hoist_loads(body, self.tally)

    def _body(
        self, body: Body, live: int, yielded: Sequence[Operand]
    ) -> tuple[Body, tuple[Operand, ...]]:
        done: list[Statement] = []
        rest = list(body)
        while rest:
            if isinstance(rest[0], Nest) and rest[0].is_distributable:
                fused, rest = self._fuse_first(rest, live)
                done += fused
            else:
                done.append(rest.pop(0))
        forwarded = Substitution(self._graph)
        done = forward(done, forwarded, self.tally)
        yielded = tuple(map(forwarded.operand, yielded))
        return prune(done, live, set(leaves_of(yielded)), self.tally), yielded

    def _fuse_first(self, body: Body, live: int) -> tuple[Body, list[Statement]]:
        """The first loop, with as many later ones as can join it; and what is left."""
        end, obstacle = len(body), None
        while True:
            above, members, below = self._gather(body[: end if self._work > 0 else 1])
            rest = [s for s in body if s not in above and s not in members]
            before = self.tally.copy(), len(self.obstacles)
            agreed = self._agreed(members)
            fused = self._joined(agreed, live_before(rest, live))
            as_before = [] if self._has_barriers else agreed
            conflict = _needs_barrier(fused, as_before) if len(members) > 1 else None
            if conflict is None:
                self.tally["fused"] += len(members) - 1
                self.obstacles += [obstacle] if obstacle else below
                return [*above, fused], rest
            self.tally = before[0]
            del self.obstacles[before[1] :]
            serial = max(access.serial for access in conflict)
            culprit = next(m for m in members if any(a.serial == serial for a in m.accesses))
            end = max(body.index(culprit), 1)
            obstacle = ObstacleError(culprit.op, self._would_need_barrier(conflict))

    def _gather(self, body: Body) -> tuple[list[Statement], list[Nest], list[ObstacleError]]:
        """Loads that go above the first loop, the loops that join it, and why the next does not."""
        first = body[0]
        assert isinstance(first, Nest)
        above: list[Statement] = []
        members, passed, obstacles = [first], list[Statement](), list[ObstacleError]()
        for statement in body[1:]:
            if isinstance(statement, Load) and not _depends([*members, *passed], statement):
                above.append(statement)
            elif not isinstance(statement, Nest):
                passed.append(statement)
            elif reason := self._keeps_apart(members, passed, statement):
                if not obstacles and _depends(members, statement):
                    obstacles.append(ObstacleError(statement.op, reason))
                passed.append(statement)
            else:
                members.append(statement)
        needed = frozenset[Operand]().union(*map(needs, members))
        return [load for load in above if load in needed], members, obstacles

    def _keeps_apart(self, members: list[Nest], passed: Body, nest: Nest) -> str | None:
        self._work -= len(nest.accesses)
        if not nest.is_distributable:
            return "one trip of it depends on another"
        if any(not nest.leaves.isdisjoint(member.results) for member in members):
            return "it needs the result of the loop before it"
        counts = {member.trip.trips for member in (*members, nest)}
        if len(counts) > 1:
            fewest = min((trips for trips in counts if isinstance(trips, int)), default=0)
            agree = all(_can_take(member, fewest) for member in (*members, nest))
            if not (agree and _depends(members, nest)):
                return "its trips do not match those of the loop before it"
        return "it depends on code between the loops" if _depends(passed, nest) else None

    def _agreed(self, members: list[Nest]) -> list[Nest]:
        counts = {member.trip.trips for member in members}
        if len(counts) == 1:
            return members
        fewest = min(trips for trips in counts if isinstance(trips, int))
        return [self._split(member, fewest) for member in members]

    def _joined(self, members: list[Nest], live: int) -> Nest:
        body = [statement for member in members for statement in member.body]
        self._work -= sum(len(member.accesses) for member in members)
        yielded = [operand for member in members for operand in member.yielded]
        joined, final = self._body(body, live, yielded)
        return replace(
            members[0],
            body=joined,
            carried=tuple(chain.from_iterable(member.carried for member in members)),
            initial=tuple(chain.from_iterable(member.initial for member in members)),
            yielded=final,
            results=tuple(chain.from_iterable(member.results for member in members)),
        )

    def _split(self, nest: Nest, trips: int) -> Nest:
        """As a loop of so many trips, each of which makes several of its own."""
        assert isinstance(nest.trip.trips, int)
        each, outer = nest.trip.trips // trips, index_of(nest.trip.depth, trips)
        if each == 1:
            return nest

        def copy(within: Affine) -> list[Statement]:
            trip = Affine.unknown(*outer).times(each).plus(within)
            return Substitution(self._graph, {nest.index: trip}).body(nest.body)

        if each <= self._inline_trips:
            return Nest(nest.op, outer, [s for trip in range(each) for s in copy(Affine(trip))])
        inner = index_of(nest.trip.depth + 1, each)
        return Nest(nest.op, outer, [Nest(nest.op, inner, copy(Affine.unknown(*inner)))])

    def _flattened(self, statement: Statement) -> Statement:
        """A loop over rows that follow each other in memory needs no loop over each row."""
        if not isinstance(statement, Nest):
            return statement
        outer = replace(statement, body=list(map(self._flattened, statement.body)))
        inner = outer.body[0] if len(outer.body) == 1 and not outer.carried else None
        if not (isinstance(inner, Nest) and _is_plain(inner)):
            return outer
        rows, columns = outer.trip.trips, inner.trip.trips
        if not (isinstance(rows, int) and isinstance(columns, int)) or rows * columns > _MOST_TRIPS:
            return outer
        for access in inner.accesses:
            for form in (access.address.offset, access.address.absolute):
                strides = dict(form.terms)
                if strides.get(outer.index, 0) != columns * strides.get(inner.index, 0):
                    return outer
        index = index_of(outer.trip.depth, rows * columns)
        indices = {outer.index: Affine(), inner.index: Affine.unknown(*index)}
        return Nest(outer.op, index, Substitution(self._graph, indices).body(inner.body))

    def _would_need_barrier(self, conflict: Conflict) -> str:
        line = self._graph.module.line
        first, second = sorted(conflict, key=lambda access: access.serial)
        kinds = ["load" if isinstance(access, Load) else "store" for access in (first, second)]
        return (
            f"the {kinds[1]} on line {line(second.op)} must wait for the {kinds[0]} on line "
            f"{line(first.op)}, which would take a barrier in the loop or another order of trips"
        )


def _is_plain(nest: Nest) -> bool:
    """Whether it is innermost, and only its addresses tell its trips apart."""
    is_innermost = not any(isinstance(statement, Nest) for statement in nest.body)
    return is_innermost and not nest.carried and all(isinstance(x, Load) for x in nest.leaves)


def _can_take(nest: Nest, trips: int) -> bool:
    own = nest.trip.trips
    return isinstance(own, int) and (own == trips or (own % trips == 0 and _is_plain(nest)))


def _depends(earlier: Body, statement: Statement) -> bool:
    needed = needs(statement)
    if any(value in needed for other in earlier for value in defines(other)):
        return True
    return any(conflicts(accesses_in(earlier), list(accesses_in([statement]))))


def _needs_barrier(nest: Nest, members: list[Nest]) -> Conflict | None:
    """Of the conflicts that fusion has made, the one whose later access comes first.

    A conversion that narrows in place overwrites what its own earlier trips have loaded, with no
    barrier. That stays as it was if a load of the same bytes takes the place of its own.
    """
    given = {_overwrite(*pair) for member in members for pair in member.carried_conflicts()} - {
        None
    }
    within = (
        conflict
        for position, later in enumerate(nest.body)
        for earlier in nest.body[:position]
        for conflict in unordered(earlier, later)
    )
    found = (p for p in chain(nest.carried_conflicts(), within) if _overwrite(*p) not in given)
    return min(found, key=lambda pair: max(access.serial for access in pair), default=None)


def _overwrite(load: Load | Store, store: Load | Store) -> Hashable:
    if isinstance(load, Store) or load.serial > store.serial:
        return None
    return load.address.absolute, load.length, store.address.absolute, store.serial
