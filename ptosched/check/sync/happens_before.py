"""Replays a trace with vector clocks.

A clock counts, for each pipe, the ops that are known to have finished. A flag takes its source's
clock to its destination. Two accesses race if the later one's pipe has not counted the earlier.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from ptosched.check.sync import findings
from ptosched.check.sync.findings import Finding, Race, SignalFault, path_between
from ptosched.check.sync.flag_usage import Clock, Delivery, Hazard, Source, UsageLog, needed_waits
from ptosched.check.sync.hazards import Rules, Touch, is_unsettled, meeting
from ptosched.check.sync.run.trace import Footprint, Issue, Signalled, Skip, Trace, is_parted
from ptosched.ir.ops import Op
from ptosched.pto.memory.runs import ENDLESS
from ptosched.pto.pipes import pipetable
from ptosched.pto.pipes.pipetable import ALL, PIPES, Core, Route
from ptosched.pto.pipes.signals import NOTIFY, Barrier, Flag, Lock

WINDOW = 256
"""How many unordered accesses of one pipe to one buffer an access is compared with."""
_DELIVERIES_REMEMBERED = 6
_NO_SOURCE = Source(ALL)
_DOUBTS = findings.NoSuchPipe, findings.TakenTwice, findings.NotTaken, findings.LeftTaken


class Entry(NamedTuple):
    number: int
    event: int
    touch: Touch


class History:
    """The latest access to each footprint, of one kind, by one pipe, to one buffer."""

    def __init__(self) -> None:
        self.entries: dict[Footprint, Entry] = {}
        self.low, self.high = ENDLESS, -ENDLESS
        self.terms: set[Hashable] = set()

    def add(self, entry: Entry) -> None:
        touched = entry.touch.access.footprint
        self.entries.pop(touched, None)
        self.entries[touched] = entry
        self.low, self.high = min(self.low, touched.start), max(self.high, touched.end)
        self.terms.add(touched.terms)

    def since(self, count: int, near: Footprint) -> Iterator[Entry]:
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
    source: Source


class Replay:
    """Of one core's part of the trace; `core` is None where the function is not mixed.

    `news` has, by the number of an event, the clocks that other cores bring to pipes there.
    """

    def __init__(
        self,
        trace: Trace,
        rules: Rules,
        usage: UsageLog,
        core: Core | None,
        news: Mapping[int, list[tuple[str, Clock]]] | None = None,
    ) -> None:
        self._core, self._news = core, news or {}
        self.findings: dict[Hashable, Finding] = {}
        self.overflowed = False
        self._trace = trace
        self._rules = rules
        self._usage = usage
        self._at = 0
        self._issued: Counter[str] = Counter()
        self._known: dict[str, Clock] = {pipe: {} for pipe in PIPES}
        self._history: dict[Hashable, dict[tuple[str, bool], History]] = defaultdict(dict)
        self._raised: dict[Hashable, _Raised] = {}
        self._last_wait: dict[Hashable, tuple[Op, int]] = {}
        self._guessed: set[Hashable] = set()
        self._released: dict[int, Clock] = {}
        self._held: dict[int, Signalled] = {}
        self._last_skip: dict[Op, int] = {}
        self._deliveries: dict[str, tuple[Delivery, ...]] = defaultdict(tuple)
        self._unused: dict[str, list[tuple[Op, Clock]]] = defaultdict(list)
        self._in_flight: dict[tuple[str, bool], Entry] = {}
        """Each pipe's last write to global memory, and its last read."""
        self._drained: Counter[str] = Counter()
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
            for pipe, clock in self._news.get(at, ()):
                self._learn(pipe, clock)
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

    def _learn(
        self, pipe: str, clock: Clock, source: Source = _NO_SOURCE, wait: Op | None = None
    ) -> None:
        # The scalar pipe issues everything, so what it waits for, all later ops wait for.
        for learner in self._known if pipe in ("S", ALL) else [pipe]:
            known = self._known.get(learner, self._known["S"])
            recent = self._deliveries[learner][1 - _DELIVERIES_REMEMBERED :]
            self._deliveries[learner] = (*recent, Delivery(wait, known, clock, source))
            news = {other: count for other, count in clock.items() if count > known.get(other, 0)}
            self._known[learner] = {**known, **news} if news else known

    def _source(self, pipe: str) -> Source:
        return Source(pipe, self._deliveries[pipe])

    def _use(self, pipe: str) -> None:
        for user in (pipe, "S"):
            if gains := self._unused.pop(user, None):
                self._usage.informative.update(wait for wait, _ in gains)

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
                histories[key] = History()
            histories[key].add(entry := Entry(self._issued[pipe], self._at, touch))
            if touch.access.footprint.memory[0] == "gm" and pipe != "S":
                self._in_flight[key] = entry
        if issue.step.op.name == NOTIFY and touches:
            self._notify(touches[0])
        self._pass_flags(issue.step.after)

    def _notify(self, signal: Touch) -> None:
        """The peer takes it to mean that earlier stores have landed, and that loads are over."""
        late = [
            entry
            for (pipe, _), entry in self._in_flight.items()
            if entry.number > max(self._known["S"].get(pipe, 0), self._drained[pipe])
        ]
        if late:
            entry = max(late, key=lambda entry: (entry.touch.access.writes, entry.event))
            sure = entry.touch.access.writes
            self._add(findings.NotifyOvertakes(entry.touch, signal, None, sure=sure), entry.event)
            self._in_flight.clear()

    def _pass_flags(self, routes: tuple[Route, ...]) -> None:
        """Those that a library op sets and at once waits for."""
        for source, pipe in routes:
            self._use(source)
            self._learn(pipe, self._clock(source), self._source(source))

    def _earlier(self, touch: Touch, known: Clock) -> Iterator[Entry]:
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
            other = entry.touch.issue.step.pipe
            if entry.number <= self._known[pipe].get(other, 0):
                continue
            if not meeting(entry.touch.access, touch.access, self._trace.atoms):
                continue
            if not self._rules.conflict(entry.touch, touch) or self._is_parted(entry, touch):
                continue
            if met := self._rules.meeting(entry.touch, touch, self._trace.atoms):
                sure = met.sure and not is_unsettled(entry.touch, touch)
                race = Race(entry.touch, touch, met.bytes, sure=sure)
                self._add(race, entry.event)
                if met.sure and self._rules.counts_as_mended(race.code, race.ops):
                    self._learn(pipe, {other: entry.number})

    def _is_parted(self, entry: Entry, touch: Touch) -> bool:
        skipped = [loop for loop, at in self._last_skip.items() if at > entry.event]
        return is_parted(entry.touch.issue.step.op, touch.issue.trip, skipped)

    def _explain(self, touch: Touch) -> None:
        pipe, hazards = touch.issue.step.pipe, self._usage.hazards
        deliveries = self._deliveries[pipe]
        oldest = next((one for one in deliveries if self._is_unexplained(one)), None)
        for entry in self._earlier(touch, oldest.before) if oldest else ():
            other = entry.touch.issue.step.pipe
            if other == pipe or not self._rules.conflict(entry.touch, touch):
                continue
            waits = [
                wait
                for wait in needed_waits(deliveries, other, entry.number)
                if wait not in hazards
            ]
            met = meeting(entry.touch.access, touch.access, self._trace.atoms) if waits else None
            if met and met.bytes and not self._is_parted(entry, touch):
                hazards.update(dict.fromkeys(waits, Hazard(entry.touch, touch, self._trace)))

    def _is_unexplained(self, delivery: Delivery) -> bool:
        waits = (one.wait for one in (delivery, *delivery.source.deliveries[-1:]))
        return any(wait and wait not in self._usage.hazards for wait in waits)

    def _signal(self, event: Signalled) -> None:
        signal = event.signal
        if self._rules.missing_pipe(event):
            self._flag_fault(findings.NoSuchPipe, event, None)
        if isinstance(signal, Barrier):
            drained = dict(self._issued) if signal.pipe == ALL else self._clock(signal.pipe)
            if signal.pipe != "S":
                own = {signal.pipe: self._issued[signal.pipe]}
                self._learn(signal.pipe, drained if signal.pipe == ALL else own)
                self._drained |= Counter(drained)
            self._pass_flags(tuple((pipe, "S") for pipe in signal.drains))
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
        source = flag.route[0]
        self._use(source)
        self._raised[key] = _Raised(event, self._at, self._clock(source), self._source(source))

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
        self._learn(pipe, raised.clock, raised.source, event.op)
        if self._known[pipe] is not before:
            self._gained(pipe, event.op, raised.clock)

    def _set_by_other_core(self, key: tuple[Route, int]) -> Signalled | None:
        for event in self._trace.events if self._core else ():
            if isinstance(event, Signalled) and event.core not in (None, self._core):
                flag = event.signal
                if isinstance(flag, Flag) and flag.sets and (flag.route, event.id) == key:
                    return event
        return None

    def _gained(self, pipe: str, wait: Op, clock: Clock) -> None:
        """A wait is of use once its pipe acts, unless a later one has brought as much by then."""
        self._unused[pipe] = [
            (earlier, old)
            for earlier, old in self._unused[pipe]
            if any(count > clock.get(other, 0) for other, count in old.items())
        ] + [(wait, clock)]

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
            self.findings[fault.key] = replace(
                fault, path=path_between(self._trace, since, self._at)
            )
