"""Checks a mixed kernel as one cube core and two vector cores that run at once."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from functools import lru_cache
from itertools import islice, pairwise
from typing import NamedTuple

from ptosched.check.sync import findings
from ptosched.check.sync.block import CUBE, VECTORS, Block, Channel, Lane, Node
from ptosched.check.sync.cores import Cores
from ptosched.check.sync.findings import (
    CrossCoreRace,
    Finding,
    Gap,
    Limit,
    Path,
    Race,
    path_between,
)
from ptosched.check.sync.flag_usage import UsageLog
from ptosched.check.sync.happens_before import WINDOW, Entry, History, Replay
from ptosched.check.sync.hazards import Rules, Touch
from ptosched.check.sync.run.inputs import Inputs
from ptosched.check.sync.run.numbers import Atoms, Chooser
from ptosched.check.sync.run.trace import Exchanged, Footprint, Issue, Trace, Trip
from ptosched.check.sync.run.values import Seat
from ptosched.ir.ops import Op
from ptosched.pto.memory import cube
from ptosched.pto.pipes import fifos, pipetable
from ptosched.pto.pipes.exchanges import CoreFlag, FifoOp
from ptosched.pto.pipes.kernel import Kernel
from ptosched.pto.pipes.mixed import MixedKernel
from ptosched.pto.pipes.pipetable import CORES, Core
from ptosched.pto.pipes.signals import NOTIFY

_RUNS = 10


class BlockVerdict(NamedTuple):
    findings: list[Finding]
    gaps: list[Gap]


@lru_cache(maxsize=2)
def check_block(kernel: Kernel, mixed: MixedKernel) -> BlockVerdict:
    """Each half asks for it."""
    search = _Search(Cores(kernel, mixed))
    _explore(search.inputs)
    return BlockVerdict(list(search.findings.values()), list(search.gaps.values()))


@lru_cache(maxsize=2)
def ordered_by_round_trips(kernel: Kernel, mixed: MixedKernel) -> set[tuple[Op, Op]]:
    """Ops of one core that its own flags leave unordered, but that a signal to another core and
    one back order in every run."""
    cores = Cores(kernel, mixed)
    alone, together = set[tuple[Op, Op]](), set[tuple[Op, Op]]()

    def run(choose: Chooser) -> list[Trace]:
        block = cores.run_next(inputs, choose)
        for seat in cores.seats:
            program, (trace, news) = cores.programs[seat.kind], block.news(seat)
            for found, brought in ((alone, None), (together, news)):
                rules = Rules(program)
                rules.mends = False
                replay = Replay(trace, rules, UsageLog(), seat.kind, brought)
                races = (race for race in replay.findings.values() if isinstance(race, Race))
                found.update((race.earlier.issue.step.op, race.op) for race in races)
        return block.distinct_traces()

    inputs = cores.inputs(run)
    _explore(inputs)
    return alone - together


def _explore(inputs: Inputs) -> None:
    inputs.cover()
    inputs.try_hints()
    inputs.vary(_RUNS)


class _Search:
    def __init__(self, cores: Cores) -> None:
        self.findings: dict[Hashable, Finding] = {}
        self.gaps: dict[Limit, Gap] = {}
        self._cores, self._kernel = cores, cores.kernel
        programs = list(dict.fromkeys(cores.programs.values()))
        self._rules = Rules(programs[0])
        self.inputs = cores.inputs(self._run)
        ops = [op for program in programs for op in program.ops]
        cubes, vectors = (self._spaces(core) for core in CORES)
        self._shared_spaces = {"gm"} | (cubes & vectors)
        self._racing: set[frozenset[Op]] = set()
        self._may_poll = any(op.name in ("pto.comm.twait", "pto.comm.ttest") for op in ops)
        """The cores may order each other through memory, which is not followed."""

    def _spaces(self, core: Core) -> set[str]:
        ops = (op for op in self._cores.ops_of(core) if not self._kernel.callee(op))
        return {use.space for op in ops for s in self._kernel.work(op).steps for use in s.uses}

    def _run(self, choose: Chooser) -> list[Trace]:
        block = self._cores.run_next(self.inputs, choose)
        atoms = block.traces[CUBE].atoms
        self._rules.next_run()
        found: list[Finding] = [*self._races(block), *self._counters(block), *self._ends(block)]
        if self._is_consistent(atoms) or len(set(atoms.inputs.values())) == 1:
            found += self._hangs(block, self._is_consistent(atoms))
        for finding in found:
            known = self.findings.get(finding.key)
            if not known or finding.sure > known.sure:
                self.findings[finding.key] = finding
        for op in block.unpaired:
            self.gaps.setdefault(Limit.UNPAIRED_FIFO, Gap(op, Limit.UNPAIRED_FIFO, warns=True))
        if not all(map(block.is_whole, block.traces)):
            function = self._cores.programs["cube"].function
            self.gaps[Limit.CORES_CUT_SHORT] = Gap(function, Limit.CORES_CUT_SHORT)
        return block.distinct_traces()

    def _is_consistent(self, atoms: Atoms) -> bool:
        """False if a core was steered by a number that may have to match one of another core's."""
        first, second = self._cores.programs.values()
        for value in atoms.inputs:
            if value in first.steering or value in second.steering:
                is_own = first is not second and value.op is None
                if is_own and value not in self._cores.arguments.values():
                    return False
        return not atoms.has_guessed_input(first.steering | second.steering)

    def _races(self, block: Block) -> Iterator[CrossCoreRace]:
        histories: dict[Hashable, dict[tuple[Lane, bool], History]] = defaultdict(dict)
        for node, touch, memory in self._shared_accesses(block):
            seat, access, own = node.lane[0], touch.access, histories[memory]
            for (lane, writes), history in own.items():
                if (writes or access.writes) and self._can_race(lane[0], seat, access.footprint):
                    entries = history.since((node.clock or {}).get(lane, 0), access.footprint)
                    for entry in islice(entries, WINDOW):
                        yield from self._race(block, lane[0], entry, node, touch)
            if (node.lane, access.writes) not in own:
                own[node.lane, access.writes] = History()
            own[node.lane, access.writes].add(Entry(node.number, node.at, touch))

    def _shared_accesses(self, block: Block) -> Iterator[tuple[Node, Touch, Hashable]]:
        """The cores share global memory. On the A5 each kind can also write the other's."""
        for node in block.order:
            issue, seat = node.event, node.lane[0]
            if not isinstance(issue, Issue) or issue.step.op.name == NOTIFY:
                continue
            for access in issue.accesses:
                memory = access.footprint.memory
                if memory[0] not in self._shared_spaces:
                    continue
                owners = [seat.subblock if memory[0] == "ub" else 0]
                if seat == CUBE and memory[0] == "ub":
                    owners = cube.ub_receivers(self._kernel.constants, issue.step.op)
                for owner in owners:
                    yield node, Touch(issue, access), (memory, owner)

    def _can_race(self, first: Seat, second: Seat, touched: Footprint) -> bool:
        """Twins would meet wherever they write, with the same data. Each has its part of a slot."""
        if first.kind != second.kind:
            return True
        space, buffer = touched.memory
        is_argument = space == "gm" and not (buffer and buffer.op)
        return first != second and is_argument and not self._cores.are_twins

    def _race(
        self, block: Block, other: Seat, entry: Entry, node: Node, later: Touch
    ) -> Iterator[CrossCoreRace]:
        seat, earlier = node.lane[0], entry.touch
        ops = earlier.issue.step.op, later.issue.step.op
        if frozenset(ops) in self._racing or all(self._is_atomic(op) for op in ops):
            return
        if ops[0] is ops[1] and earlier.access.footprint == later.access.footprint:
            return
        met = self._rules.meeting(earlier, later, block.traces[seat].atoms)
        if not met or not (met.bytes or seat.kind != other.kind):
            return
        if met.sure and seat.kind != other.kind:
            self._racing.add(frozenset(ops))
        sure = met.sure and seat.kind != other.kind and not (self._may_poll or block.unpaired)
        path, seats = _path(block, {other: entry.event, seat: node.at}), (other, seat)
        # Neither comes first. A read is likely meant for the first write, and not the next one.
        if not earlier.access.writes and _is_first_trip(later.issue.trip):
            earlier, later, seats = later, earlier, (seat, other)
        yield CrossCoreRace(earlier, later, met.bytes, seats, sure=sure, path=path)

    def _is_atomic(self, op: Op) -> bool:
        return "atomic_add" in self._kernel.module.header(op)

    def _hangs(self, block: Block, sure: bool) -> Iterator[Finding]:
        """Only waits that no other holds up are named, and one of each circle."""
        stuck = [node for node in block.nodes if node.clock is None]
        fronts = [node for node in stuck if all(_is_past(node, other) for other in node.after)]
        starved = [node for node in fronts if node.lacks and block.is_whole(node.lacks.sender)]
        for node in starved:
            assert node.lacks and isinstance(node.event, Exchanged)
            had = len(block.posts[node.lacks])
            yield self._starved(block, node.lacks, node.event, node.at, had, sure)
        if circle := _circle(fronts):
            first, then = circle[0], circle[1 % len(circle)]
            assert isinstance(first.event, Exchanged) and isinstance(then.event, Exchanged)
            path = _path(block, {then.lane[0]: then.at, first.lane[0]: first.at})
            yield findings.Deadlock(first.event, then.event.op, first.lane[0], sure=sure, path=path)
        elif not starved and all(trace.finished for trace in block.traces.values()):
            yield from self._balances(block, sure)

    def _balances(self, block: Block, sure: bool) -> Iterator[Finding]:
        """Counts hold for the trips that were left out, too."""
        posts, waits, last = block.totals()
        short = [channel for channel in waits if waits[channel] > posts[channel] + channel.credit]
        for channel in short:
            end = len(block.traces[channel.receiver].events)
            yield self._starved(block, channel, last[channel], end, posts[channel], sure)
        for channel, nodes in block.posts.items() if not short else ():
            event, left = nodes[-1].event if nodes else None, posts[channel] - waits[channel]
            if left > 0 and isinstance(event, Exchanged) and _is_push(event):
                path = _path(
                    block, {seat: len(trace.events) for seat, trace in block.traces.items()}
                )
                yield findings.TilesLeft(event, None, channel.receiver, left, sure=False, path=path)

    def _starved(
        self, block: Block, channel: Channel, wait: Exchanged, at: int, had: int, sure: bool
    ) -> Finding:
        sender, posts = channel.sender, block.posts[channel]
        last = posts[-1].event if posts else None
        other = last.op if isinstance(last, Exchanged) else self._instead(block, channel)
        path = _path(block, {sender: len(block.traces[sender].events), channel.receiver: at})
        return findings.Starved(wait, other, channel.receiver, had, sender, sure=sure, path=path)

    def _instead(self, block: Block, channel: Channel) -> Op:
        """Where to look when a core never posts: at what it does do, or else at its function."""
        events = block.traces[channel.sender].events
        own = [
            e for e in events if isinstance(e, Exchanged) and e.core in (None, channel.sender.kind)
        ]
        return own[-1].op if own else self._cores.programs[channel.sender.kind].function

    def _counters(self, block: Block) -> Iterator[Finding]:
        most = pipetable.between_cores()["most_pending"]
        for channel, posts in list(block.posts.items()):
            waits, first = block.waits[channel], posts[0].event if posts else None
            if not (isinstance(first, Exchanged) and isinstance(first.exchange, CoreFlag)):
                continue
            for nodes in (posts, waits):
                for earlier, later in pairwise(nodes):
                    if later.clock is not None and not later.knows(earlier):
                        assert isinstance(later.event, Exchanged)
                        gap = Gap(later.event.op, Limit.AMBIGUOUS_FLAG, warns=True)
                        self.gaps.setdefault(gap.limit, gap)
            for number, post in enumerate(posts[most:]):
                wait = waits[number] if number < len(waits) else None
                is_cut = wait is None and not block.is_whole(channel.receiver)
                if post.clock is None or is_cut or (wait and post.knows(wait)):
                    continue
                assert isinstance(post.event, Exchanged)
                # How deep the A5's counters between two cores are is not documented.
                sure = bool(wait and wait.knows(post)) and first.exchange.reach != "one core"
                other = wait.event.op if wait and isinstance(wait.event, Exchanged) else None
                path = _path(block, {channel.sender: post.at})
                yield findings.CounterOverflows(
                    post.event, other, channel.receiver, most, sure=sure, path=path
                )
                break

    def _ends(self, block: Block) -> Iterator[Finding]:
        """Both ends of a FIFO must agree on its slots."""
        seen, module = set(), self._kernel.module
        for event in block.traces[VECTORS[0]].events:
            if not (isinstance(event, Exchanged) and isinstance(use := event.exchange, FifoOp)):
                continue
            ours = use.fifo.maker
            theirs = self._cores.rings.get((ours, "cube" if use.produces else "vector"))
            if ours and theirs and ours not in seen:
                seen.add(ours)
                if fifos.layout(module, ours) != fifos.layout(module, theirs):
                    yield findings.EndsDiffer(event, theirs, sure=True)


def _is_first_trip(trip: Trip | None) -> bool:
    return trip is None or (trip.number == 0 and _is_first_trip(trip.outer))


def _is_push(event: Exchanged) -> bool:
    return isinstance(event.exchange, FifoOp) and event.exchange.action == "push"


def _is_past(node: Node, earlier: Node) -> bool:
    """Whether `earlier` does not hold the node up, or only as a post from a core."""
    return earlier.clock is not None or (earlier is node.post)


def _circle(fronts: list[Node]) -> list[Node]:
    """Waits, each of whose posts comes only after the next."""
    seen: set[Node] = set()
    for node in fronts:
        chain: list[Node] = []
        current: Node | None = node
        while current and current not in seen:
            seen.add(current)
            chain.append(current)
            current = next((other for other in current.after if other.clock is None), None)
        if current in chain:
            assert current
            return [member for member in chain[chain.index(current) :] if member in fronts]
    return []


def _path(block: Block, ends: dict[Seat, int]) -> Path:
    paths = [path_between(block.traces[seat], 0, at) for seat, at in ends.items()]
    return Path(paths[0].inputs, [decision for path in paths for decision in path.decisions])
