"""Where the two ends of a new pair go: as near to its producer and its consumer as they can.

An end sinks into the arms of a branch if other work of its pipe would otherwise be held up, and
into a loop by linking with a flag that the loop carries.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice

from ptosched.pto.integers import Integers
from ptosched.pto.sync.conflicts import Conflicts, highest_first
from ptosched.pto.sync.facts import Route
from ptosched.pto.sync.knowledge import Need, Walk
from ptosched.pto.sync.outline import SECTIONS, Body, Choice, Outline, Repeat, Statement, span
from ptosched.pto.sync.overlap import Lag
from ptosched.pto.sync.plan import Pair, Point, index_in

_MAX_LOOKED_AT = 256


class Placer:
    def __init__(self, outline: Outline, conflicts: Conflicts) -> None:
        self._outline = outline
        self._conflicts = conflicts
        self._integers = Integers(outline.kernel.module)
        self._carried: dict[tuple[Statement, Route], list[Pair]] = defaultdict(list)
        """The pairs that are carried by a loop in each statement, and could be linked with."""

    def can_rotate(self, loop: Repeat) -> bool:
        counted = loop.loop
        return bool(counted and self._outline.kernel.module.type_of(counted.counter) == "index")

    def pair(self, need: Need, statement: Statement, first: Walk, lag: Lag | None) -> Pair:
        """`statement` holds the consumer, and `first` is the first walk through its body."""
        earlier, later = self._outline.sites[need.earlier], self._outline.sites[need.later]
        route = earlier.step.pipe, later.step.pipe
        rivals = self._conflicts.rivals(need.later) & self._outline.on_pipe[route[0]] & ~need.known
        rivals &= span(statement.body.first, need.earlier + 1)
        body = (
            self._narrowest(statement.body, need, rivals)
            if lag and lag.trips == 1
            else statement.body
        )
        after = index_in(body, earlier.statement.body, earlier.statement.index)
        before = index_in(body, later.statement.body, later.statement.index)
        pair = Pair(route, body, after, before, [], [])
        if lag:
            pair.loop, pair.lag = lag.loop, lag.trips
        producer = body.statements[after]
        inside = self._conflicts.among(need.later, rivals & span(producer.first, producer.end), lag)
        producers = _steps_of(inside, producer) | 1 << need.earlier

        pair.raise_set(after)
        pair.raise_wait(min(before, after) if lag else before)
        if pair.lag <= 1 and (not lag or before <= after):
            self._link(pair, need, producers, first)
            self._sink(pair, need, producers, lag)
        if lag and pair.lag == 1 and lag.loop.loop:
            for outer in lag.loop.inner[0].outwards():
                if outer.owner is None or outer.owner.op.name in SECTIONS:
                    break
                self._carried[outer.owner, route].append(pair)
        return pair

    def _narrowest(self, body: Body, need: Need, rivals: int) -> Body:
        """A carried flag can stay in the one arm that has its consumer and all its producers."""
        sites = self._outline.sites
        arms = list(sites[need.later].statement.body.outwards())
        for arm in reversed(arms[: arms.index(body)]):
            choice = arm.owner
            if not (isinstance(choice, Choice) and self._has_arms(choice)):
                break
            if not arm.first <= need.earlier < arm.end or rivals & span(choice.first, arm.first):
                break
            body = arm
        return body

    def _has_arms(self, statement: Statement) -> bool:
        """Whether an end can be put in each of its arms."""
        return (
            isinstance(statement, Choice)
            and statement.op.name in ("scf.if", "scf.index_switch", "scf.execute_region")
            and statement.op not in self._outline.unstructured
            and not statement.op.generic
        )

    def _link(self, pair: Pair, need: Need, producers: int, first: Walk) -> None:
        body = pair.body
        tails = [
            (offered.bit_count(), number, other)
            for number, other in enumerate(self._open(pair, pair.after))
            if not other.exit and (offered := first.offered(other, body)) & producers == producers
        ]
        heads = [
            (_first_wait(other), -number, other)
            for number, other in enumerate(self._open(pair, pair.before))
            if not other.entry and _guards(other, need.later)
        ]
        best_tails = [other for _, _, other in sorted(tails, key=lambda item: item[:2])]
        best_heads = [other for _, _, other in sorted(heads, key=lambda item: item[:2])[::-1]]
        # A flag that is its own head and tail just stays alive round the outer loop.
        both = [(tail, head) for head in best_heads[:1] for tail in best_tails[:1]]
        both += [(other, other) for other in best_heads if other in best_tails][:1]
        choices = [
            *both,
            *((t, None) for t in best_tails[:1]),
            *((None, h) for h in best_heads[:1]),
        ]
        for tail, head in choices:
            if pair.loop is None or _can_carry(pair, tail, head):
                if tail:
                    pair.tail, pair.sets, tail.exit = tail, [], pair
                if head:
                    pair.head, pair.waits, head.entry = head, [], pair
                return

    def _open(self, pair: Pair, index: int) -> Iterator[Pair]:
        """The carried pairs in a statement whose flags can be set all the way through it."""
        for other in self._carried.get((pair.body.statements[index], pair.route), ()):
            if all(link.body is pair.body for link in (other.entry, other.exit) if link):
                yield other

    def _sink(self, pair: Pair, need: Need, producers: int, lag: Lag | None) -> None:
        producer, consumer = pair.body.statements[pair.after], pair.body.statements[pair.before]
        if not (self._has_arms(producer) or self._has_arms(consumer)):
            return
        source, destination = pair.route
        ordered = span(need.earlier + 1, pair.body.end)
        unordered = self._outline.on_pipe[source] & ~need.known & ~ordered
        consumers = self._consumers(consumer, destination, unordered, lag) | 1 << need.later
        if producer is not consumer:
            pair.sets = [] if pair.tail else self._sets(producer, producers, source)
            pair.waits = [] if pair.head else self._waits(consumer, consumers, destination)
        elif not (pair.tail or pair.head):
            ends = [
                (_first_with(arm, consumers), _last_with(arm, producers)) for arm in producer.inner
            ]
            if all(wait and done and wait.index <= done.index for wait, done in ends):
                pair.waits = [Point(wait.body, wait.index) for wait, _ in ends if wait]
                pair.sets = [Point(done.body, done.index + 1) for _, done in ends if done]

    def _consumers(self, statement: Statement, pipe: str, producers: int, lag: Lag | None) -> int:
        steps = self._outline.on_pipe[pipe] & span(statement.first, statement.end)
        if not self._has_arms(statement) or steps.bit_count() > _MAX_LOOKED_AT:
            return steps
        conflicts = self._conflicts
        return sum(
            1 << number
            for number in highest_first(steps)
            if next(conflicts.among(number, conflicts.rivals(number) & producers, lag), -1) >= 0
        )

    def _sets(self, statement: Statement, producers: int, pipe: str) -> list[Point]:
        points, gains = [], False
        for arm in statement.inner if self._has_arms(statement) else ():
            last = _last_with(arm, producers)
            own = self._sets(last, producers, pipe) if last else [Point(arm, 0)]
            rest = span(last.end if last else arm.first, arm.end)
            gains |= bool(self._outline.on_pipe[pipe] & rest) or own[0].body is not arm
            points += own
        return points if gains else [Point(statement.body, statement.index + 1)]

    def _waits(self, statement: Statement, consumers: int, pipe: str) -> list[Point]:
        held_up = -1 if pipe == "S" else self._outline.on_pipe[pipe]
        points, gains = [], False
        for arm in statement.inner if self._has_arms(statement) else ():
            first = _first_with(arm, consumers)
            own = (
                self._waits(first, consumers, pipe) if first else [Point(arm, len(arm.statements))]
            )
            passed = span(arm.first, first.first if first else arm.end)
            gains |= bool(held_up & passed) or own[0].body is not arm
            points += own
        return points if gains else [Point(statement.body, statement.index)]


def _steps_of(numbers: Iterator[int], statement: Statement) -> int:
    """If there are many, the rest of the statement counts too."""
    found = list(islice(numbers, _MAX_LOOKED_AT))
    rest = span(statement.first, found[-1]) if len(found) == _MAX_LOOKED_AT else 0
    return sum(1 << number for number in found) | rest


def _first_with(body: Body, steps: int) -> Statement | None:
    return next((s for s in body.statements if steps & span(s.first, s.end)), None)


def _last_with(body: Body, steps: int) -> Statement | None:
    return next((s for s in reversed(body.statements) if steps & span(s.first, s.end)), None)


def _first_wait(pair: Pair) -> int:
    return _first_wait(pair.head) if pair.head else min(point.next_step for point in pair.waits)


def _guards(pair: Pair, step: int) -> bool:
    """Whether the pair's wait comes before the step on every path to it."""
    if pair.head:
        return _guards(pair.head, step)
    past = Point(pair.body, pair.before + 1)
    return any(point.next_step <= step < point.body.end for point in (*pair.waits, past))


def _can_carry(pair: Pair, tail: Pair | None, head: Pair | None) -> bool:
    """Whether, in one trip, all that hangs on the head ends before all that the tail hangs on."""
    if pair.after == pair.before and not (tail and head):
        return not ((tail and tail.entry) or (head and head.exit))
    start, end = pair.after, pair.before
    while tail:
        if tail is head and not tail.entry:
            return True
        assert tail.loop
        start = index_in(pair.body, tail.loop.body, tail.loop.index)
        if link := tail.entry:
            if link.loop:
                return False
            start = link.after
        tail = link.tail if link else None
    while head:
        assert head.loop
        end = index_in(pair.body, head.loop.body, head.loop.index)
        if link := head.exit:
            if link.loop:
                return False
            end = link.before
        head = link.head if link else None
    return end < start
