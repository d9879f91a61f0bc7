"""The three cores of a block, running at once: a graph of what has to wait for what.

Each pipe of each core is a lane that takes its events in order, and the scalar pipe issues them
all. Flags between cores and FIFOs are counters, whose nth wait waits for their nth post. Sorting
the graph gives each node a vector clock; nodes that are left over wait for ever.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ptosched.check.sync.run.trace import Exchanged, Issue, Signalled, Skip, Trace, TripStart
from ptosched.check.sync.run.values import Seat
from ptosched.ir.ops import Op
from ptosched.pto.pipes import pipetable
from ptosched.pto.pipes.exchanges import CoreFlag, FifoOp, Rendezvous
from ptosched.pto.pipes.pipetable import ALL, PIPES, Core, Target
from ptosched.pto.pipes.signals import Barrier, Flag

CUBE = Seat("cube")
VECTORS = Seat("vector", 0), Seat("vector", 1)

Lane = tuple[Seat, str]
Rings = Mapping[tuple[Op | None, Core], Op]
"""For the maker of a FIFO's end and a consumer, the maker of the cube's end."""


class Channel(NamedTuple):
    """A counter: `what` is a flag's id, or a FIFO's tiles or its free slots."""

    sender: Seat
    receiver: Seat
    what: Hashable
    credit: int = 0
    """So many waits pass before the first post is needed."""


@dataclass(eq=False, repr=False, slots=True)
class Node:
    lane: Lane
    number: int
    """Its place in the lane, from 1."""
    event: Issue | Signalled | Exchanged
    at: int
    """The event's place in its trace."""
    after: list["Node"]
    post: "Node | None" = None
    """The one of those that a wait takes from a counter."""
    lacks: Channel | None = None
    """No post in the traces is for this wait."""
    clock: dict[Lane, int] | None = None
    """The nodes of other lanes that have finished when it starts; None if it never does."""
    is_work: bool = True
    """False for the flags within a library op."""
    followers: list["Node"] = field(default_factory=list)

    def knows(self, other: "Node") -> bool:
        if other.lane == self.lane:
            return other.number < self.number
        return self.clock is not None and self.clock.get(other.lane, 0) >= other.number


class _Moves(NamedTuple):
    """What one op does to counters: it waits before its steps, and posts after them."""

    waits: list[Channel]
    waiting_pipe: str
    posts: list[Channel]
    posting_pipe: str


class Block:
    """Each trace counts up to its first trips that were left out."""

    def __init__(self, traces: Mapping[Seat, Trace], rings: Rings, target: Target) -> None:
        self.traces = traces
        self.nodes: list[Node] = []
        self.posts: dict[Channel, list[Node]] = defaultdict(list)
        self.waits: dict[Channel, list[Node]] = defaultdict(list)
        self.unpaired: dict[Op, None] = {}
        """Ops of FIFOs whose other end is not known. They wait for nothing."""
        self._rings, self._target = rings, target
        self._last: dict[Lane, Node] = {}
        self._moves: dict[tuple[Seat, Op, int], _Moves] = {}
        self._reaches = _reaches(traces)
        for seat, trace in traces.items():
            self._add_core(seat, trace)
        for channel, waits in self.waits.items():
            posts = self.posts[channel]
            for wait, post in zip(waits[channel.credit :], posts, strict=False):
                wait.after.append(post)
                wait.post = post
            for wait in waits[channel.credit + len(posts) :]:
                wait.lacks = channel
        self.order = self._sorted()

    def is_whole(self, seat: Seat) -> bool:
        return self.traces[seat].finished and not self.traces[seat].shortened

    def distinct_traces(self) -> list[Trace]:
        """Vector cores that do just the same share one."""
        return list({id(trace): trace for trace in self.traces.values()}.values())

    def news(self, seat: Seat) -> tuple[Trace, dict[int, list[tuple[str, dict[str, int]]]]]:
        """The part of a core's trace that has run here; and at each wait for another core, the
        pipe that waits and how many steps of the core's own pipes it then knows to be over."""
        own = [node for node in self.nodes if node.lane[0] == seat]
        steps: dict[str, list[int]] = defaultdict(lambda: [0])
        for node in own:
            counts = steps[node.lane[1]]
            counts.append(counts[-1] + int(isinstance(node.event, Issue) and node.is_work))
        news = defaultdict(list)
        for node in own:
            known = (node.post.clock or {}).items() if node.post else ()
            clock = {pipe: steps[pipe][number] for (core, pipe), number in known if core == seat}
            if clock:
                news[node.at].append((node.lane[1], clock))
        end = min(
            (node.at for node in own if node.clock is None), default=own[-1].at + 1 if own else 0
        )
        trace = self.traces[seat]
        return replace(trace, events=trace.events[:end], finished=False), news

    def totals(self) -> tuple[Counter[Channel], Counter[Channel], dict[Channel, Exchanged]]:
        """The posts and the waits of each counter, left-out trips included, and its last wait."""
        counts: Counter[tuple[bool, Channel]] = Counter()
        last = {}
        for seat, trace in self.traces.items():
            starts: dict[Op, list[Counter[tuple[bool, Channel]]]] = defaultdict(list)
            for event in trace.events:
                if isinstance(event, TripStart):
                    starts[event.loop].append(counts.copy())
                elif isinstance(event, Skip):
                    for key, grown in (counts - starts[event.loop][-event.period]).items():
                        counts[key] += grown * event.times
                elif isinstance(event, Exchanged) and event.core in (None, seat.kind):
                    moves = self._moves_of(seat, event)
                    counts.update((True, channel) for channel in moves.posts)
                    counts.update((False, channel) for channel in moves.waits)
                    last.update(dict.fromkeys(moves.waits, event))
        posts = Counter({channel: n for (posted, channel), n in counts.items() if posted})
        waits = Counter({channel: n for (posted, channel), n in counts.items() if not posted})
        return posts, waits, last

    def _add_core(self, seat: Seat, trace: Trace) -> None:
        raised: dict[Hashable, Node] = {}
        unposted: tuple[Exchanged, int, _Moves] | None = None
        for at, event in enumerate(trace.events):
            if unposted and not (isinstance(event, Issue) and event.step.op is unposted[0].op):
                self._post(seat, *unposted)
                unposted = None
            if isinstance(event, Skip):
                return
            if isinstance(event, TripStart) or event.core not in (None, seat.kind):
                continue
            if isinstance(event, Issue):
                self._issue(seat, event, at)
            elif isinstance(event, Signalled):
                self._signal(seat, event, at, raised)
            else:
                unposted = self._exchange(seat, event, at)
        if unposted:
            self._post(seat, *unposted)

    def _node(self, lane: Lane, event: Issue | Signalled | Exchanged, at: int, *pipes: str) -> Node:
        """It follows its own lane, the scalar pipe, and these other pipes of its core."""
        seat, previous = lane[0], self._last.get(lane)
        after = [last for pipe in {lane[1]: 0, "S": 0} if (last := self._last.get((seat, pipe)))]
        after += [last for pipe in pipes if (last := self._last.get((seat, pipe)))]
        node = self._last[lane] = Node(
            lane, previous.number + 1 if previous else 1, event, at, after
        )
        self.nodes.append(node)
        return node

    def _issue(self, seat: Seat, issue: Issue, at: int) -> None:
        step = issue.step
        marker = issue._replace(accesses=()) if step.before or step.after else issue
        for source, pipe in step.before:
            self._node((seat, pipe), marker, at, source).is_work = False
        if step.pipe != ALL:
            self._node((seat, step.pipe), issue, at)
        for source, pipe in step.after:
            self._node((seat, pipe), marker, at, source).is_work = False

    def _signal(self, seat: Seat, event: Signalled, at: int, raised: dict[Hashable, Node]) -> None:
        """A wait that nothing sets is one core's own fault, and passes here."""
        signal = event.signal
        if isinstance(signal, Barrier):
            if drained := PIPES if signal.pipe == ALL else signal.drains:
                self._node((seat, "S"), event, at, *drained)
            return
        if isinstance(signal, Flag):
            key: Hashable = signal.route, event.id
            gives, pipe = signal.sets, signal.route[0 if signal.sets else 1]
        else:
            key, gives, pipe = event.id, not signal.gets, signal.pipe
        node = self._node((seat, pipe), event, at)
        if gives:
            raised[key] = node
        elif key in raised and (isinstance(signal, Flag) or not signal.lazy):
            node.after.append(raised[key])

    def _exchange(
        self, seat: Seat, event: Exchanged, at: int
    ) -> tuple[Exchanged, int, _Moves] | None:
        moves = self._moves_of(seat, event)
        is_rendezvous = isinstance(event.exchange, Rendezvous)
        if is_rendezvous:
            self._post(seat, event, at, moves)
        for channel in moves.waits:
            self.waits[channel].append(self._node((seat, moves.waiting_pipe), event, at))
        return None if is_rendezvous else (event, at, moves)

    def _post(self, seat: Seat, event: Exchanged, at: int, moves: _Moves) -> None:
        if moves.posts:
            pipe, drained = ("S", PIPES) if moves.posting_pipe == ALL else (moves.posting_pipe, ())
            node = self._node((seat, pipe), event, at, *drained)
            for channel in moves.posts:
                self.posts[channel].append(node)

    def _moves_of(self, seat: Seat, event: Exchanged) -> _Moves:
        key, exchange = (seat, event.op, event.id), event.exchange
        if key not in self._moves:
            if isinstance(exchange, CoreFlag):
                self._moves[key] = self._flag(seat, exchange, event.id)
            elif isinstance(exchange, FifoOp):
                self._moves[key] = self._fifo(seat, event.op, exchange)
            else:
                met = [
                    s for s in self.traces if s != seat and {s.kind, seat.kind} <= {*exchange.kinds}
                ]
                waits = [Channel(other, seat, exchange.kinds) for other in met]
                posts = [Channel(seat, other, exchange.kinds) for other in met]
                self._moves[key] = _Moves(waits, "S", posts, ALL)
        return self._moves[key]

    def _flag(self, seat: Seat, flag: CoreFlag, number: int) -> _Moves:
        kin = [other for other in self.traces if other.kind == seat.kind]
        peers = [other for other in self.traces if other.kind != seat.kind]
        what: Hashable = number
        if flag.reach == "one core":
            subblock, own = divmod(number, pipetable.between_cores()["second_subblock"])
            # The second vector core may name its flag as the cube does, with the offset.
            if seat == CUBE:
                peers = [other for other in peers if other.subblock == subblock]
            what = "one core", own
        elif flag.reach != "other kind" or (not flag.sets and (seat.kind, number) in self._reaches):
            peers = kin
        if flag.sets:
            return _Moves([], "S", [Channel(seat, other, what) for other in peers], flag.pipe)
        # Only the A5 can hold up one pipe for another core.
        pipe = flag.pipe if self._target == "a5" and flag.pipe != ALL else "S"
        return _Moves([Channel(other, seat, what) for other in peers], pipe, [], "S")

    def _fifo(self, seat: Seat, op: Op, use: FifoOp) -> _Moves:
        other_kind: Core = "vector" if seat == CUBE else "cube"
        consumer = other_kind if use.produces else seat.kind
        ring = self._rings.get((use.fifo.maker, consumer))
        if ring is None:
            self.unpaired[op] = None
        absent = [VECTORS[1]] if self._target == "a5" and not use.split else []
        peers = [s for s in self.traces if s.kind == other_kind and s not in absent]
        if ring is None or seat in absent:
            peers = []
        facts, tiles, room = pipetable.between_cores(), ("tiles", ring), ("room", ring)
        if use.produces:
            pipe = facts["pushes_on"][seat.kind]
            takes, gives = use.is_global == (use.action == "alloc"), use.action == "push"
            waits = [Channel(other, seat, room, use.fifo.depth) for other in peers]
            posts = [Channel(seat, other, tiles) for other in peers]
        else:
            pipe = (
                facts["reads_slots_on"][seat.kind]
                if use.fifo.on_chip and not use.is_global
                else "MTE2"
            )
            is_held = use.is_global or use.fifo.on_chip
            takes, gives = use.action == "pop", is_held == (use.action == "free")
            waits = [Channel(other, seat, tiles) for other in peers]
            posts = [Channel(seat, other, room, use.fifo.depth) for other in peers]
        waiting_pipe = pipe if self._target == "a5" else "S"
        return _Moves(waits if takes else [], waiting_pipe, posts if gives else [], pipe)

    def _sorted(self) -> list[Node]:
        """Breadth first, so that no core runs far ahead of the others."""
        missing = {node: len(node.after) + (1 if node.lacks else 0) for node in self.nodes}
        for node in self.nodes:
            for earlier in node.after:
                earlier.followers.append(node)
        ready, order = deque(node for node in self.nodes if not missing[node]), []
        while ready:
            order.append(node := ready.popleft())
            node.clock = _clock(node)
            for follower in node.followers:
                missing[follower] -= 1
                if not missing[follower]:
                    ready.append(follower)
        return order


def _clock(node: Node) -> dict[Lane, int]:
    """Shared with the node before it in its lane, unless there is news."""
    own = node.after[0].clock if node.after and node.after[0].lane == node.lane else None
    clock = own or {}
    for earlier in node.after:
        if earlier.lane != node.lane and clock.get(earlier.lane, 0) < earlier.number:
            clock = {**clock, earlier.lane: earlier.number}
            for lane, count in (earlier.clock or {}).items():
                if count > clock.get(lane, 0):
                    clock[lane] = count
    return clock


def _reaches(traces: Mapping[Seat, Trace]) -> set[tuple[Core, int]]:
    """The ids that cores set for their own kind: a wait need not say where its set comes from."""
    return {
        (seat.kind, event.id)
        for seat, trace in traces.items()
        for event in trace.events
        if isinstance(event, Exchanged) and event.core in (None, seat.kind)
        if isinstance(flag := event.exchange, CoreFlag) and flag.sets
        if flag.reach in ("own kind", "subblocks")
    }
