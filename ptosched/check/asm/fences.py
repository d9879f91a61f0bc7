"""On every path, what the input had completed before an instruction that could tell still is.

Both programs are followed side by side. The state has each operation that the output may have in
flight, with how many operations came after it in either program.
"""

import math
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from itertools import accumulate
from typing import NamedTuple

from ptosched.amdgpu.asm.program import Block, Function
from ptosched.amdgpu.isa.counters import ANY_EVENT, Counters, Counts
from ptosched.amdgpu.isa.instruction import Instruction
from ptosched.check.asm.dataflow import Counterparts
from ptosched.check.asm.faults import CompletionLost, Fault
from ptosched.check.asm.paths import entry_states

_UNITS = frozenset({"vmem", "lds", "smem"})
_PUBLISHERS = frozenset({"publishes"})
_EVERY_ACCESS = _PUBLISHERS | _UNITS
_EVERYTHING = _EVERY_ACCESS | {"salu", "valu"}
Stamp = tuple[int, float]


class _Key(NamedTuple):
    """`op` is None for the caller's accesses. `age` tells apart the trips of a fill of the LDS."""

    op: Instruction | None
    counter: str
    is_complete_in_input: bool
    age: int = 0


_State = dict[_Key, tuple[int, int]]


class _Counter:
    """One counter along one block: when each operation is issued, and known to be complete."""

    def __init__(
        self, block: Block, name: str, proofs: Mapping[Instruction, Counts] | None
    ) -> None:
        self.total = 0
        self.stamps: dict[Instruction, Stamp] = {}
        reaches: list[Stamp] = []
        self._waits: list[int] = []
        for position, instruction in enumerate(block.instructions):
            counts = instruction.counts if proofs is None else proofs.get(instruction, {})
            if name in counts:
                reaches.append((self.total - counts[name], math.inf if counts[name] else position))
                self._waits.append(position)
            if any(counter.name == name for counter in instruction.counters):
                if instruction.event != ANY_EVENT:
                    self.total += 1
                self.stamps[instruction] = (self.total, position)
        self._reaches = list(accumulate(reaches, max))

    def completion(self, stamp: Stamp) -> float:
        index = bisect_left(self._reaches, stamp)
        return self._waits[index] if index < len(self._waits) else math.inf


class _Life(NamedTuple):
    """The positions in the block at which an operation is complete in either program."""

    before: float
    after: float
    op: Instruction | None
    counter: str


def fence_faults(
    old: Function,
    new: Function,
    counterparts: Counterparts,
    proofs: Mapping[Instruction, Counts],
    relaxed_memory: bool,
) -> Iterator[Fault]:
    widest: dict[str, int] = {}
    for function in (old, new):
        for name, count in (item for i in function.instructions() for item in i.counts.items()):
            if function is old or name in widest:
                widest[name] = max(count, widest.get(name, 0))
    representatives = old.representatives()
    counters = {
        (block, name): (_Counter(block, name, None), _Counter(twin, name, proofs))
        for block, twin in zip(old.blocks, new.blocks, strict=True)
        for name in widest
    }

    def through(block: Block, state: _State, lives: list[_Life] | None = None) -> _State:
        flights = [(key, (-was, -1.0), (-now, -1.0)) for key, (was, now) in state.items()]
        for name in widest:
            before, after = counters[block, name]
            flights += (
                (_Key(issued, name, False), stamp, after.stamps[counterparts[issued]])
                for issued, stamp in before.stamps.items()
            )
        leaving: _State = {}
        for (op, name, is_complete, _), was, now in flights:
            before, after = counters[block, name]
            completed = -1 if is_complete else before.completion(was)
            life = _Life(completed, after.completion(now), op, name)
            if lives is not None:
                lives.append(life)
            if life.after == math.inf:
                ages = before.total - was[0], after.total - now[0]
                key = _Key(op and representatives.get(op, op), name, life.before < math.inf)
                ages = min(ages[0], widest[name]), min(ages[1], widest[name])
                _cover(
                    leaving,
                    key._replace(age=ages[1]) if op and "to-lds" in op.traits else key,
                    ages,
                )
        return leaving

    def first(block: Block) -> _State:
        is_called = block.index == 0 and not old.is_kernel
        return {_Key(None, name, False): (0, 0) for name in widest if is_called}

    for block, state in entry_states(old, first, through, _merged).items():
        lives: list[_Life] = []
        through(block, state, lives)
        observers = [(life, _observers(life, old.counters, relaxed_memory)) for life in lives]
        yield from _late(block, new.blocks[block.index], counterparts, observers)


def _cover(state: _State, key: _Key, ages: tuple[int, int]) -> None:
    """The harder case is the one that the input completes sooner and the output later."""
    was, now = state.get(key, ages)
    state[key] = (0 if key.is_complete_in_input else max(was, ages[0]), min(now, ages[1]))


def _merged(one: _State, other: _State) -> _State:
    both = one.copy()
    for key, ages in other.items():
        _cover(both, key, ages)
    return both


def _observers(life: _Life, counters: Counters, relaxed_memory: bool) -> frozenset[str]:
    """Who could tell that it is late: the instructions with one of these traits."""
    op, events = life.op, counters.by_name[life.counter].events
    if op is None or op.event == ANY_EVENT:  # code out of sight may load into any register
        return _EVERYTHING
    if op.traits & {"ordered", "fixed"} or {"flat", "store"} <= op.traits:
        return _EVERY_ACCESS
    # Accesses through one unit stay in order without a wait. A flat one has a counter for each.
    own_unit = "lds" if "lds" in events else "vmem"
    if not op.loaded:
        has_loads = not events.isdisjoint(("load", "lds"))
        return _EVERY_ACCESS - {own_unit} if has_loads else _EVERY_ACCESS
    if op.may_be_flag and not relaxed_memory:
        return _PUBLISHERS | {f"shared {unit}" for unit in _UNITS - {own_unit}}
    return _PUBLISHERS


def _roles(instruction: Instruction) -> set[str]:
    """The observers that it belongs to."""
    roles = set(instruction.traits & {"publishes", "salu", "valu"})
    if instruction.address:
        units = {"vmem", "lds"} if "flat" in instruction.traits else instruction.traits & _UNITS
        roles.update(instruction.traits & _UNITS)
        if instruction.is_shared_access:
            roles.update(f"shared {unit}" for unit in units)
    return roles


def _late(
    old: Block, new: Block, counterparts: Counterparts, lives: list[tuple[_Life, frozenset[str]]]
) -> Iterator[Fault]:
    place = {instruction: position for position, instruction in enumerate(new.instructions)}
    lives.sort(key=lambda item: -item[0].before)
    latest: dict[frozenset[str], _Life] = {}
    for position, instruction in enumerate(old.instructions):
        while lives and lives[-1][0].before < position:
            life, observers = lives.pop()
            latest[observers] = max(life, latest.get(observers, life), key=lambda each: each.after)
        if instruction not in counterparts:
            continue
        for observers, life in latest.items():
            if life.after > place[counterparts[instruction]] and observers & _roles(instruction):
                yield CompletionLost(instruction, life.op)
