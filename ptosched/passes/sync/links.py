"""Sinks the end of a pair into a loop, by linking it with a flag that the loop carries."""

from collections import defaultdict

from ptosched.passes.sync.knowledge import Walk
from ptosched.passes.sync.plan import Pair, Point, index_in
from ptosched.pto.pipes.outline import Body, Statement
from ptosched.pto.pipes.pipetable import Route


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
