"""The flags and barriers that a function is to get."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from ptosched.pto.pipes.outline import Body, Repeat, Statement
from ptosched.pto.pipes.pipetable import Route


class Point(NamedTuple):
    """The gap before a body's statement `index`. Its sets come first, and then its waits."""

    body: Body
    index: int  # type: ignore[assignment]

    @property
    def next_step(self) -> int:
        statements = self.body.statements
        return statements[self.index].first if self.index < len(statements) else self.body.end


@dataclass(eq=False, repr=False)
class Pair:
    """A flag that is set after statement `after` of a body, and waited for before `before`.

    Each end is there, or has sunk into the statement, to a point on each of its paths.

    With a `loop`, the wait is for the set of `lag` trips earlier, and so comes first in the text.
    Such a flag is set when its loop starts, and again when it ends. By default it is primed and
    drained for that. But it can also start out set by an `entry` pair, which then has no wait of
    its own, only this `head`; and it can end as the set of an `exit` pair, whose `tail` it is.
    Pairs that are linked so have one id. That is how an end sinks into a loop.
    """

    route: Route
    body: Body
    after: int
    before: int
    sets: list[Point]
    waits: list[Point]
    loop: Repeat | None = None
    lag: int = 0
    head: "Pair | None" = None
    tail: "Pair | None" = None
    entry: "Pair | None" = None
    exit: "Pair | None" = None
    twins: list["Pair"] = field(default_factory=list)
    """Carried pairs in other arms of `branch` that use this one's flag, and have no links."""
    branch: Statement | None = None
    leader: "Pair | None" = None

    @property
    def scope(self) -> Statement:
        """The statement before and after which a carried flag is set."""
        scope = self.branch or self.loop
        assert scope
        return scope

    def adopt(self, other: "Pair", branch: Statement) -> None:
        for twin in (other, *other.twins):
            twin.leader = self
            self.twins.append(twin)
        self.branch, other.twins, other.branch = branch, [], None

    def detach(self) -> None:
        """Give a carried flag its own prime and drain."""
        leader = self.leader or self
        if entry := leader.entry:
            entry.raise_wait(entry.before)
        if leaving := leader.exit:
            leaving.raise_set(leaving.after)
        for twin in leader.twins:
            twin.leader = None
        leader.twins, leader.branch = [], None

    def raise_set(self, after: int) -> None:
        """Put the set after a statement of the pair's own body. It can only come later so."""
        if self.tail:
            self.tail.exit = None
        self.after, self.sets, self.tail = after, [Point(self.body, after + 1)], None

    def raise_wait(self, before: int) -> None:
        if self.head:
            self.head.entry = None
        self.before, self.waits, self.head = before, [Point(self.body, before)], None


@dataclass
class Plan:
    pairs: list[Pair] = field(default_factory=list)
    barriers: dict[Point, list[str]] = field(default_factory=lambda: defaultdict(list))
    fences: list[Point] = field(default_factory=list)


def index_in(body: Body, inner: Body, index: int) -> int:
    """The statement of `body` that holds statement `index` of `inner`."""
    while inner is not body:
        owner = inner.owner
        assert owner
        inner, index = owner.body, owner.index
    return index
