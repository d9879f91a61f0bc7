"""What gives way when a route has more flags in use than it has ids.

Every remedy sets a flag later or waits for it earlier, so whatever was ordered stays ordered. Its
cost is the number of ops that are held up needlessly, weighted by the loops around them.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import combinations
from typing import NamedTuple

from ptosched.passes.sync.plan import Pair, Point
from ptosched.pto.pipes.outline import Body, Outline, span

_TRIPS = 8
_MAX_DEPTH = 8


class Remedy(NamedTuple):
    cost: int
    pair: Pair
    apply: Callable[[], None]
    removes: Pair | None = None


def remedies(outline: Outline, pairs: list[Pair]) -> Iterator[Remedy]:
    """For pairs of one route. Some remedy exists unless there is just one, with no length."""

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
            yield Remedy(cost, a, partial(_merge, a, b), b)
    for pair in pairs:
        (source, destination), body = pair.route, pair.body
        if pair.loop:
            cost = held_up(source, body, 0, len(body.statements))
            if pair.lag > 1:
                yield Remedy(cost, pair, partial(setattr, pair, "lag", pair.lag - 1))
            else:
                cost += held_up(destination, body, 0, len(body.statements))
                yield Remedy(cost, pair, partial(shut, pair, pair.after))
        elif not is_shut(pair):
            late = held_up(source, body, pair.after + (pair.sets == _plain_set(pair)), pair.before)
            soon = held_up(destination, body, pair.after + 1, pair.before + 1)
            yield Remedy(late + 1, pair, partial(shut, pair, pair.before - 1))
            yield Remedy(soon + 1, pair, partial(shut, pair, pair.after))


def is_shut(pair: Pair) -> bool:
    return not pair.loop and pair.sets == pair.waits == _plain_set(pair)


def shut(pair: Pair, after: int) -> None:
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
