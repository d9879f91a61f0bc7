"""Replays each run of a vector scope, for loads and stores that a missing `mem_bar` lets pass.

The accesses of the run are numbered, and a set of them is an integer. An access starts after those
that a barrier puts before its class, and after the loads that its operands come from.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from functools import reduce
from itertools import islice
from operator import or_

from ptosched.check.sync.findings import MissingMemBar, path_between
from ptosched.check.sync.happens_before import WINDOW
from ptosched.check.sync.hazards import Meeting, Rules, Touch
from ptosched.check.sync.run.trace import (
    Footprint,
    Issue,
    Passed,
    ScopeEvent,
    Skip,
    Trace,
    is_parted,
)
from ptosched.ir.ops import Op, Value
from ptosched.pto.memory.lanes import REGISTER_BYTES
from ptosched.pto.memory.runs import ENDLESS
from ptosched.pto.pipes import mem_bars
from ptosched.pto.pipes.kernel import Kernel
from ptosched.pto.pipes.mem_bars import CLASSES, SCALAR, STORES
from ptosched.pto.pipes.outline import highest_first

_OTHER_FORMS = 16
"""So many accesses that depend on the inputs in another way are compared with each one."""
_MAX_BLOCKS = 8
_ANYWHERE = "anywhere"


class Scopes:
    """What is the same in every run, and what the runs have left open."""

    def __init__(self, kernel: Kernel, rules: Rules) -> None:
        self.kernel, self.rules = kernel, rules
        self.unplaced: dict[Op, None] = {}
        """Accesses whose bytes are not known, and that nothing orders with some other."""
        self.skipped_overlap = False
        """Two accesses that are unordered may meet in trips that were left out."""
        self.classes: dict[Op, str | None] = {}
        self._origins: dict[Value, frozenset[Value]] = {}

    def replay(self, trace: Trace) -> Iterator[MissingMemBar]:
        for start, events in trace.scopes:
            yield from _Replay(self, trace, start).run(events)

    def class_of(self, op: Op) -> str | None:
        if op not in self.classes:
            scopes = [outer for outer in op.ancestors() if self._is_scope(outer)]
            self.classes[op] = None
            for inner in scopes[0].walk() if scopes else ():
                self._read(inner)
        return self.classes[op]

    def origins(self, value: Value) -> frozenset[Value]:
        """The loaded or handed-on values that this one is computed from."""
        return self._origins.get(value, frozenset([value]))

    def _is_scope(self, op: Op) -> bool:
        return self.kernel.module.facts(op).vector_scope

    def _read(self, op: Op) -> None:
        self.classes[op] = mem_bars.access_class(self.kernel, op)
        if not (self.classes[op] or op.regions):
            inside = (value for value in op.operands if not self.kernel.handle(value))
            origins = frozenset[Value]().union(*map(self.origins, inside))
            self._origins.update(dict.fromkeys(op.results, origins))


class _Replay:
    def __init__(self, scopes: Scopes, trace: Trace, start: int) -> None:
        self._scopes, self._trace, self._start = scopes, trace, start
        self._end = start
        self._issues: list[Issue] = []
        self._issued = dict.fromkeys(CLASSES, 0)
        self._before = dict.fromkeys(CLASSES, 0)
        """What has finished when an access of each class starts."""
        self._behind = dict.fromkeys(CLASSES, 0)
        """What has finished once all accesses of each class have."""
        self._ready: dict[Value, int] = {}
        self._skips: dict[Op, int] = {}
        self._at: dict[Hashable, int] = defaultdict(int)
        """The accesses by each op, block of bytes, and way of depending on the inputs."""
        self._hulls: dict[Op, tuple[int, int]] = {}
        self._passed: dict[Op, int] = defaultdict(int)
        """All that some run of each op may pass."""

    def run(self, events: list[ScopeEvent]) -> Iterator[MissingMemBar]:
        scopes = self._scopes
        issues = [event for event in events if isinstance(event, Issue)]
        if not any(scopes.class_of(issue.step.op) in STORES for issue in issues):
            return
        self._end = self._start + len(issues)
        for event in events:
            if isinstance(event, Issue):
                if kind := scopes.class_of(event.step.op):
                    yield from self._access(event, kind)
            elif isinstance(event, Passed):
                ready = [self._when_ready([source]) for source in event.sources]
                self._ready.update(zip(event.targets, ready, strict=False))
            elif isinstance(event, Skip):
                self._skips[event.loop] = len(self._issues)
            else:
                for first, then in mem_bars.orderings(scopes.kernel.module, event):
                    self._before[then] |= self._behind[first]
        if self._skips and self._hulls_meet():
            scopes.skipped_overlap = True

    def _when_ready(self, values: list[Value]) -> int:
        origins = (origin for value in values for origin in self._scopes.origins(value))
        return reduce(or_, (self._ready.get(origin, 0) for origin in origins), 0)

    def _access(self, issue: Issue, kind: str) -> Iterator[MissingMemBar]:
        op, own = issue.step.op, 1 << len(self._issues)
        finished = self._before[kind] | self._when_ready(op.operands)
        if kind in SCALAR:
            finished |= self._behind[SCALAR[0]] | self._behind[SCALAR[1]]
        for first in (first for first in CLASSES if mem_bars.may_pass(first, kind)):
            finding = self._passes(issue, self._issued[first] & ~finished, (first, kind))
            if finding:
                yield finding
            if (
                finding
                and finding.sure
                and self._scopes.rules.counts_as_mended(finding.code, finding.ops)
            ):
                self._before[kind] |= self._behind[first]
                finished |= self._behind[first]
        self._issues.append(issue)
        self._issued[kind] |= own
        self._behind[kind] |= finished | own
        if kind not in STORES:
            loaded = (value for value in op.results if not self._scopes.kernel.handle(value))
            self._ready.update(dict.fromkeys(loaded, finished | own))
        self._at[op] |= own
        for access in issue.accesses:
            for key in (access.footprint.terms, *_blocks(access.footprint)):
                self._at[key] |= own
            low, high = self._hulls.get(op, (access.footprint.start, access.footprint.end))
            self._hulls[op] = min(low, access.footprint.start), max(high, access.footprint.end)

    def _passes(
        self, issue: Issue, unfinished: int, kinds: tuple[str, str]
    ) -> MissingMemBar | None:
        """The latest unfinished access that surely shares a byte, or else the latest that may."""
        found, near, elsewhere = None, 0, 0
        self._passed[issue.step.op] |= unfinished
        for access in issue.accesses if unfinished else ():
            elsewhere |= unfinished & ~self._at[access.footprint.terms]
            for block in (_ANYWHERE, *_blocks(access.footprint)):
                near |= self._at[block]
            if _ANYWHERE in _blocks(access.footprint):
                near = unfinished
        latest = islice(highest_first(elsewhere & ~near), _OTHER_FORMS)
        for number in (*islice(highest_first(near & unfinished), WINDOW), *latest):
            other = self._issues[number]
            for earlier, later in _near(other, issue):
                met = self._meeting(earlier, later)
                skipped = [loop for loop, at in self._skips.items() if met and at > number]
                if not met or is_parted(other.step.op, issue.trip, skipped):
                    continue
                # Stores through one physical register keep their order, which the IR cannot show.
                sure = met.sure and kinds != ("VST", "VST")
                path = path_between(self._trace, self._start, self._end)
                finding = MissingMemBar(earlier, later, met.bytes, kinds, sure=sure, path=path)
                if met.sure:
                    return finding
                found = found or finding
        return found

    def _meeting(self, earlier: Touch, later: Touch) -> Meeting | None:
        a, b = earlier.access.footprint, later.access.footprint
        atoms, scopes = self._trace.atoms, self._scopes
        if "none" in (a.certain, b.certain) or atoms.is_guessed(a.terms ^ b.terms):
            scopes.unplaced[
                earlier.issue.step.op if a.certain == "none" else later.issue.step.op
            ] = None
            return None
        return scopes.rules.meeting(earlier, later, atoms)

    def _hulls_meet(self) -> bool:
        """Two that sweep the same bytes in one block stay as far apart as in the first trips."""
        hulls = sorted(self._hulls.items(), key=lambda item: item[1])
        for at, (first, hull) in enumerate(hulls):
            for second, other in islice(hulls, at + 1, at + WINDOW):
                if other[0] >= hull[1]:
                    break
                passes = (
                    self._passed[first] & self._at[second] or self._passed[second] & self._at[first]
                )
                is_placed = max(hull[1], other[1]) < ENDLESS
                if passes and is_placed and (hull, first.block) != (other, second.block):
                    return True
        return False


def _blocks(touched: Footprint) -> list[Hashable]:
    first, last = touched.start // REGISTER_BYTES, (touched.end - 1) // REGISTER_BYTES
    return list(range(first, last + 1)) if last - first < _MAX_BLOCKS else [_ANYWHERE]


def _near(first: Issue, second: Issue) -> Iterator[tuple[Touch, Touch]]:
    for a in first.accesses:
        for b in second.accesses:
            one, other = a.footprint, b.footprint
            if one.terms != other.terms or (one.start < other.end and other.start < one.end):
                yield Touch(first, a), Touch(second, b)
