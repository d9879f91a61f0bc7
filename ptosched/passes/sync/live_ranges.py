"""When a flag is in use, from its first set to its last wait in the order of the text."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

from ptosched.passes.sync.plan import Pair, Point, index_in
from ptosched.pto.pipes.outline import Body, Exit, Outline


class Role(IntEnum):
    """In the order that they come in one gap."""

    DRAIN = 0
    SET = 1
    WAIT = 2
    PRIME = 3


class End(NamedTuple):
    point: Point
    role: Role
    pair: Pair


@dataclass(eq=False, repr=False)
class Chain:
    """Linked pairs, which have one id; or one pair with an id for each trip of its lag."""

    pairs: list[Pair]
    ends: list[End]
    start: int
    stop: int
    ids: list[int] = field(default_factory=list)

    @property
    def width(self) -> int:
        return max(1, self.pairs[0].lag)


def _links(pair: Pair) -> list[Pair | None]:
    return [pair.head, pair.tail, pair.entry, pair.exit, pair.leader]


class LiveRanges:
    def __init__(self, outline: Outline) -> None:
        self._gaps: dict[Point, int] = {}
        self._exits: dict[Body, int] = {}
        self._number(outline.top)

    def position(self, point: Point, role: Role) -> int:
        return self._gaps[point] * len(Role) + role

    def chains(self, pairs: Iterable[Pair]) -> list[Chain]:
        chains = []
        seen: set[Pair] = set()
        for pair in pairs:
            if pair not in seen:
                seen.add(pair)
                members = [pair]
                for member in members:
                    links = dict.fromkeys([*_links(member), *member.twins])
                    members += (new := [link for link in links if link and link not in seen])
                    seen.update(new)
                ends = [end for member in members for end in self._ends(member)]
                positions = [self.position(end.point, end.role) for end in ends]
                scopes = (member.scope for member in members if member.loop)
                positions += (self.position(Point(s.body, s.index + 1), Role.DRAIN) for s in scopes)
                chains.append(Chain(members, ends, min(positions), max(positions)))
        return chains

    def is_near(self, pair: Pair, position: int) -> bool:
        """Whether the pair's own part of its chain may be in use at a position."""
        body, first, last = pair.body, max(pair.after, 0), pair.before
        if pair.loop:
            body, first, last = pair.scope.body, pair.scope.index, pair.scope.index
        start = self.position(Point(body, first), Role.DRAIN)
        stop = self.position(Point(body, min(last + 1, len(body.statements))), Role.PRIME)
        return start <= position <= stop

    def _number(self, body: Body) -> None:
        for statement in body.statements:
            self._gaps[Point(body, statement.index)] = len(self._gaps)
            if isinstance(statement, Exit):
                self._exits[body] = statement.index
            for inner in statement.inner:
                self._number(inner)
        self._gaps[Point(body, len(body.statements))] = len(self._gaps)

    def _ends(self, pair: Pair) -> Iterator[End]:
        yield from (End(point, Role.SET, pair) for point in pair.sets)
        yield from (End(point, Role.WAIT, pair) for point in pair.waits)
        # An `scf.while` is left from the middle of its body.
        exit_at = self._exits.get(pair.body, -1)
        if not pair.loop:
            if pair.after < exit_at < pair.before and (loop := pair.body.owner):
                yield End(Point(loop.body, loop.index + 1), Role.DRAIN, pair)
            return
        if pair.leader:
            return
        link = pair.entry or pair.exit
        home = link.body if link else pair.scope.body
        index = index_in(home, pair.scope.body, pair.scope.index)
        if not pair.entry:
            yield End(Point(home, index), Role.PRIME, pair)
        if not pair.exit and not pair.before <= exit_at <= pair.after:
            yield End(Point(home, index + 1), Role.DRAIN, pair)
