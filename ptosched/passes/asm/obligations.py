"""What the input's waits do beyond guarding registers.

Barriers, fences and volatile accesses leave only plain waits in assembly. So whatever a wait of
the input completes becomes *due*: it must be complete before the next instruction that could tell.

- Anything is due at an instruction that publishes: a store, an atomic, a barrier, a cache
  instruction, a call or a return.
- A store is due at a plain load too. The exception is a load that follows it through the same
  unit, where the wait was there for a later load's register and only happened to cover the store.
- A load may be an acquire, so it is due at the accesses to shared memory through other units.
  Those through its own unit stay behind it without a wait; memory_order.py sees to that.
- In a deep LDS pipeline, a wait completes a fill of one trip and not that of the next. Flights do
  not tell trips apart, so such a wait stays as it is. No access passes a fill, so its count holds.

The state is, for each counter, the operations that may be in flight with the most that can have
been issued after each; and the operations that are due. It flows forward to a fixed point.
"""

from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

from ptosched.amdgpu.asm.program import Block, Function
from ptosched.amdgpu.isa.counters import ANY_EVENT, Counters
from ptosched.amdgpu.isa.instruction import Instruction
from ptosched.passes.asm.flow import forward, phi_inputs

_PUBLISH, _END = "publishes", "end"
_UNITS = frozenset({"vmem", "lds", "smem"})
_EVERY_GATE = _UNITS | {_PUBLISH, _END}

CALLER = Instruction("caller", "the caller's accesses", frozenset(), event=ANY_EVENT)


class Flight(NamedTuple):
    """An operation on one of its counters. It is `local` in the run of the block that issued it."""

    op: Instruction
    counter: str
    local: bool = False


@dataclass
class Obligations:
    """`finish` and `at_exit` list what must be complete before an instruction or a block's end.

    `follows` gives the earlier instructions that one may not pass, for that to be possible.
    `registers_at_exit` are those that phis copy there. `kept` waits stay as they are.
    `watched` has every operation that one of these may name. With `assume_worst`, the input's
    waits do not tell which accesses meet, so any two may, and any barrier is a fence.
    """

    finish: dict[Instruction, list[Flight]] = field(default_factory=dict)
    follows: dict[Instruction, list[Instruction]] = field(default_factory=dict)
    at_exit: dict[Block, list[Flight]] = field(default_factory=dict)
    registers_at_exit: dict[Block, set[str]] = field(default_factory=dict)
    kept: set[Instruction] = field(default_factory=set)
    watched: set[Instruction] = field(default_factory=set)
    representatives: dict[Instruction, Instruction] = field(default_factory=dict)
    assume_worst: bool = False

    def after_block(self, flight: Flight) -> Flight:
        """The flight as later blocks know it."""
        return Flight(self.representatives.get(flight.op, flight.op), flight.counter)


@dataclass
class _State:
    """`opaque` are the counters that code out of sight may still hold."""

    ages: dict[Flight, int] = field(default_factory=dict)
    due: dict[Flight, frozenset[str]] = field(default_factory=dict)
    opaque: set[str] = field(default_factory=set)

    def __len__(self) -> int:
        return len(self.ages) + len(self.due)

    def absorb(self, other: "_State") -> bool:
        older = {f: age for f, age in other.ages.items() if age > self.ages.get(f, -1)}
        wider = {
            flight: gates | self.due.get(flight, gates)
            for flight, gates in other.due.items()
            if not gates <= self.due.get(flight, frozenset())
        }
        changed = bool(older or wider or other.opaque - self.opaque)
        self.ages |= older
        self.due |= wider
        self.opaque |= other.opaque
        return changed


def find_obligations(function: Function, relaxed_memory: bool, assume_worst: bool) -> Obligations:
    # No wait tells ages apart beyond the largest count that the function uses.
    largest: dict[str, int] = {}
    for instruction in function.instructions():
        for counter, count in instruction.counts.items():
            largest[counter] = max(count, largest.get(counter, 0))
    representatives = function.representatives()
    settling = _with_feeders({b for b in function.blocks if _must_settle(b)})

    def run(block: Block, state: _State, obligations: Obligations | None = None) -> _State:
        found = obligations or Obligations(representatives=representatives)
        walk = _Walk(state, largest, found, function.counters, relaxed_memory)
        return walk.through(block, block in settling)

    states = [_State() for _ in function.blocks]
    if not function.is_kernel:
        states[0].ages = {Flight(CALLER, counter): 0 for counter in largest}
        states[0].opaque = set(largest)
    obligations = Obligations(
        registers_at_exit=_phi_registers(function), representatives=representatives
    )
    for block, state in zip(
        function.blocks, forward(function, states, run, _State.absorb), strict=True
    ):
        run(block, state, obligations)
    for flights in (*obligations.finish.values(), *obligations.at_exit.values()):
        obligations.watched.update(flight.op for flight in flights)
    obligations.watched.update(representatives)
    if assume_worst:
        obligations.assume_worst = True
        obligations.watched.update(i for i in function.instructions() if i.is_shared_access)
    return obligations


def _must_settle(block: Block) -> bool:
    """A wait does not sink into a loop, where it would run on every trip, nor out of sight."""
    runs_off = block.falls_through and not block.successors
    return runs_off or any(
        source.index >= target.index
        for target in block.successors
        for source in target.predecessors
    )


def _with_feeders(blocks: set[Block]) -> set[Block]:
    """An empty block has no room for a wait, and a run of branches stays together."""
    pending = list(blocks)
    while pending:
        block = pending.pop()
        code = block.instructions
        if not code or (code[0].ends_block and not block.labelled):
            pending += [source for source in block.predecessors if source not in blocks]
            blocks.update(block.predecessors)
    return blocks


def _phi_registers(function: Function) -> dict[Block, set[str]]:
    inputs = phi_inputs(function)
    needed: dict[Block, set[str]] = {}
    if not inputs:
        return needed
    for block in function.blocks:
        phis = [i for target in block.successors for i in target.instructions if "phi" in i.traits]
        copied = {
            *inputs.get(block.label, ()),
            *(r for phi in phis for r in phi.reads + phi.writes),
        }
        for feeder in _with_feeders({block}) if copied else ():
            needed.setdefault(feeder, set()).update(copied)
    return needed


def _is_plain_load(op: Instruction) -> bool:
    return bool(op.loaded) and op.traits.isdisjoint(("ordered", "atomic", "opaque", "message"))


def _gates_of(instruction: Instruction) -> frozenset[str]:
    traits = instruction.traits
    if _PUBLISH in traits or _END in traits:
        return traits & {_PUBLISH, _END}
    if not instruction.address:
        return frozenset()
    units = frozenset({"vmem", "lds"}) if "flat" in traits else traits & _UNITS
    return units | _shared_gates(units) if instruction.is_shared_access else units


def _shared_gates(units: frozenset[str]) -> frozenset[str]:
    return frozenset(f"shared {unit}" for unit in units)


def _due_at(op: Instruction, is_incidental: bool) -> frozenset[str]:
    if _is_plain_load(op) or (
        is_incidental and op.event == ANY_EVENT and "opaque" not in op.traits
    ):
        return frozenset({_PUBLISH})
    if is_incidental and op.traits.isdisjoint(("ordered", "fixed", "flat")):
        return _EVERY_GATE - op.traits - {_END} | {_PUBLISH}
    return _EVERY_GATE


class _Walk:
    """One run of a block."""

    def __init__(
        self,
        state: _State,
        largest: dict[str, int],
        obligations: Obligations,
        counters: Counters,
        relaxed_memory: bool,
    ) -> None:
        self._counters, self._relaxed_memory = counters, relaxed_memory
        self._largest, self._obligations = largest, obligations
        self._issued = dict.fromkeys(largest, 0)
        self._queues: dict[str, deque[tuple[Flight, int]]] = {name: deque() for name in largest}
        for flight, age in sorted(state.ages.items(), key=lambda item: -item[1]):
            self._queues[flight.counter].append((flight, -age))
        self._opaque = state.opaque.copy()
        self._unserved: dict[Flight, frozenset[str]] = {}
        self._waiting: dict[str, list[Flight]] = {}
        self._heads: dict[str, Instruction] = {}
        for flight, gates in state.due.items():
            self._make_due(flight, gates)

    def through(self, block: Block, settles: bool) -> _State:
        issued_at: dict[Instruction, int] = {}
        read_at: dict[str, int] = {}
        for position, instruction in enumerate(block.instructions):
            issued_at[instruction] = position
            read_at.update(dict.fromkeys(instruction.reads, position))
            if instruction.counts:
                self._wait(instruction)
            for gate in sorted(_gates_of(instruction)):
                self._pass_gate(instruction, gate)
            for counter in instruction.counters:
                self._issue(instruction, counter.name)
        leaving = _State(opaque=self._opaque)
        if settles:
            self._obligations.at_exit[block] = list(self._unserved)
        else:
            for flight, gates in self._unserved.items():
                # A load whose result the block goes on to read is complete by its end anyway.
                since = issued_at[flight.op] if flight.local else -1
                if all(read_at.get(register, -1) <= since for register in flight.op.loaded):
                    earlier = self._obligations.after_block(flight)
                    leaving.due[earlier] = gates | leaving.due.get(earlier, gates)
        for name, queue in self._queues.items():
            for flight, stamp in reversed(queue):  # the oldest run of an operation counts
                age = min(self._issued[name] - stamp, self._largest[name])
                leaving.ages[self._obligations.after_block(flight)] = age
        return leaving

    def _issue(self, op: Instruction, counter: str) -> None:
        if counter in self._queues:
            self._issued[counter] += 1
            self._queues[counter].append((Flight(op, counter, local=True), self._issued[counter]))
            if op.event == ANY_EVENT:
                self._opaque.add(counter)

    def _wait(self, wait: Instruction) -> None:
        done: list[Flight] = []
        for counter, count in wait.counts.items():
            queue, first = self._queues[counter], len(done)
            while queue and self._issued[counter] - queue[0][1] >= count:
                done.append(queue.popleft()[0])
            is_incidental = False
            for flight in reversed(done[first:]):
                if count and "to-lds" in flight.op.traits and not flight.local:
                    self._obligations.kept.add(wait)
                    continue
                self._make_due(flight, _due_at(flight.op, is_incidental) | self._acquires(flight))
                is_incidental |= _is_plain_load(flight.op)
            if counter in self._opaque:  # code out of sight may have left a load into any register
                self._obligations.kept.add(wait)
                if not count:
                    self._opaque.remove(counter)

    def _acquires(self, flight: Flight) -> frozenset[str]:
        """The gates at which it is due if it is an acquire. A flat load has a flight a unit."""
        if self._relaxed_memory or not (flight.op.loaded and flight.op.may_be_flag):
            return frozenset()
        own_unit = "lds" if "lds" in self._counters.by_name[flight.counter].events else "vmem"
        return _shared_gates(_UNITS - {own_unit})

    def _make_due(self, flight: Flight, gates: frozenset[str]) -> None:
        self._unserved[flight] = gates | self._unserved.get(flight, gates)
        for gate in gates:
            self._waiting.setdefault(gate, []).append(flight)

    def _pass_gate(self, instruction: Instruction, gate: str) -> None:
        """The first at a gate waits for what is due there, and the later ones stay behind it."""
        follows = self._obligations.follows.setdefault(instruction, [])
        if gate in self._heads:
            follows.append(self._heads[gate])
        if flights := self._waiting.pop(gate, None):
            self._heads[gate] = instruction
            self._obligations.finish.setdefault(instruction, []).extend(flights)
            follows += [flight.op for flight in flights if flight.local]
            for flight in flights:
                self._unserved.pop(flight, None)
