"""Where the two ends of a new pair go: as near to its producer and its consumer as they can.

An end sinks into the arms of a branch if other work of its pipe would otherwise be held up.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice

from ptosched.passes.sync.conflicts import Conflicts
from ptosched.passes.sync.happens_before import Need, Walk
from ptosched.passes.sync.plan import Pair, Point, index_in
from ptosched.pto.analysis.dependences import Lag
from ptosched.pto.pipes.outline import Body, Choice, Outline, Repeat, Statement, span
from ptosched.pto.pipes.pipetable import Route

_MAX_LOOKED_AT = 256
_STEPS_AHEAD = 8


class Linker:
    def __init__(self) -> None:
        self._carried: dict[Statement, dict[Route, list[Pair]]] = defaultdict(dict)
        """The carried pairs whose flags could stay set all the way through a statement."""

    def add(self, pair: Pair) -> None:
        assert pair.loop
        self._carried[pair.loop].setdefault(pair.route, []).append(pair)

    def gather(self, statement: Statement) -> None:
        """Once its bodies are planned. Flags of different arms are made twins, first with first,
        so that one link reaches into every arm."""
        leaders: dict[tuple[Route, int], Pair] = {}
        for body in statement.inner:
            for route, pairs in self._unlinked(body).items():
                for number, pair in enumerate(sorted(pairs, key=_first_wait)):
                    leader = leaders.setdefault((route, number), pair)
                    if leader is pair:
                        self._carried[statement].setdefault(route, []).append(pair)
                    else:
                        leader.adopt(pair, statement)

    def link(self, pair: Pair, consumer: int, producers: int, first: Walk) -> None:
        """`first` is the first walk through the pair's body."""
        offers = {tail: first.passed_on(tail, pair.body) for tail in self._open(pair, pair.after)}
        tails = [t for t, offer in offers.items() if not t.exit and offer & producers == producers]
        tails.sort(key=lambda tail: offers[tail].bit_count())
        heads = [h for h in self._open(pair, pair.before) if not h.entry and _guards(h, consumer)]
        heads.sort(key=lambda head: -_first_wait(head))
        # A flag that is its own head and tail just stays in use round the outer loop.
        choices: list[tuple[Pair | None, Pair | None]] = [*zip(tails[:1], heads[:1], strict=False)]
        choices += [(head, head) for head in heads if head in tails][:1]
        choices += [(tail, None) for tail in tails[:1]] + [(None, head) for head in heads[:1]]
        for tail, head in choices:
            if pair.loop is None or _can_carry(pair, tail, head):
                if tail:
                    pair.tail, pair.sets, tail.exit = tail, [], pair
                if head:
                    pair.head, pair.waits, head.entry = head, [], pair
                return

    def _unlinked(self, body: Body) -> dict[Route, list[Pair]]:
        found: dict[Route, list[Pair]] = defaultdict(list)
        for statement in body.statements:
            for route, pairs in self._carried.get(statement, {}).items():
                found[route] += [pair for pair in pairs if not (pair.entry or pair.exit)]
        return found

    def _open(self, pair: Pair, index: int) -> list[Pair]:
        statement = pair.body.statements[index]
        return [
            other
            for other in self._carried.get(statement, {}).get(pair.route, ())
            if all(link.body is pair.body for link in (other.entry, other.exit) if link)
            # In an arm that was planned earlier, it may have got a twin outside since.
            if not other.leader and statement.op.start <= other.scope.op.start
        ]


def _first_wait(pair: Pair) -> int:
    return _first_wait(pair.head) if pair.head else min(point.next_step for point in pair.waits)


def _guards(leader: Pair, step: int) -> bool:
    """Whether the flag is waited for on every path to the step."""
    return any(
        _guards(pair.head, step)
        if pair.head
        else any(
            point.next_step <= step < point.body.end
            for point in (*pair.waits, Point(pair.body, pair.before + 1))
        )
        for pair in (leader, *leader.twins)
    )


def _can_carry(pair: Pair, tail: Pair | None, head: Pair | None) -> bool:
    """Whether, in one trip, all that hangs on the head ends before all that the tail hangs on."""
    if pair.after == pair.before and not (tail and head):
        return not ((tail and tail.entry) or (head and head.exit))
    start, end = pair.after, pair.before
    while tail:
        if tail is head and not tail.entry:
            return True
        start = index_in(pair.body, tail.scope.body, tail.scope.index)
        if link := tail.entry:
            if link.loop:
                return False
            start = link.after
        tail = link.tail if link else None
    while head:
        end = index_in(pair.body, head.scope.body, head.scope.index)
        if link := head.exit:
            if link.loop:
                return False
            end = link.before
        head = link.head if link else None
    return end < start


class Placer:
    """Places the pair for one need, which was found in a statement of `level`."""

    def __init__(
        self,
        outline: Outline,
        conflicts: Conflicts,
        level: Body,
        need: Need,
        lag: Lag[Repeat] | None,
    ) -> None:
        self._outline = outline
        self._conflicts = conflicts
        self._level = level
        self._need = need
        self._lag = lag
        self._producer = outline.sites[need.earlier].statement
        self._consumer = outline.sites[need.later].statement
        self._route = outline.sites[need.earlier].step.pipe, outline.sites[need.later].step.pipe
        self._source_steps = outline.on_pipe[self._route[0]]
        self._unordered = self._source_steps & span(level.first, need.earlier + 1) & ~need.known
        """What the flag is to tell its destination."""
        self._candidates = conflicts.candidates(need.later) & self._unordered

    def pair(self, linker: Linker, first: Walk) -> Pair:
        """`first` is the first walk through the level."""
        lag = self._lag
        body = self._narrowest() if lag and lag.trips == 1 else self._level
        after = index_in(body, self._producer.body, self._producer.index)
        before = index_in(body, self._consumer.body, self._consumer.index)
        pair = Pair(self._route, body, after, before, [], [])
        pair.raise_set(after)
        pair.raise_wait(min(before, after) if lag else before)
        if lag:
            pair.loop, pair.lag = lag.loop, lag.trips
        if pair.lag > 1:
            return pair
        producers = self._producers(body.statements[after])
        in_reach = not lag or before <= after
        if in_reach:
            linker.link(pair, self._need.later, producers, first)
        if not (pair.head or pair.tail) and body is self._level and (inside := self._within_arm()):
            return inside
        if in_reach:
            self._sink(pair, producers)
        if lag and lag.loop.loop:
            linker.add(pair)
        return pair

    def _arms_to_consumer(self, outermost: Body) -> Iterator[tuple[Statement, Body]]:
        """The branches that lead from a body towards the consumer, as far as the first loop."""
        bodies = list(self._consumer.body.outwards())
        for arm in reversed(bodies[: bodies.index(outermost)]):
            if not (arm.owner and self._has_arms(arm.owner)):
                return
            yield arm.owner, arm

    def _narrowest(self) -> Body:
        """A carried flag can stay in the one arm that has its consumer and all its producers."""
        body = self._level
        for choice, arm in self._arms_to_consumer(body):
            is_inside = arm.first <= self._need.earlier < arm.end
            if not is_inside or self._candidates & span(choice.first, arm.first):
                break
            body = arm
        return body

    def _within_arm(self) -> Pair | None:
        """Both ends in the consumer's arm, so that other paths wait for nothing.

        That needs the source to do nothing more on the way there, and is worth it unless what
        comes next would need a flag like this too.
        """
        level, need, found = self._level, self._need, None
        between = span(need.earlier + 1, level.end)
        for choice, arm in self._arms_to_consumer(level):
            passed = span(level.first, choice.first)
            passed = passed | between if self._lag else passed & between
            others = span(choice.first, level.end) & ~span(arm.first, arm.end)
            if self._source_steps & passed or self._consumers(others, _STEPS_AHEAD):
                break
            found = arm
        if found is None:
            return None
        before = index_in(found, self._consumer.body, self._consumer.index)
        waits = self._waits(found.statements[before], self._consumers_in(found.statements[before]))
        return Pair(self._route, found, -1, before, [Point(found, 0)], waits)

    def _has_arms(self, statement: Statement) -> bool:
        """Whether an end can be put in each of its arms."""
        return (
            isinstance(statement, Choice)
            and statement.op.name in ("scf.if", "scf.index_switch", "scf.execute_region")
            and statement.op not in self._outline.unstructured
            and not statement.op.generic
        )

    def _producers(self, statement: Statement) -> int:
        """If there are many, the rest of the statement counts too."""
        steps = self._candidates & span(statement.first, statement.end)
        found = list(
            islice(self._conflicts.among(self._need.later, steps, self._lag), _MAX_LOOKED_AT)
        )
        rest = span(statement.first, found[-1]) if len(found) == _MAX_LOOKED_AT else 0
        return sum(1 << number for number in found) | rest | 1 << self._need.earlier

    def _consumers(self, steps: int, most: int) -> int:
        """Those, of the first so many on the destination, that need what this flag tells."""
        conflicts, found = self._conflicts, 0
        steps &= self._outline.on_pipe[self._route[1]]
        for _ in range(min(most, steps.bit_count())):
            number = (steps & -steps).bit_length() - 1
            steps ^= 1 << number
            candidates = conflicts.candidates(number) & self._unordered
            if next(conflicts.among(number, candidates, self._lag), None) is not None:
                found |= 1 << number
        return found

    def _consumers_in(self, statement: Statement) -> int:
        if not self._has_arms(statement):
            return 1 << self._need.later
        steps = span(statement.first, statement.end)
        return self._consumers(steps, _MAX_LOOKED_AT) | 1 << self._need.later

    def _sink(self, pair: Pair, producers: int) -> None:
        producer, consumer = pair.body.statements[pair.after], pair.body.statements[pair.before]
        if producer is not consumer:
            pair.sets = [] if pair.tail else self._sets(producer, producers)
            pair.waits = [] if pair.head else self._waits(consumer, self._consumers_in(consumer))
        elif self._has_arms(producer) and not (pair.tail or pair.head):
            consumers = self._consumers_in(consumer)
            ends = [
                (_first_with(arm, consumers), _last_with(arm, producers)) for arm in producer.inner
            ]
            if all(wait and done and wait.index <= done.index for wait, done in ends):
                pair.waits = [Point(wait.body, wait.index) for wait, _ in ends if wait]
                pair.sets = [Point(done.body, done.index + 1) for _, done in ends if done]

    def _sets(self, statement: Statement, producers: int) -> list[Point]:
        points, gains = [], False
        for arm in statement.inner if self._has_arms(statement) else ():
            last = _last_with(arm, producers)
            own = self._sets(last, producers) if last else [Point(arm, 0)]
            rest = span(last.end if last else arm.first, arm.end)
            gains |= bool(self._source_steps & rest) or own[0].body is not arm
            points += own
        return points if gains else [Point(statement.body, statement.index + 1)]

    def _waits(self, statement: Statement, consumers: int) -> list[Point]:
        pipe = self._route[1]
        held_up = -1 if pipe == "S" else self._outline.on_pipe[pipe]
        points, gains = [], False
        for arm in statement.inner if self._has_arms(statement) else ():
            first = _first_with(arm, consumers)
            own = self._waits(first, consumers) if first else [Point(arm, len(arm.statements))]
            passed = span(arm.first, first.first if first else arm.end)
            gains |= bool(held_up & passed) or own[0].body is not arm
            points += own
        return points if gains else [Point(statement.body, statement.index)]


def _first_with(body: Body, steps: int) -> Statement | None:
    return next((s for s in body.statements if steps & span(s.first, s.end)), None)


def _last_with(body: Body, steps: int) -> Statement | None:
    return next((s for s in reversed(body.statements) if steps & span(s.first, s.end)), None)
