"""Replays a trace with vector clocks.

A clock counts, for each pipe, the ops that are known to have finished. A flag takes its source's
clock to its destination. Two accesses race if the later one's pipe has not counted the earlier.
"""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from ptosched.check.sync import findings
from ptosched.check.sync.findings import Finding, Path, Race, SignalFault
from ptosched.check.sync.flag_usage import UsageLog
from ptosched.check.sync.hazards import Rules, Touch, meeting
from ptosched.check.sync.trace import Footprint, Issue, Signalled, Skip, Trace
from ptosched.ir.ops import Op
from ptosched.pto.memory.runs import ENDLESS
from ptosched.pto.pipes import pipetable
from ptosched.pto.pipes.pipetable import ALL, PIPES, Core, Route
from ptosched.pto.pipes.signals import Barrier, Flag, Lock

Clock = dict[str, int]

WINDOW = 256
"""How many unordered accesses of one pipe to one buffer an access is compared with."""
_WAITS_REMEMBERED = 4
_DOUBTS = findings.NoSuchPipe, findings.TakenTwice, findings.NotTaken, findings.LeftTaken


class _Entry(NamedTuple):
    number: int
    event: int
    touch: Touch


class _History:
    """The latest access to each footprint, of one kind, by one pipe, to one buffer."""

    def __init__(self) -> None:
        self.entries: dict[Footprint, _Entry] = {}
        self.low, self.high = ENDLESS, -ENDLESS
        self.terms: set[Hashable] = set()

    def add(self, entry: _Entry) -> None:
        touched = entry.touch.access.footprint
        self.entries.pop(touched, None)
        self.entries[touched] = entry
        self.low, self.high = min(self.low, touched.start), max(self.high, touched.end)
        self.terms.add(touched.terms)

    def since(self, count: int, near: Footprint) -> Iterator[_Entry]:
        """Latest first."""
        if (near.end <= self.low or self.high <= near.start) and self.terms == {near.terms}:
            return
        for entry in reversed(self.entries.values()):
            if entry.number <= count:
                return
            yield entry


class _Raised(NamedTuple):
    event: Signalled
    at: int
    clock: Clock


class _Gain(NamedTuple):
    """What a wait has taught its pipe."""

    wait: Op
    before: Clock
    after: Clock


class Replay:
    """Of one core's part of the trace; `core` is None where the function has no sections."""

    def __init__(self, trace: Trace, rules: Rules, usage: UsageLog, core: Core | None) -> None:
        self._core = core
        self.findings: dict[Hashable, Finding] = {}
        self.overflowed = False
        self._trace = trace
        self._rules = rules
        self._usage = usage
        self._at = 0
        self._issued: Counter[str] = Counter()
        self._known: dict[str, Clock] = {pipe: {} for pipe in PIPES}
        self._history: dict[Hashable, dict[tuple[str, bool], _History]] = defaultdict(dict)
        self._raised: dict[Hashable, _Raised] = {}
        self._last_wait: dict[Hashable, tuple[Op, int]] = {}
        self._guessed: set[Hashable] = set()
        self._released: dict[int, Clock] = {}
        self._held: dict[int, Signalled] = {}
        self._last_skip: dict[Op, int] = {}
        self._unexplained: dict[str, list[_Gain]] = defaultdict(list)
        self._unused: dict[str, list[_Gain]] = defaultdict(list)
        self._replay()

    def _replay(self) -> None:
        for at, event in enumerate(self._trace.events):
            self._at = at
            if isinstance(event, Issue | Signalled) and event.core not in (None, self._core):
                continue
            if isinstance(event, Issue):
                self._issue(event)
            elif isinstance(event, Skip):
                self._last_skip[event.loop] = self._at
            elif isinstance(event, Signalled):
                self._signal(event)
        for pipe in list(self._unused):
            self._use(pipe)
        self._at = len(self._trace.events)
        if self._trace.finished:
            for raised in self._raised.values():
                self._flag_fault(findings.LeftSet, raised.event, None, raised.at)
            for event in self._held.values():
                self._flag_fault(findings.LeftTaken, event, None)

    def _clock(self, pipe: str) -> Clock:
        """What is known once all that was issued to the pipe has finished."""
        return {**self._known.get(pipe, self._known["S"]), pipe: self._issued[pipe]}

    def _learn(self, pipe: str, clock: Clock) -> None:
        # The scalar pipe issues everything, so what it waits for, all later ops wait for.
        for learner in self._known if pipe in ("S", ALL) else [pipe]:
            known = self._known.get(learner, self._known["S"])
            news = {other: count for other, count in clock.items() if count > known.get(other, 0)}
            self._known[learner] = {**known, **news} if news else known

    def _use(self, pipe: str) -> None:
        for user in (pipe, "S"):
            if gains := self._unused.pop(user, None):
                self._usage.informative.update(gain.wait for gain in gains)

    def _issue(self, issue: Issue) -> None:
        pipe = issue.step.pipe
        if pipe == ALL:
            return
        for own in issue.work.own_flags:
            if raised := self._raised.get((own.route, own.id)):
                self._flag_fault(
                    findings.UsedByLibrary, raised.event, issue.step.op, raised.at, own.sure
                )
        self._pass_flags(issue.step.before)
        self._use(pipe)
        self._issued[pipe] += 1
        touches = [Touch(issue, access) for access in issue.accesses]
        for touch in touches:
            self._explain(touch)
            self._check(touch)
        for touch in touches:
            histories = self._history[touch.access.footprint.memory]
            if (key := (pipe, touch.access.writes)) not in histories:
                histories[key] = _History()
            histories[key].add(_Entry(self._issued[pipe], self._at, touch))
        self._pass_flags(issue.step.after)

    def _pass_flags(self, routes: tuple[Route, ...]) -> None:
        """Those that a library op sets and at once waits for."""
        for source, pipe in routes:
            self._use(source)
            self._learn(pipe, self._clock(source))

    def _earlier(self, touch: Touch, known: Clock) -> Iterator[_Entry]:
        """The accesses that `known` does not count, and that could conflict with this one."""
        access, pipe = touch.access, touch.issue.step.pipe
        memory = access.footprint.memory
        for (other, writes), history in self._history[memory].items():
            in_order = other == pipe and pipe in self._rules.in_order
            if (writes or access.writes or memory[0] == "l0c") and not in_order:
                entries = history.since(known.get(other, 0), access.footprint)
                yield from islice(entries, WINDOW)
                self.overflowed |= next(entries, None) is not None

    def _check(self, touch: Touch) -> None:
        pipe = touch.issue.step.pipe
        for entry in self._earlier(touch, self._known[pipe]):
            met = meeting(entry.touch.access, touch.access, self._trace.atoms)
            if not met or not self._rules.conflict(entry.touch, touch):
                continue
            other = entry.touch.issue.step.pipe
            if entry.number > self._known[pipe].get(other, 0) and self._is_adjacent(entry, touch):
                sure = met.sure and not entry.touch.issue.step.unsettled
                self._add(Race(entry.touch, touch, met.bytes, sure=sure), entry.event)
                if met.sure:
                    # Go on as if it were mended, so that one missing flag is one error.
                    self._learn(pipe, {other: entry.number})

    def _is_adjacent(self, entry: _Entry, touch: Touch) -> bool:
        """False if trips that were left out lie between the two, and may have ordered them."""
        trip, first = touch.issue.trip, entry.touch.issue.step.op
        while trip:
            skipped = self._last_skip.get(trip.loop, -1) > entry.event
            if skipped and trip.loop.start < first.start < trip.loop.end:
                return False
            trip = trip.outer
        return True

    def _explain(self, touch: Touch) -> None:
        hazards = self._usage.hazards
        for gain in self._unexplained.get(touch.issue.step.pipe, ()):
            for entry in self._earlier(touch, gain.before) if gain.wait not in hazards else ():
                if (
                    entry.number <= gain.after.get(entry.touch.issue.step.pipe, 0)
                    and meeting(entry.touch.access, touch.access, self._trace.atoms)
                    and self._rules.conflict(entry.touch, touch)
                    and entry.touch.issue.step.pipe != touch.issue.step.pipe
                ):
                    hazards[gain.wait] = entry.touch, touch
                    break

    def _signal(self, event: Signalled) -> None:
        signal = event.signal
        if self._rules.missing_pipe(event):
            self._flag_fault(findings.NoSuchPipe, event, None)
        if isinstance(signal, Barrier):
            drained = self._issued if signal.pipe == ALL else self._clock(signal.pipe)
            if signal.pipe != "S":
                self._learn(signal.pipe, drained)
        elif isinstance(signal, Lock):
            self._lock(event, signal)
        else:
            if event.guessed:
                self._guessed.add(signal.route)
            if event.id not in pipetable.event_ids():
                self._flag_fault(findings.IdOutOfRange, event, None)
            if signal.sets:
                self._set(event, signal)
            else:
                self._wait(event, signal)

    def _set(self, event: Signalled, flag: Flag) -> None:
        if raised := self._raised.get(key := (flag.route, event.id)):
            self._flag_fault(findings.SetTwice, event, raised.event.op, raised.at)
        self._use(flag.route[0])
        self._raised[key] = _Raised(event, self._at, self._clock(flag.route[0]))

    def _wait(self, event: Signalled, flag: Flag) -> None:
        (source, pipe), key = flag.route, (flag.route, event.id)
        raised = self._raised.pop(key, None)
        if raised is None:
            if elsewhere := self._set_by_other_core(key):
                self._flag_fault(findings.SetOnOtherCore, event, elsewhere.op)
            else:
                self._flag_fault(findings.NeverSet, event, *self._last_wait.get(key, (None, 0)))
            self._learn(pipe, self._clock(source))
            return
        self._last_wait[key] = event.op, self._at
        self._usage.matched(raised.event, event)
        before = self._known.get(pipe, {})
        self._learn(pipe, raised.clock)
        if self._known[pipe] is not before:
            self._gained(pipe, _Gain(event.op, before, raised.clock))

    def _set_by_other_core(self, key: tuple[Route, int]) -> Signalled | None:
        for event in self._trace.events if self._core else ():
            if isinstance(event, Signalled) and event.core not in (None, self._core):
                flag = event.signal
                if isinstance(flag, Flag) and flag.sets and (flag.route, event.id) == key:
                    return event
        return None

    def _gained(self, pipe: str, gain: _Gain) -> None:
        def is_subsumed(old: _Gain) -> bool:
            return all(count <= gain.after.get(other, 0) for other, count in old.after.items())

        self._unused[pipe] = [old for old in self._unused[pipe] if not is_subsumed(old)] + [gain]
        hazards = self._usage.hazards
        waiting = [old for old in (*self._unexplained[pipe], gain) if old.wait not in hazards]
        self._unexplained[pipe] = waiting[-_WAITS_REMEMBERED:]

    def _lock(self, event: Signalled, lock: Lock) -> None:
        if self._rules.target != "a5":
            self._flag_fault(findings.NoBufferIds, event, None)
        if event.id not in pipetable.buffer_ids():
            self._flag_fault(findings.IdOutOfRange, event, None)
        holder = self._held.pop(event.id, None)
        if lock.gets:
            if holder:
                self._flag_fault(findings.TakenTwice, event, holder.op)
            self._held[event.id] = event
            self._learn(lock.pipe, {} if lock.lazy else self._released.get(event.id, {}))
            return
        if not holder:
            self._flag_fault(findings.NotTaken, event, None)
        self._use(lock.pipe)
        released = Counter(self._released.get(event.id, {})) | Counter(self._clock(lock.pipe))
        self._released[event.id] = dict(released)

    def _flag_fault(
        self,
        kind: type[SignalFault],
        event: Signalled,
        other: Op | None,
        since: int = 0,
        sure: bool = True,
    ) -> None:
        guessed = isinstance(event.signal, Flag) and event.signal.route in self._guessed
        guessed |= kind is findings.NoBufferIds and self._rules.target_is_assumed
        sure &= not (guessed or kind in _DOUBTS)
        self._add(kind(event, other, sure=sure), since)

    def _add(self, fault: Finding, since: int) -> None:
        known = self.findings.get(fault.key)
        if not known or fault.sure > known.sure:
            decisions = self._trace.decisions
            first = bisect_left(decisions, since, key=lambda decision: decision.event)
            end = bisect_right(decisions, self._at, key=lambda decision: decision.event)
            path = Path(self._trace.atoms.inputs, decisions[max(first, end - WINDOW) : end])
            self.findings[fault.key] = replace(fault, path=path)
