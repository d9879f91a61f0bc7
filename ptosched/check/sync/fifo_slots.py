"""What one core does with its FIFOs: the faults that show without the other half of the kernel."""

from collections import defaultdict, deque
from collections.abc import Hashable, Iterator
from dataclasses import replace

from ptosched.check.sync import findings
from ptosched.check.sync.findings import ExchangeFault, path_between
from ptosched.check.sync.run.program import Program
from ptosched.check.sync.run.trace import Exchanged, Issue, Trace
from ptosched.ir.ops import Op, Value
from ptosched.pto.pipes import fifos, pipetable
from ptosched.pto.pipes.exchanges import CoreFlag, FifoOp, Rendezvous
from ptosched.pto.pipes.pipetable import Core


def slot_faults(program: Program, trace: Trace, core: Core | None) -> Iterator[ExchangeFault]:
    """`core` is None where the function is not mixed."""
    slots, seen = _Slots(program, trace, core), set[Hashable]()
    for at, event in enumerate(trace.events):
        if isinstance(event, Issue | Exchanged) and event.core in (None, core):
            found = slots.use(event) if isinstance(event, Issue) else slots.exchange(event)
            for fault in found:
                if fault.key not in seen:
                    seen.add(fault.key)
                    yield replace(fault, path=path_between(trace, 0, at))


class _Slots:
    def __init__(self, program: Program, trace: Trace, core: Core | None) -> None:
        self._kernel = kernel = program.kernel
        self._held: dict[Hashable, deque[Exchanged]] = defaultdict(deque)
        """For each FIFO and way, the pops or allocs whose slots are still theirs, oldest first."""
        self._holder: dict[Value, Exchanged] = {}
        self._released_by: dict[Value, Op] = {}
        own = [e for e in trace.events if isinstance(e, Exchanged) and e.core in (None, core)]
        self._taken: dict[int, tuple[Op, bool]] = {}
        """The ids that FIFOs and `syncall` use, each with its user and whether that is certain."""
        self._rings: dict[Op, list[tuple[str, int, int]]] = {}
        for event in own:
            exchange = event.exchange
            if isinstance(exchange, Rendezvous) and exchange.uses_flags:
                ids = pipetable.between_cores()["syncall_ids"]
                self._taken |= dict.fromkeys(ids, (event.op, False))
            elif isinstance(exchange, FifoOp) and (maker := exchange.fifo.maker):
                chosen = fifos.flag_ids(kernel.module, maker)
                # ptoas gives the first FIFO ids 0 and 1.
                self._taken |= dict.fromkeys(chosen or range(2), (maker, chosen is not None))
                if exchange.action == "pop" and exchange.entry and maker not in self._rings:
                    self._rings[maker] = list(self._local_rings(maker, exchange.entry))

    def exchange(self, event: Exchanged) -> Iterator[ExchangeFault]:
        exchange = event.exchange
        if isinstance(exchange, CoreFlag):
            yield from self._flag(event, exchange)
        elif isinstance(exchange, FifoOp):
            yield from self._fifo(event, exchange)

    def use(self, issue: Issue) -> Iterator[ExchangeFault]:
        exchange = self._kernel.exchange(issue.step.op)
        if isinstance(exchange, FifoOp) and not exchange.produces:
            return
        for access in issue.accesses:
            touched = access.footprint
            space, buffer = touched.memory
            if buffer in self._released_by:
                released = self._released_by[buffer]
                yield findings.UseAfterRelease(issue, released, sure=not access.doubtful)
            for maker, rings in self._rings.items() if buffer is None and access.writes else ():
                sure = touched.surely()
                for ring_space, start, end in rings if sure and not touched.terms else ():
                    if sure and space == ring_space and sure.start < end and start < sure.end:
                        yield findings.RingOverlaps(issue, maker, sure=not access.doubtful)

    def _flag(self, event: Exchanged, flag: CoreFlag) -> Iterator[ExchangeFault]:
        facts, number = pipetable.between_cores(), event.id
        last = facts["ids"] - 1
        if flag.reach == "one core":
            last += facts["second_subblock"]
        if not 0 <= number <= last:
            yield findings.CoreIdOutOfRange(event, count=last, sure=isinstance(flag.id, int))
        elif user := self._taken.get(number % facts["ids"]):
            yield findings.CoreIdTaken(event, user[0], sure=user[1] and isinstance(flag.id, int))

    def _fifo(self, event: Exchanged, op: FifoOp) -> Iterator[ExchangeFault]:
        held = self._held[op.fifo, op.produces]
        if op.action in ("pop", "alloc"):
            held.append(event)
            if event.buffer:
                self._holder[event.buffer] = event
                self._released_by.pop(event.buffer, None)
            if (
                not (op.fifo.on_chip or op.is_global)
                and op.fifo.maker
                and len(held) > op.fifo.slots
            ):
                self._release(held.popleft(), event.op)
        elif op.is_global or (op.action == "free" and op.fifo.on_chip):
            if held:
                self._release(held.popleft(), event.op)
            elif op.action == "free":
                yield findings.FreeWithoutPop(event, sure=True)

    def _release(self, holder: Exchanged, by: Op) -> None:
        if holder.buffer and self._holder[holder.buffer] is holder:
            self._released_by[holder.buffer] = by

    def _local_rings(self, maker: Op, popped: Value) -> Iterator[tuple[str, int, int]]:
        module, handle = self._kernel.module, self._kernel.handle(popped)
        for ring in fifos.rings_of(module, maker):
            start = self._kernel.constants.constant(ring.start)
            if ring.start.op and ring.start.op.name == "pto.reserve_buffer":
                start = fifos.integer_attribute(module, ring.start.op, "base")
            if handle and handle.space == ring.space and start is not None:
                yield ring.space, start, start + ring.size
