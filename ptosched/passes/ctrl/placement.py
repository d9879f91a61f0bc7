"""Where to read and write the register, so that every need is met with the fewest accesses.

One walk follows what the hardware holds. A write waits for the op that needs it, unless every path
into a loop or a branch needs it, or a loop needs nothing else.

Accesses are not put on a path that had none to give up for them, so sharing never makes another
path slower. The one exception is a loop with a mode under a branch, which is taken to be needed.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from ptosched.ir.ops import Block, Op, Value
from ptosched.passes.ctrl.conditions import ALWAYS, NEVER, Condition, either, implies, late_loop
from ptosched.passes.ctrl.requirements import (
    PLAIN,
    Body,
    Change,
    Choice,
    InTrip,
    Need,
    Node,
    Obstacle,
    Repeat,
    Summary,
    first_need,
)
from ptosched.pto.semantics.registers import Override

Site = Op | Block
"""Just before the op, or at the end of the block."""


class Test(NamedTuple):
    when: Condition = ALWAYS
    unless: Condition = NEVER


@dataclass(frozen=True, eq=False)
class Read:
    """Gives the plain word where the test holds, and elsewhere what `earlier` gave."""

    site: Site
    test: Test
    earlier: "Read | Given | None" = None


class Given(NamedTuple):
    """The author's own name for the plain word, from some point of `block` on."""

    value: Value
    block: Block


class Write(NamedTuple):
    site: Site
    test: Test
    plain: Read | Given
    word: Override


class Placement(NamedTuple):
    steps: list[Read | Write]
    """In each block, these are in the order of the text."""
    obstacles: dict[Op, Obstacle]


def place(body: Body) -> Placement:
    """The accesses for a sealed block."""
    placement = Placement([], {})
    _Walk(placement, body, PLAIN, PLAIN, None).run(PLAIN).end_with(PLAIN)
    return placement


class _Maybe(NamedTuple):
    """The hardware holds `word` if the condition is true, and `otherwise` if not."""

    condition: Condition
    word: Override | None
    otherwise: Override


_Held = Override | _Maybe | None
"""None where paths disagree; each of them then owes a write anyway."""


class _Saved(NamedTuple):
    """Where `valid` is false nothing has been written, and the hardware holds the plain word."""

    plain: Read | Given
    valid: Condition = ALWAYS


class _Walk:
    """Goes through one block. `home` is the word that its observers need."""

    def __init__(
        self, placement: Placement, body: Body, home: Override, held: _Held, saved: _Saved | None
    ) -> None:
        self._placement = placement
        self._body = body
        self._home = home
        self._saved = saved
        self._position = 0
        self._mode_is_certain = False
        self.held = held

    def run(self, after: Override | None) -> "_Walk":
        """`after` is the word that every path needs next once it leaves the block, if any is."""
        ahead = _looking_ahead(self._body.nodes, after)
        for position, node in enumerate(self._body.nodes):
            self._position = position
            self._mode_is_certain, upcoming = ahead[position]
            home = self._home
            if isinstance(node, InTrip):
                self._home, node = node.word, node.node
            if isinstance(node, Change):
                self.held, self._saved = PLAIN, self._given(node.written)
            elif isinstance(node, Need):
                self.meet(node.op, node.word)
                if node.read and not (self._saved and self._saved.valid == ALWAYS):
                    self._saved = self._given(node.read)
            elif isinstance(node, Choice):
                self._choice(node, upcoming)
            elif not self._hoist(node, upcoming):
                self._repeat(node, upcoming)
            self._home = home
        return self

    def meet(self, site: Site, word: Override) -> None:
        held = self.held
        if isinstance(held, _Maybe) and held.otherwise == word:
            self._write(site, word, Test(held.condition))
        elif held != word:
            self._save(site, ALWAYS)
            self._write(site, word, Test())
        self.held = word

    def end_with(self, word: Override) -> None:
        self.meet(self._body.block, word)

    def _choice(self, choice: Choice, after: Override | None) -> None:
        if shared := first_need(choice.summary, after):
            self.meet(choice.op, shared)
        if len(choice.summary.examples) == 1 and self.held == choice.summary.examples[0][0]:
            return
        self._decide(choice.op)
        skipping = []
        if len(choice.arms) == 1:
            # The path that skips the arm has no place for a write, so it sets the goal.
            if choice.summary.observer and not (after and self.held == after):
                self.meet(choice.op, self._home)
            skipping = [self.held]
        saved = self._saved_for(choice.op, choice.summary)
        inner_after = self._home if not saved else after if skipping in ([], [after]) else None
        walks = [self._inner(arm, self.held, saved).run(inner_after) for arm in choice.arms]
        goal = self._goal([walk.held for walk in walks], skipping, after) if saved else self._home
        if goal:
            for walk in walks:
                walk.end_with(goal)
        self.held = goal

    def _goal(
        self, ends: list[_Held], skipping: list[_Held], after: Override | None
    ) -> Override | None:
        """The word that all the ways through a branch should end with, if that saves a write."""
        if isinstance(ends[0], Override) and all(end == ends[0] for end in ends + skipping):
            return ends[0]
        goal = after or self._home
        holders = (end.otherwise if isinstance(end, _Maybe) else end for end in skipping or ends)
        return goal if goal in holders else None

    def _hoist(self, loop: Repeat, after: Override | None) -> bool:
        """Set the register in front of a loop that needs just one word."""
        (word, _), *others = loop.summary.examples
        if others:
            return False
        if word in (self.held, self._home, after):
            self.meet(loop.op, word)
        elif when := _testable(loop.summary, loop.op):
            if not self._holds(word, when):
                self._configure(loop.op, word, self._with_siblings(loop.op, word, when))
        else:
            return False
        return True

    def _with_siblings(self, op: Op, word: Override, when: Condition) -> Condition:
        """One test for this loop, and for those that follow it in the same mode."""
        nodes = self._body.nodes
        for position in range(self._position + 1, len(nodes)):
            summary = nodes[position].summary
            is_alike = isinstance(nodes[position], Repeat) and len(summary.examples) == 1
            if when == ALWAYS or not is_alike or summary.examples[0][0] != word:
                break
            if not (wider := either(when, _testable(summary, op))):
                break
            when = wider
        return when

    def _repeat(self, loop: Repeat, after: Override | None) -> None:
        """Writes stay in the body; what remains to choose is the word that a trip starts with."""
        self._placement.obstacles[loop.op] = _obstacle(loop)
        inside = loop.body.summary
        first = first_need(inside, None)
        mode = None if first == self._home else first
        if mode and (inside.last == (mode,) or self.held == after == mode):
            if not self._holds(mode, loop.runs):
                self._configure(loop.op, mode, ALWAYS if after == mode else loop.runs)
            self._hand_on(loop, mode)
            return
        self._decide(loop.op)
        if exact := _exactly_when(loop.summary, loop.op):
            self._save(loop.op, exact)
        if mode or (not inside.observer and (exact or self.held != self._home)):
            self._start_anew(loop, exact)
        else:
            self.meet(loop.op, self._home)
            self._hand_on(loop, self._home)

    def _hand_on(self, loop: Repeat, word: Override) -> None:
        """Each trip starts with the word, and leaves it for the next."""
        saved = self._saved_for(loop.op, loop.summary)
        self._inner(loop.body, word, saved).run(word).end_with(word)

    def _start_anew(self, loop: Repeat, exact: Condition | None) -> None:
        """Each trip writes a mode before it needs anything, so it may start with any word."""
        walk = self._inner(loop.body, None, self._saved_for(loop.op, loop.summary)).run(None)
        walk._decide(loop.body.block)
        end, before = walk.held, self.held
        assert not isinstance(end, _Maybe) and not isinstance(before, _Maybe)
        changed = loop.runs if end else exact
        if changed == ALWAYS or end == before:
            self.held = end
        elif changed and before and (end or before == self._home):
            self.held = _Maybe(changed, end, before)
        else:
            self.held = None

    def _holds(self, word: Override, when: Condition) -> bool:
        held = self.held
        if isinstance(held, _Maybe):
            return held.word == word and implies(when, held.condition)
        return held == word

    def _configure(self, op: Op, word: Override, when: Condition) -> None:
        """Have the register hold the word in front of a loop, on the paths where `when` is true."""
        if when == ALWAYS:
            self.meet(op, word)
            return
        held = self.held
        if isinstance(held, _Maybe):
            is_useful = held.word == word or held.otherwise == self._home
            if not (is_useful and either(held.condition, when)):
                self._decide(op)
        self._save(op, when)
        held = self.held
        if isinstance(held, _Maybe):
            self._write(op, word, Test(when, held.condition if held.word == word else NEVER))
            is_known = held.word == word or implies(held.condition, when)
            wider = either(held.condition, when)
            assert wider
            self.held = _Maybe(wider, word if is_known else None, held.otherwise)
        else:
            self._write(op, word, Test(when))
            self.held = _Maybe(when, word, held) if held else None

    def _decide(self, site: Site) -> None:
        """Stop depending on a condition."""
        if isinstance(self.held, _Maybe):
            if self.held.otherwise == self._home:
                self.meet(site, self._home)
            else:
                self.held = None

    def _save(self, site: Site, when: Condition) -> None:
        """Have the plain word at hand on the paths where `when` is true."""
        saved = self._saved
        if saved and implies(when, saved.valid):
            return
        when = ALWAYS if self._mode_is_certain else when
        valid = either(saved.valid, when) if saved and self.held != self._home else None
        if saved and valid and when != ALWAYS:
            read = Read(site, Test(when, saved.valid), saved.plain)
        else:
            self._decide(site)
            read, valid = Read(site, Test(when)), when
        self._placement.steps.append(read)
        self._saved = _Saved(read, valid)

    def _saved_for(self, op: Op, summary: Summary) -> _Saved | None:
        """The plain word for a loop or a branch. Without it, the code inside reads its own."""
        if self._mode_is_certain and summary.may != NEVER:
            self._save(op, ALWAYS)
        saved, needed = self._saved, ALWAYS if summary.may is None else summary.may
        return _Saved(saved.plain) if saved and implies(needed, saved.valid) else None

    def _write(self, site: Site, word: Override, test: Test) -> None:
        assert self._saved
        self._placement.steps.append(Write(site, test, self._saved.plain, word))

    def _given(self, value: Value | None) -> _Saved | None:
        return _Saved(Given(value, self._body.block)) if value else None

    def _inner(self, body: Body, held: _Held, saved: _Saved | None) -> "_Walk":
        return _Walk(self._placement, body, self._home, held, saved)


def _looking_ahead(nodes: list[Node], after: Override | None) -> list[tuple[bool, Override | None]]:
    """For each node: whether a mode is certain to be needed from it on, and the next need."""

    def backwards(after: Override | None) -> Iterator[tuple[bool, Override | None]]:
        is_certain = False
        for node in reversed(nodes):
            is_certain = node.summary.must == ALWAYS or (
                is_certain and not isinstance(node, Change)
            )
            yield is_certain, after
            after = first_need(node.summary, after)

    return list(backwards(after))[::-1]


def _testable(summary: Summary, op: Op) -> Condition | None:
    """Where the code may need a mode, if that can be tested in front of the op."""
    return summary.may if summary.may and not late_loop(summary.may, op) else None


def _exactly_when(summary: Summary, op: Op) -> Condition | None:
    when = _testable(summary, op)
    return when if when and implies(when, summary.must) else None


def _obstacle(loop: Repeat) -> Obstacle:
    summary = loop.summary
    if summary.observer:
        return Obstacle("observer", summary.observer)
    if len(summary.examples) > 1:
        return Obstacle("mixed", summary.examples[1][1])
    late = late_loop(summary.may or NEVER, loop.op)
    return Obstacle("bounds", late) if late else Obstacle("many-bounds", loop.op)
