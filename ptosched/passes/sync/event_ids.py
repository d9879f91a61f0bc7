"""Allocates event ids, as registers are: each route is a set of live ranges to colour.

Where more flags are live than there are ids, one is spilled: it is set later or waited for earlier,
so whatever was ordered stays ordered. A spill costs the ops that it holds up needlessly, weighted
by the loops around them.
"""

import heapq
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Set
from functools import partial
from itertools import combinations, count
from typing import NamedTuple

from ptosched.passes.sync.live_ranges import Chain, End, LiveRanges, Role
from ptosched.passes.sync.plan import Pair, Plan, Point
from ptosched.pto.pipes import pipetable
from ptosched.pto.pipes.outline import Body, Exit, Outline, span
from ptosched.pto.pipes.pipetable import ALL, Route

_TRIPS = 8
_MAX_DEPTH = 8


class Shortage(NamedTuple):
    """A route that ran out of ids, where it first did, and how many pairs had to give way."""

    route: Route
    point: Point
    pairs: int


class Allocation(NamedTuple):
    chains: list[Chain]
    shortages: list[Shortage]


def allocate(
    outline: Outline, plan: Plan, taken: Mapping[Route, Set[int]], frugal: bool
) -> Allocation:
    """Ids in `taken` are left alone. A frugal function leaves as many as it can to its callers."""
    ranges, result = LiveRanges(outline), Allocation([], [])
    routes: dict[Route, list[Pair]] = defaultdict(list)
    for pair in plan.pairs:
        routes[pair.route].append(pair)
    for route, pairs in routes.items():
        barred = pipetable.avoided_ids(route) | taken.get(route, frozenset())
        ids = [number for number in pipetable.event_ids() if number not in barred]
        if not ids:
            result.shortages.append(Shortage(route, _stop_all(plan, pairs), len(pairs)))
            continue
        fitter = _Fitter(outline, ranges, pairs, ids)
        chains = fitter.fit(frugal)
        _stretch(outline, ranges, chains)
        result.chains.extend(chains)
        if fitter.changed:
            first = next(iter(fitter.changed))
            result.shortages.append(
                Shortage(route, Point(first.body, first.before), len(fitter.changed))
            )
    return result


def _stop_all(plan: Plan, pairs: list[Pair]) -> Point:
    points = [Point(pair.body, pair.after + 1) for pair in pairs]
    for point in points:
        plan.barriers[point] = [ALL]
    return points[0]


class _Fitter:
    def __init__(
        self, outline: Outline, ranges: LiveRanges, pairs: list[Pair], ids: list[int]
    ) -> None:
        self.changed: dict[Pair, None] = {}
        self._outline = outline
        self._ranges = ranges
        self._pairs = dict.fromkeys(pairs)
        self._ids = ids

    def fit(self, frugal: bool) -> list[Chain]:
        while True:
            if self._sweep():
                continue
            chains = sorted(self._ranges.chains(self._pairs), key=lambda chain: chain.start)
            if not (misfit := self._colour(chains, frugal)):
                return chains
            misfit.pairs[0].lag -= 1
            self.changed[misfit.pairs[0]] = None

    def _sweep(self) -> bool:
        """Spill at each place that has too many flags in use. Whether there was one."""
        order, spilled = count(), False
        queue = [(chain.start, next(order), chain) for chain in self._ranges.chains(self._pairs)]
        heapq.heapify(queue)
        active: list[Chain] = []
        position = 0
        while queue:
            start, _, chain = heapq.heappop(queue)
            position = max(position, start)
            active = [other for other in (*active, chain) if other.stop >= position]
            if sum(other.width for other in active) > len(self._ids):
                spilled, touched = True, self._spill_one(active, position)
                active = [other for other in active if other not in touched]
                left = (pair for old in touched for pair in old.pairs if pair in self._pairs)
                for new in self._ranges.chains(left):
                    heapq.heappush(queue, (new.start, next(order), new))
        return spilled

    def _spill_one(self, active: list[Chain], position: int) -> list[Chain]:
        chain_of = {
            pair: chain
            for chain in active
            for pair in [p for p in chain.pairs if self._ranges.is_near(p, position)] or chain.pairs
        }
        spill = min(_spills(self._outline, list(chain_of)), key=lambda one: one.cost)
        spill.apply()
        self.changed[spill.removes or spill.pair] = None
        if spill.removes:
            del self._pairs[spill.removes]
        return list(dict.fromkeys(chain_of[pair] for pair in (spill.pair, spill.removes) if pair))

    def _colour(self, chains: list[Chain], frugal: bool) -> Chain | None:
        """Gives the chain, if any, for which no ids in a row were free."""
        free_from = dict.fromkeys(self._ids, -1)
        rotating = any(chain.width > 1 for chain in chains)
        for chain in chains:
            free = [number for number in self._ids if free_from[number] < chain.start]
            if chain.width > 1:
                rows = (list(range(first, first + chain.width)) for first in free)
                chain.ids = next((row for row in rows if set(row) <= set(free)), [])
                if not chain.ids:
                    return chain
            elif rotating or frugal:
                chain.ids = [free[-1 if rotating else 0]]
            else:
                # The id that has rested longest: its last wait is the likeliest to have run.
                chain.ids = [min(free, key=lambda number: free_from[number])]
            free_from.update(dict.fromkeys(chain.ids, chain.stop))
        return None


def _stretch(outline: Outline, ranges: LiveRanges, chains: list[Chain]) -> None:
    """Move primes up and drains down while their ids are free, so that they hold nothing up."""
    users: dict[int, list[Chain]] = defaultdict(list)
    for chain in chains:
        for number in chain.ids:
            users[number].append(chain)
    for chain in chains:
        low, high = -1, float("inf")
        for sharing in (users[number] for number in chain.ids):
            at = bisect_left(sharing, chain.start, key=lambda other: other.start)
            low = max([low, *(other.stop for other in sharing[max(at - 1, 0) : at])])
            high = min([high, *(other.start for other in sharing[at + 1 : at + 2])])
        for index, end in enumerate(chain.ends):
            position = ranges.position(end.point, end.role)
            if (end.role, position) in ((Role.PRIME, chain.start), (Role.DRAIN, chain.stop)):
                point = _slid(outline, ranges, end, low, high)
                chain.ends[index] = end._replace(point=point)
        positions = [ranges.position(end.point, end.role) for end in chain.ends]
        chain.start, chain.stop = min(positions), max(chain.stop, *positions)


def _slid(outline: Outline, ranges: LiveRanges, end: End, low: int, high: float) -> Point:
    """Past the last statement within reach that has work for the end's pipe."""
    best, (body, index), upwards = end.point, end.point, end.role is Role.PRIME
    pipe = end.pair.route[0 if upwards else 1]
    work = outline.on_pipe[pipe]
    if upwards:
        work |= outline.on_pipe["S"]  # which has to issue the prime
    elif pipe == "S":
        work = -1
    for at in range(index - 1, -1, -1) if upwards else range(index, len(body.statements)):
        statement, point = body.statements[at], Point(body, at if upwards else at + 1)
        if isinstance(statement, Exit) or not low < ranges.position(point, end.role) < high:
            break
        if work & span(statement.first, statement.end):
            best = point
    return best


class _Spill(NamedTuple):
    cost: int
    pair: Pair
    apply: Callable[[], None]
    removes: Pair | None = None


def _spills(outline: Outline, pairs: list[Pair]) -> Iterator[_Spill]:
    """For pairs of one route. Some spill exists unless there is just one, with no length."""

    def held_up(pipe: str, body: Body, first: int, end: int) -> int:
        steps = span(
            Point(body, max(first, 0)).next_step, Point(body, max(first, end, 0)).next_step
        )
        weight: int = _TRIPS ** min(len(body.loops()), _MAX_DEPTH)
        return (steps & outline.on_pipe[pipe]).bit_count() * weight

    for a, b in combinations(pairs, 2):
        after, early = max(a.after, b.after), min(a, b, key=lambda pair: pair.before)
        if (a.body, a.loop, a.lag) == (b.body, b.loop, b.lag) and (a.loop or after < early.before):
            cost = held_up(a.route[0], a.body, early.after + 1, after + 1)
            yield _Spill(cost, a, partial(_merge, a, b), b)
    for pair in pairs:
        (source, destination), body = pair.route, pair.body
        if pair.loop:
            cost = held_up(source, body, 0, len(body.statements))
            if pair.lag > 1:
                yield _Spill(cost, pair, partial(setattr, pair, "lag", pair.lag - 1))
            else:
                cost += held_up(destination, body, 0, len(body.statements))
                yield _Spill(cost, pair, partial(_collapse, pair, pair.after))
        elif not _is_collapsed(pair):
            first = pair.after + 1 if pair.sets == _plain_set(pair) else pair.after
            late = held_up(source, body, first, pair.before)
            soon = held_up(destination, body, pair.after + 1, pair.before + 1)
            yield _Spill(late + 1, pair, partial(_collapse, pair, pair.before - 1))
            yield _Spill(soon + 1, pair, partial(_collapse, pair, pair.after))


def _is_collapsed(pair: Pair) -> bool:
    return not pair.loop and pair.sets == pair.waits == _plain_set(pair)


def _collapse(pair: Pair, after: int) -> None:
    """Wait for the flag as soon as it is set, after that statement."""
    pair.detach()
    pair.loop, pair.lag = None, 0
    pair.raise_set(after)
    pair.raise_wait(after + 1)


def _plain_set(pair: Pair) -> list[Point]:
    return [Point(pair.body, pair.after + 1)]


def _merge(kept: Pair, other: Pair) -> None:
    after, before = max(kept.after, other.after), min(kept.before, other.before)
    for pair in (kept, other):
        pair.detach()
        pair.raise_set(after)
        pair.raise_wait(before)
