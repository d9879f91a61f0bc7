"""A cycle-by-cycle simulator of an out-of-order unit, as a model's [out_of_order] describes it.

Instructions are dispatched in order while the queue and the physical registers last. One whose
operands are ready leaves the queue, oldest first: a load or a store for a free unit, and a
compute instruction for the line of the port where it expects to start soonest. A port starts one
instruction a cycle, from the head of one of its lanes.

The search calls this for every order that it tries, so it works on plain lists.
"""

from bisect import insort
from collections import defaultdict, deque
from heapq import heappop, heappush
from typing import NamedTuple

from ptosched.sched.model import Model, OutOfOrder, Reservation
from ptosched.sched.timing.flow import Stream

_DISPATCH_TO_READY = 2
_HAND_OVER = 1
_LONG_AGO = -(10**9)


class Simulation(NamedTuple):
    """`starts` and `units` are by instruction number. Stalls are cycles without a dispatch."""

    cycles: int
    starts: list[int]
    units: list[int]
    register_stalls: int


class _Port:
    __slots__ = ("ends", "expected", "lanes", "last", "last_start", "waiting")

    def __init__(self, lanes: int) -> None:
        self.lanes: list[deque[int]] = [deque() for _ in range(lanes)]
        self.expected = [(_LONG_AGO, 0)] * lanes
        """For each lane: when its newest instruction starts, or is expected to, and its class."""
        self.waiting = 0
        self.last, self.last_start = 0, _LONG_AGO
        self.ends: list[int] = []


class OutOfOrderUnit:
    """What holds for every order of one stream."""

    def __init__(self, stream: Stream, model: Model) -> None:
        assert model.out_of_order
        self.stream, self.model, self.unit = stream, model, model.out_of_order
        classes = list({sched_class.name: sched_class for sched_class in stream.classes}.values())
        kind_of = {sched_class.name: kind for kind, sched_class in enumerate(classes)}
        self.kinds = [kind_of[sched_class.name] for sched_class in stream.classes]
        self.latencies = [sched_class.latency for sched_class in classes]
        anywhere = Reservation("", model.issue_width)
        wanted = [(*sched_class.reserves, anywhere)[0] for sched_class in classes]
        self.resources = [reservation.resource for reservation in wanted]
        self.usable = [reservation.units for reservation in wanted]
        self.held = [reservation.cycles for reservation in wanted]
        self.on_port = [resource == self.unit.ports != "" for resource in self.resources]
        self.hand_over = [_HAND_OVER if on_port else 0 for on_port in self.on_port]
        self.queued = [not resource == self.unit.unqueued != "" for resource in self.resources]
        self.lane_names = list(dict.fromkeys(sched_class.lane for sched_class in classes))
        self.lanes = [self.lane_names.index(sched_class.lane) for sched_class in classes]
        self.intervals = [
            [first.interval_before(second, held) for second in classes]
            for first, held in zip(classes, self.held, strict=True)
        ]
        delays = (delay for readers in stream.readers for _, delay in readers)
        slowest = max([0, *self.latencies, *self.held, *map(max, self.intervals), *delays])
        self.most_cycles = (len(self.kinds) + 1) * (3 * slowest + self.unit.release + 8)
        self.blockers = [1] * len(self.kinds)  # the one is its own dispatch
        self.value_readers = [0] * len(self.kinds)
        for number, sources in enumerate(stream.sources):
            for reader, _ in stream.readers[number]:
                self.blockers[reader] += 1
            for source in sources if number not in stream.copies else ():
                self.value_readers[source] += 1

    def run(self, sequence: list[int]) -> Simulation:
        return _Run(self, sequence).finish()

    def longest_chain(self) -> int:
        """The cycles that the dependences alone call for."""
        stream, end = self.stream, 0
        starts = [self.unit.enter + self.hand_over[kind] for kind in self.kinds]
        for number, kind in enumerate(self.kinds):
            if number not in stream.copies:
                end = max(end, starts[number] + self.latencies[kind])
                for reader, delay in stream.readers[number]:
                    starts[reader] = max(starts[reader], starts[number] + delay)
        return max(end, self.unit.enter) + self.unit.leave


class _Run:
    def __init__(self, machine: OutOfOrderUnit, sequence: list[int]) -> None:
        size, unit = len(machine.kinds), machine.unit
        self._machine, self._stream, self._kinds = machine, machine.stream, machine.kinds
        self._unit: OutOfOrder = unit
        self._blockers = machine.blockers.copy()
        # A physical register is held by its writer, its readers, and the name that it goes by.
        self._holds = [readers + 2 for readers in machine.value_readers]
        self._released = [0] * size
        self._replaces: list[int | None] = [None] * size
        self._sequence = self._name_registers(sequence)
        self._age = [0] * size
        self._ready, self._starts, self._units = [0] * size, [0] * size, [0] * size
        self._waking: defaultdict[int, list[int]] = defaultdict(list)
        self._freed: defaultdict[int, int] = defaultdict(int)
        self._ports = [
            _Port(len(machine.lane_names))
            for _ in range(machine.model.resources.get(unit.ports, 0))
        ]
        self._busy_until = {
            resource: [0] * machine.model.resources.get(resource, machine.model.issue_width)
            for resource in machine.resources
        }
        self._queue_room, self._registers = unit.queue, unit.registers
        self._left_queue = self._dispatched = self._started = self._in_lines = (
            self._register_stalls
        ) = 0
        self._end = unit.enter

    def _name_registers(self, sequence: list[int]) -> list[int]:
        """Name the results, as a register allocator would, and drop the copies not needed.

        A result takes the name of its only operand if that dies, and else the lowest free one.
        """
        stream, left = self._stream, self._machine.value_readers.copy()
        copies, renamed, most = stream.copies, stream.renamed, self._unit.registers - 1
        holders: list[int] = []
        name_of: dict[int, int] = {}
        free: list[int] = []
        kept = []
        for number in sequence:
            sources = stream.sources[number]
            if number in copies:
                if sources and left[sources[0]] > 1:
                    self._holds[sources[0]] += 1
                    kept.append(number)
                else:
                    self._blockers[number + 1] -= 1
                continue
            kept.append(number)
            name = None
            for source in sources:
                left[source] -= 1
                if not left[source] and source in name_of:
                    if renamed[number] and len(sources) == 1:
                        name = name_of[source]
                    else:
                        heappush(free, name_of[source])
            # With more values live than physical registers, the rest are as good as spilled.
            if name is None and renamed[number] and (free or len(holders) < most):
                name = heappop(free) if free else len(holders)
                if name == len(holders):
                    holders.append(-1)
            if name is not None:
                name_of[number], self._replaces[number], holders[name] = name, holders[name], number
                if not left[number]:
                    heappush(free, name)
        return kept

    def finish(self) -> Simulation:
        on_port, kinds, waking, freed = (
            self._machine.on_port,
            self._kinds,
            self._waking,
            self._freed,
        )
        for_ports: list[int] = []
        for_units: list[int] = []
        sequence, age = self._sequence, self._age
        first = self._unit.enter - _DISPATCH_TO_READY
        for cycle in range(first, first + self._machine.most_cycles):
            if self._started == len(sequence):
                cycles = self._end + self._unit.leave
                return Simulation(cycles, self._starts, self._units, self._register_stalls)
            if self._dispatched < len(sequence):
                self._dispatch(cycle)
            # Dispatch learns of what has come free a cycle late.
            self._registers += freed.pop(cycle, 0)
            self._queue_room, self._left_queue = self._queue_room + self._left_queue, 0
            for number in waking.pop(cycle, ()):
                insort(for_ports if on_port[kinds[number]] else for_units, age[number])
            if for_units:
                self._start_on_units(for_units, cycle)
            if for_ports:
                self._hand_over(for_ports, cycle)
            if self._in_lines:
                self._start_on_ports(cycle)
        raise AssertionError("the simulated unit has come to a halt")

    def _dispatch(self, cycle: int) -> None:
        first, machine = self._dispatched, self._machine
        for number in self._sequence[first : first + machine.model.issue_width]:
            queued, replaced = machine.queued[self._kinds[number]], self._replaces[number]
            if queued and not self._queue_room:
                return
            if replaced is not None:
                if not self._registers:
                    self._register_stalls += self._dispatched == first
                    return
                self._registers -= 1
                if replaced >= 0:
                    self._let_go(replaced, cycle + 1)
            self._queue_room -= queued
            self._age[number] = self._dispatched
            self._dispatched += 1
            self._unblock(number, cycle + _DISPATCH_TO_READY)

    def _unblock(self, number: int, cycle: int) -> None:
        if cycle > self._ready[number]:
            self._ready[number] = cycle
        self._blockers[number] -= 1
        if not self._blockers[number]:
            self._waking[self._ready[number]].append(number)

    def _let_go(self, number: int, cycle: int) -> None:
        if cycle > self._released[number]:
            self._released[number] = cycle
        self._holds[number] -= 1
        if not self._holds[number]:
            self._freed[self._released[number]] += 1

    def _start(self, number: int, cycle: int, unit: int) -> int:
        """Returns the cycle in which it ends."""
        kinds, hand_over = self._kinds, self._machine.hand_over
        self._starts[number], self._units[number] = cycle, unit
        self._started += 1
        end = cycle + self._machine.latencies[kinds[number]]
        if end > self._end:
            self._end = end
        for reader, delay in self._stream.readers[number]:
            self._unblock(reader, cycle + max(1, delay - hand_over[kinds[reader]]))
        for source in self._stream.sources[number]:
            self._let_go(source, cycle + (self._unit.release or 1))
        self._let_go(number, max(end, cycle + 1))
        return end

    def _start_on_units(self, ages: list[int], cycle: int) -> None:
        machine, full = self._machine, set()
        for age in ages[: self._unit.queue]:
            number = self._sequence[age]
            kind = self._kinds[number]
            if kind in full:
                continue
            busy_until = self._busy_until[machine.resources[kind]]
            for unit in range(machine.usable[kind]):
                if busy_until[unit] <= cycle:
                    busy_until[unit] = cycle + machine.held[kind]
                    ages.remove(age)
                    self._left_queue += machine.queued[kind]
                    self._start(number, cycle, unit)
                    break
            else:
                full.add(kind)

    def _hand_over(self, ages: list[int], cycle: int) -> None:
        machine, ports, room = self._machine, self._ports, self._unit.port_queue
        open_ports = [index for index, port in enumerate(ports) if port.waiting < room]
        for age in ages.copy():
            if not open_ports:
                return
            number = self._sequence[age]
            kind = self._kinds[number]
            lane, best = machine.lanes[kind], None
            for index in open_ports:
                if index < machine.usable[kind]:
                    start, last = ports[index].expected[lane]
                    start = max(cycle + _HAND_OVER, start + machine.intervals[last][kind])
                    if best is None or (start, ports[index].waiting, index) < best:
                        best = start, ports[index].waiting, index
            if best:
                port = ports[best[2]]
                port.lanes[lane].append(number)
                port.expected[lane] = best[0], kind
                port.waiting += 1
                self._in_lines += 1
                self._left_queue += machine.queued[kind]
                self._starts[number] = cycle + _HAND_OVER
                open_ports.remove(best[2])
                ages.remove(age)

    def _start_on_ports(self, cycle: int) -> None:
        kinds, ready, arrives = self._kinds, self._ready, self._starts
        for index, port in enumerate(self._ports):
            if not port.waiting:
                continue
            ends = port.ends
            while ends and ends[0] <= cycle:
                heappop(ends)
            if len(ends) >= self._unit.in_flight:
                continue
            intervals, since, best = (
                self._machine.intervals[port.last],
                cycle - port.last_start,
                None,
            )
            for lane, line in enumerate(port.lanes):
                if line and arrives[head := line[0]] <= cycle and intervals[kinds[head]] <= since:
                    key = ready[head], arrives[head], lane
                    if best is None or key < best:
                        best = key
            if best:
                line = port.lanes[best[2]]
                number = line.popleft()
                port.waiting -= 1
                self._in_lines -= 1
                port.last, port.last_start = kinds[number], cycle
                if not line:
                    port.expected[best[2]] = cycle, kinds[number]
                heappush(ends, self._start(number, cycle, index))
