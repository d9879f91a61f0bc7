"""Follows every path through a function at once, whatever its conditions compute.

For each pipe, and each flag that is set, the state holds the steps that may not have finished.
Joins take the union, and loops run to a fixed point. The bytes of each step are those that runs
have seen: an access that always touches the same ones is judged here, and any other only raises
doubt about its buffer, which longer runs then look into.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from functools import partial
from itertools import islice
from typing import NamedTuple

from ptosched.check.sync.findings import Gap, Limit, Race
from ptosched.check.sync.hazards import Rules, Touch
from ptosched.check.sync.run.program import Program
from ptosched.check.sync.run.trace import Event, Footprint, Issue, shared_bytes
from ptosched.ir.ops import Op, Value
from ptosched.pto.pipes.outline import (
    Action,
    Body,
    Exit,
    Order,
    Outline,
    Repeat,
    Statement,
    highest_first,
)
from ptosched.pto.pipes.pipetable import ALL, PIPES, Route
from ptosched.pto.pipes.signals import Barrier, Flag, Lock
from ptosched.pto.pipes.work import Step

State = dict[Hashable, int]
_MAX_PAIRS_PER_STEP = 64


class Observation(NamedTuple):
    issue: Issue
    """With only the accesses that are the same every time."""
    moving: dict[Hashable, bool]
    """The buffers of the other accesses, and whether each is written."""


class Observations:
    """What the runs have seen of each step."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._seen: dict[tuple[Op, int], Observation] = {}

    def of(self, step: Step) -> Observation | None:
        return self._seen.get((step.op, step.phase))

    def add(self, events: Iterable[Event]) -> None:
        for event in events:
            if isinstance(event, Issue):
                seen = self.of(event.step) or self._first(event)
                for access in event.accesses:
                    if access not in seen.issue.accesses:
                        memory = access.footprint.memory
                        seen.moving[memory] = seen.moving.get(memory, False) or access.writes

    def _first(self, issue: Issue) -> Observation:
        fixed = self._program.fixed
        varying = {use.operand for use in issue.step.uses if not fixed.issuperset(use.values())}
        same = [a for a in issue.accesses if not (a.operand in varying or a.footprint.terms)]
        seen = Observation(issue._replace(accesses=tuple(same), trip=None), {})
        self._seen[issue.step.op, issue.step.phase] = seen
        return seen


class Survey(NamedTuple):
    suspects: list[Race]
    doubted: list[Op]
    """Steps that may share a buffer with an unordered one, where only addresses can tell."""
    obstacle: Gap | None
    """Why all paths could not be followed at once."""


class _ObstacleError(Exception):
    def __init__(self, op: Op, limit: Limit) -> None:
        self.obstacle = Gap(op, limit)


def survey(outlines: list[Outline], observations: Observations, rules: Rules) -> Survey:
    """Of each core that runs the function."""
    parts = [_survey(outline, observations, rules) for outline in outlines]
    return Survey(
        [race for part in parts for race in part.suspects],
        [op for part in parts for op in part.doubted],
        next((part.obstacle for part in parts if part.obstacle), None),
    )


def _survey(outline: Outline, observations: Observations, rules: Rules) -> Survey:
    if outline.unstructured:
        return Survey([], [], Gap(outline.unstructured[0], Limit.JUMPS))
    flow = _Flow(outline)
    try:
        end = flow.body(outline.top, dict.fromkeys(PIPES, 0))
        if any(isinstance(key, tuple) for key in end):
            return Survey([], [], Gap(outline.function, Limit.MAYBE_LEFT_SET))
    except _ObstacleError as error:
        return Survey([], [], error.obstacle)
    conflicts = _Conflicts(outline, observations, rules)
    suspects: list[Race] = []
    doubted: list[Op] = []
    for number, unfinished in sorted(flow.unfinished.items()):
        step = outline.sites[number].step
        if step.pipe in rules.in_order:
            unfinished &= ~outline.on_pipe[step.pipe]
        if race := conflicts.race(number, unfinished):
            suspects.append(race)
        if conflicts.is_doubted(number, unfinished):
            doubted.append(step.op)
    return Survey(suspects, doubted, None)


class _Steps:
    """Sets of steps that read, or write, something."""

    def __init__(self) -> None:
        self.readers = self.writers = 0

    def add(self, number: int, writes: bool) -> None:
        if writes:
            self.writers |= 1 << number
        else:
            self.readers |= 1 << number

    def against(self, writes: bool) -> int:
        return self.writers | self.readers if writes else self.writers


class _Conflicts:
    """For each step, the steps that it may conflict with."""

    def __init__(self, outline: Outline, observations: Observations, rules: Rules) -> None:
        self._rules = rules
        self._seen = [observations.of(site.step) for site in outline.sites]
        self._exact: dict[Footprint, _Steps] = defaultdict(_Steps)
        self._fixed_in: dict[Hashable, _Steps] = defaultdict(_Steps)
        self._moving_in: dict[Hashable, _Steps] = defaultdict(_Steps)
        for number, seen in enumerate(self._seen):
            for access in seen.issue.accesses if seen else ():
                self._exact[access.footprint].add(number, access.writes)
                self._fixed_in[access.footprint.memory].add(number, access.writes)
            for buffer, writes in seen.moving.items() if seen else ():
                self._moving_in[buffer].add(number, writes)
        self._near = self._neighbours()

    def _neighbours(self) -> dict[Footprint, list[_Steps]]:
        near = {touched: [steps] for touched, steps in self._exact.items()}
        open_in: dict[Hashable, list[Footprint]] = {}
        for touched in sorted(self._exact, key=lambda touched: touched.start):
            others = [
                other for other in open_in.get(touched.memory, ()) if other.end > touched.start
            ]
            for other in others:
                if shared_bytes(touched, other):
                    near[touched].append(self._exact[other])
                    near[other].append(self._exact[touched])
            open_in[touched.memory] = [*others, touched]
        return near

    def race(self, number: int, unfinished: int) -> Race | None:
        """With the latest of the steps whose fixed bytes this one's meet."""
        seen, candidates = self._seen[number], 0
        for access in seen.issue.accesses if seen else ():
            writes = access.writes or access.footprint.memory[0] == "l0c"
            for steps in self._near[access.footprint]:
                candidates |= steps.against(writes)
        for other in islice(highest_first(candidates & unfinished), _MAX_PAIRS_PER_STEP):
            earlier = self._seen[other]
            if seen and earlier and (race := self._race(earlier.issue, seen.issue)):
                return race
        return None

    def is_doubted(self, number: int, unfinished: int) -> bool:
        seen, candidates = self._seen[number], 0
        for access in seen.issue.accesses if seen else ():
            candidates |= self._moving_in[access.footprint.memory].against(access.writes)
        for buffer, writes in seen.moving.items() if seen else ():
            candidates |= self._moving_in[buffer].against(writes) | self._fixed_in[buffer].against(
                writes
            )
        return bool(candidates & unfinished)

    def _race(self, first: Issue, second: Issue) -> Race | None:
        for a in first.accesses:
            for b in second.accesses:
                earlier, later = Touch(first, a), Touch(second, b)
                same = a.footprint.memory == b.footprint.memory
                shared = shared_bytes(a.footprint, b.footprint) if same else None
                if shared and self._rules.conflict(earlier, later):
                    return Race(earlier, later, shared, sure=False)
        return None


class _Flow:
    """The keys of a state are pipes, buffer ids, and (route, id) for each flag that is set."""

    def __init__(self, outline: Outline) -> None:
        self.unfinished: dict[int, int] = {}
        """For each step, those that may still be running when it starts."""
        self._outline = outline
        self._heads: dict[Repeat, State] = {}
        self._exits: dict[Body, State] = {}

    def body(self, body: Body, state: State) -> State:
        state = dict(state)
        for statement in body.statements:
            if isinstance(statement, Action):
                self._action(statement, state)
            elif isinstance(statement, Order):
                self._order(statement, state)
            elif isinstance(statement, Exit):
                self._exits[body] = dict(state)
            elif isinstance(statement, Repeat):
                state = self._loop(statement, state)
            else:
                state = _joined(statement, [self.body(arm, state) for arm in statement.inner])
        return state

    def _loop(self, loop: Repeat, entry: State) -> State:
        (body,) = loop.inner
        head = _joined(loop, [entry, self._heads.get(loop, entry)])
        while True:
            end = self.body(body, head)
            again = _joined(loop, [head, end]) if loop.repeats else head
            if again == head:
                break
            head = again
        self._heads[loop] = head
        return self._exits.get(body) or (end if loop.runs else _joined(loop, [entry, end]))

    def _action(self, action: Action, state: State) -> None:
        callee = self._outline.kernel.callee(action.op)
        if callee and any(
            isinstance(self._outline.kernel.signal(op), Flag) for op in callee.walk()
        ):
            raise _ObstacleError(action.op, Limit.CALLEE_HAS_FLAGS)
        steps = [site.step for site in self._outline.sites[action.first : action.end]]
        # The steps of a call or a vector scope stand for code that orders itself.
        together = bool(callee or action.op.regions)
        for number, step in enumerate(steps, action.first):
            self._pass_flags(step.before, state)
            self.unfinished[number] = self.unfinished.get(number, 0) | state.get(step.pipe, 0)
            if not together:
                _issue(state, 1 << number)
            self._pass_flags(step.after, state)
        if together:
            _issue(state, (1 << action.end) - (1 << action.first))

    def _pass_flags(self, routes: tuple[Route, ...], state: State) -> None:
        for source, pipe in routes:
            _learn(state, pipe, self._unfinished_after(source, state))

    def _unfinished_after(self, pipe: str, state: State) -> int:
        """Once all that was issued to the pipe has finished."""
        return state.get(pipe, state["S"]) & ~self._outline.on_pipe.get(pipe, 0)

    def _order(self, order: Order, state: State) -> None:
        signal, unfinished = order.signal, partial(self._unfinished_after, state=state)
        if isinstance(signal, Barrier):
            if signal.pipe != "S":
                _learn(state, signal.pipe, 0 if signal.pipe == ALL else unfinished(signal.pipe))
            self._pass_flags(tuple((pipe, "S") for pipe in signal.drains), state)
        elif signal is None or isinstance(signal.id, Value):
            raise _ObstacleError(order.op, Limit.RUN_TIME_IDS)
        elif isinstance(signal, Lock):
            if not signal.gets:
                state[signal.id] = state.get(signal.id, -1) & unfinished(signal.pipe)
            elif not signal.lazy:
                _learn(state, signal.pipe, state.get(signal.id, -1))
        elif signal.sets == ((key := (signal.route, signal.id)) in state):
            raise _ObstacleError(order.op, Limit.MAYBE_SET if signal.sets else Limit.MAYBE_CLEAR)
        elif signal.sets:
            state[key] = unfinished(signal.route[0])
        else:
            _learn(state, signal.route[1], state.pop(key))


def _issue(state: State, steps: int) -> None:
    for key in state:
        state[key] |= steps


def _learn(state: State, pipe: str, unfinished: int) -> None:
    for learner in PIPES if pipe in ("S", ALL) else [pipe]:
        if learner in state:
            state[learner] &= unfinished


def _joined(statement: Statement, states: list[State]) -> State:
    joined = states[0]
    for state in states[1:]:
        if any(isinstance(key, tuple) for key in joined.keys() ^ state.keys()):
            raise _ObstacleError(statement.op, Limit.PATHS_DIFFER)
        joined = {key: steps | state[key] for key, steps in joined.items() if key in state}
    return joined
