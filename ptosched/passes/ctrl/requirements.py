"""A function, reduced to what its ops need to find in one register.

Guards and round trips disappear here: all that is left of them is what the ops inside them need.
A need is an `Override` of the value that the register had after its last lasting change.
"""

from collections.abc import Iterable, Sequence
from functools import reduce
from typing import NamedTuple, TypeVar

from ptosched.ir.ops import Block, Op, Value
from ptosched.passes.ctrl.conditions import ALWAYS, NEVER, Condition, both, either, runs
from ptosched.passes.ctrl.round_trips import RoundTrips
from ptosched.passes.ctrl.section import Cause
from ptosched.pto.semantics.constants import Constants
from ptosched.pto.semantics.control import branch_of, loop_of
from ptosched.pto.semantics.guards import guard_bits
from ptosched.pto.semantics.registers import Override, Register

PLAIN = Override()
_Item = TypeVar("_Item")


class Obstacle(NamedTuple):
    """Why accesses stay in a loop."""

    cause: Cause
    op: Op


class Summary(NamedTuple):
    """What some code needs, seen from outside. Each tuple keeps two entries at most.

    An op that needs the word with which its block starts is an observer; any other need is a mode.
    """

    first: tuple[Override | None, ...] = ()
    """The words that a path may need first; None where it overwrites the register first."""
    last: tuple[Override | None, ...] = ()
    examples: tuple[tuple[Override, Op], ...] = ()
    """The first need of each word."""
    skippable: bool = True
    """Whether some path needs nothing."""
    observer: Op | None = None
    may: Condition | None = NEVER
    """Where this is false, loops with no trips keep every path from needing a mode."""
    must: Condition = NEVER
    """Where this is true, every path needs a mode, whichever arms it takes."""


class Need(NamedTuple):
    summary: Summary
    op: Op
    word: Override
    read: Value | None = None
    """The op's result, if that is the plain word."""


class Change(NamedTuple):
    """The register has a new plain word from here on, whatever it held before."""

    summary: Summary
    written: Value | None


class Body(NamedTuple):
    summary: Summary
    block: Block
    nodes: "list[Node]"


class Repeat(NamedTuple):
    """A counted loop whose body, as written, leaves the register as it found it."""

    summary: Summary
    op: Op
    runs: Condition
    body: Body


class Choice(NamedTuple):
    """A branch whose arms, as written, leave the register as they found it."""

    summary: Summary
    op: Op
    arms: list[Body]


class InTrip(NamedTuple):
    """A loop or a branch inside a round trip. Its observers need the trip's word."""

    summary: Summary
    word: Override
    node: Repeat | Choice


Node = Need | Change | Repeat | Choice | InTrip

_OVERWRITES = Summary((None,), (None,), skippable=False)


class Requirements:
    def __init__(self, constants: Constants, register: Register, function: Op) -> None:
        self._constants = constants
        self._module = constants.module
        self._register = register
        self._saved: dict[Value, Override] = {}
        self.trips = RoundTrips(constants, register, function)
        self.guards: list[Op] = []
        self.obstacles: dict[Op, Obstacle] = {}
        self.sealed: list[Body] = []
        """Blocks that start and end with the register as written, and are optimised apart."""
        for block in function.blocks():
            self.sealed.append(self._body(block, PLAIN))

    def _body(self, block: Block, home: Override) -> Body:
        nodes: list[Node] = []
        word = home  # what the register holds in the code as written
        for op in block.ops:
            access = self._register.access(self._module, op)
            if access == "query" and op.results:
                self._saved[op.results[0]] = word
            if op in self.trips.writes:
                saved, override = self.trips.writes[op]
                word = self._saved[saved].then(override)
            elif op.name == self._register.guard:
                self.guards.append(op)
                nodes.append(_need(op, word.then(guard_bits(self._module, op)), home))
            elif op in self.trips.changers:
                if access != "write":
                    nodes.append(_need(op, word, home))
                nodes.append(self._change(op))
                word = PLAIN
            elif op.regions:
                nodes += _seen_from(self._holder(op, word, home), word, home)
            elif access == "query" and op not in self.trips.removable:
                self._obstruct(op, Obstacle("observer", op))
                read = op.results[0] if op.results and word == PLAIN else None
                nodes.append(_need(op, word, home)._replace(read=read))
            elif access == "consume":
                nodes.append(_need(op, word, home))
        return Body(_in_sequence(nodes), block, nodes)

    def _change(self, op: Op) -> Change:
        cause = self.trips.changers[op]
        is_write = self._register.access(self._module, cause) == "write"
        self._obstruct(op, Obstacle("write" if is_write else "clobber", cause))
        for block in op.blocks():
            self.sealed.append(self._body(block, PLAIN))
        is_known = is_write and cause is op and len(op.operands) == 1
        return Change(_OVERWRITES, op.operands[0] if is_known else None)

    def _holder(self, op: Op, word: Override, home: Override) -> Need | Repeat | Choice | None:
        """An op whose regions leave the register as they found it."""
        loop = loop_of(op)
        if loop and (condition := runs(self._constants, loop)):
            return _repeat(op, condition, self._body(loop.body, word), word)
        bodies = []
        for block in op.blocks():
            bodies.append(self._body(block, word if branch_of(op) else PLAIN))
        if branch_of(op):
            return _choice(op, bodies)
        self.sealed += bodies
        if any(body.summary.may != NEVER for body in bodies):
            self._obstruct(op, Obstacle("no-trips" if loop else "region", op))
        return _need(op, word, home) if not loop and any(body.nodes for body in bodies) else None

    def _obstruct(self, op: Op, obstacle: Obstacle) -> None:
        self.obstacles.setdefault(op, obstacle)
        for outer in op.ancestors():
            if outer in self.obstacles:
                break
            self.obstacles[outer] = obstacle


def first_need(summary: Summary, after: Override | None) -> Override | None:
    """The word that every path needs first, from in front of the summarised code."""
    words = {*summary.first, after} if summary.skippable else {*summary.first}
    return words.pop() if len(words) == 1 else None


def _need(op: Op, word: Override, home: Override) -> Need:
    observer, is_mode = (op, NEVER) if word == home else (None, ALWAYS)
    summary = Summary((word,), (word,), ((word, op),), False, observer, is_mode, is_mode)
    return Need(summary, op, word)


def _seen_from(node: Need | Repeat | Choice | None, word: Override, home: Override) -> list[Node]:
    """The node as its block sees it. Where the author set a mode for it, that is paid for."""
    if not node or not node.summary.examples:
        return []
    if word == home or isinstance(node, Need) or not node.summary.observer:
        return [node]
    return [_need(node.op, word, home), InTrip(node.summary._replace(observer=None), word, node)]


def _repeat(op: Op, condition: Condition, body: Body, home: Override) -> Repeat:
    """The summary tells what the loop will need once it is placed, for the code around it."""
    inside = body.summary
    summary = inside._replace(
        skippable=inside.skippable or condition != ALWAYS,
        may=both(condition, inside.may),
        must=both(condition, inside.must) or NEVER,
    )
    if first_need(inside, None) in (home, None) and inside.observer:
        # Each trip starts from the observers' word, and so it is restored in front of the loop.
        summary = summary._replace(first=(home,), last=(home,), skippable=False)
    elif len(inside.first) == 1 and inside.first != inside.last:
        # Each trip writes its own first mode, and so a write in front would be lost.
        summary = summary._replace(first=(None,))
    return Repeat(summary, op, condition, body)


def _choice(op: Op, arms: list[Body]) -> Choice:
    # In generic form an absent `else` is an empty region, which must stay empty.
    arms = arms if arms[-1].block.ops else arms[:1]
    then, other = arms[0].summary, arms[1].summary if len(arms) == 2 else Summary()
    summary = _together([then, other])._replace(
        first=_two([*then.first, *other.first]),
        last=_two([*then.last, *other.last]),
        skippable=then.skippable or other.skippable,
        must=both(then.must, other.must) or NEVER,
    )
    return Choice(summary, op, arms)


def _in_sequence(nodes: Sequence[Node]) -> Summary:
    summaries = [node.summary for node in nodes]
    certain = [index for index, summary in enumerate(summaries) if not summary.skippable]
    head = summaries[: certain[0] + 1] if certain else summaries
    tail = summaries[certain[-1] :] if certain else summaries
    musts = (summary.must for summary in summaries)
    return _together(summaries)._replace(
        first=_two(word for summary in head for word in summary.first),
        last=_two(word for summary in tail for word in summary.last),
        skippable=not certain,
        must=reduce(lambda known, more: either(known, more) or known, musts, NEVER),
    )


def _together(summaries: Sequence[Summary]) -> Summary:
    """The parts of a summary that do not depend on which of the pieces run, or in what order."""
    examples: dict[Override, Op] = {}
    may: Condition | None = NEVER
    for summary in summaries:
        may = either(may, summary.may)
        for word, op in summary.examples:
            examples.setdefault(word, op)
    observer = next((summary.observer for summary in summaries if summary.observer), None)
    return Summary(examples=_two(examples.items()), observer=observer, may=may)


def _two(items: Iterable[_Item]) -> tuple[_Item, ...]:
    return tuple(dict.fromkeys(items))[:2]
