"""Waits that hand the LDS from one user to the next, where the text does not show the bytes.

A pipeline reads one buffer while it fills another, so a load into the LDS may stay in flight. LLVM
notes which may not: `; asyncmark` ends a group of them, and after `; wait_asyncmark(N)` all but the
last N groups must be complete.
"""

from collections.abc import Iterator
from itertools import zip_longest
from typing import NamedTuple

from ptosched.amdgpu.asm.program import Block, Function
from ptosched.amdgpu.isa.instruction import Instruction
from ptosched.check.asm.faults import AccessBeforeLdsFill, LdsStoreBeforeRead, MissingWait
from ptosched.check.asm.paths import entry_states

_MOST_GROUPS = 16
_OLDEST = 64


class _Pending(NamedTuple):
    """An access that may be in flight, with at least `later` operations after it."""

    later: int
    access: Instruction


class _State(NamedTuple):
    """`groups` has the last fill of each, youngest first, and `due` that of the one now awaited.

    `unfenced` is the last barrier, with a read that was in flight there.
    """

    fill: _Pending | None = None
    due: _Pending | None = None
    read: _Pending | None = None
    groups: tuple[_Pending | None, ...] = ()
    unfenced: frozenset[tuple[Instruction, Instruction]] = frozenset()


def lds_faults(function: Function) -> Iterator[MissingWait]:
    found: dict[Instruction, MissingWait] = {}
    names = {instruction.name for instruction in function.instructions()}
    if names.isdisjoint(("wait_asyncmark", "s_barrier", "s_barrier_signal")):
        return

    def through(block: Block, state: _State) -> _State:
        for instruction in block.instructions:
            state = _step(state, instruction, found)
        return state

    for block, state in entry_states(function, lambda _: _State(), through, _merged).items():
        through(block, state)
    for fault in sorted(found.values(), key=lambda fault: fault.instruction.start):
        # Code that sets priorities has its waves take turns, with barriers that are no fences.
        if not (isinstance(fault, LdsStoreBeforeRead) and "s_setprio" in names):
            yield fault


def _step(state: _State, instruction: Instruction, found: dict[Instruction, MissingWait]) -> _State:
    traits, name = instruction.traits, instruction.name
    is_barrier = name in ("s_barrier", "s_barrier_signal")
    in_lds = "lds" in traits and instruction.address is not None
    if state.due and (is_barrier or (in_lds and "load" in traits)):
        found[instruction] = AccessBeforeLdsFill(instruction, state.due.access)
        state = state._replace(due=None)
    if in_lds and "store" in traits:
        for barrier, read in sorted(state.unfenced, key=lambda pair: pair[1].start):
            found[barrier] = LdsStoreBeforeRead(barrier, read)
    if instruction.counts or instruction.counters:
        groups = tuple(_after(group, instruction) for group in state.groups)
        fill, due, reading = (
            _after(pending, instruction) for pending in (state.fill, state.due, state.read)
        )
        state = _State(fill, due, reading, groups, state.unfenced)
    if "to-lds" in traits:
        return state._replace(fill=_Pending(0, instruction))
    if in_lds and "load" in traits:
        return state._replace(read=_Pending(0, instruction))
    if is_barrier:
        unfenced = [(instruction, state.read.access)] if state.read else []
        return state._replace(unfenced=frozenset(unfenced))
    if name == "asyncmark":
        return state._replace(groups=(state.fill, *state.groups)[:_MOST_GROUPS])
    if name == "wait_asyncmark":
        awaited = state.groups[instruction.operands[0].value :]
        return state._replace(due=_younger(state.due, *awaited))
    return state


def _after(pending: _Pending | None, instruction: Instruction) -> _Pending | None:
    if not pending:
        return None
    counter = pending.access.counters[0]
    if pending.later >= instruction.counts.get(counter.name, _OLDEST):
        return None
    return pending._replace(later=pending.later + 1) if counter in instruction.counters else pending


def _younger(*accesses: _Pending | None) -> _Pending | None:
    in_flight = filter(None, accesses)
    return min(in_flight, key=lambda each: (each.later, each.access.start), default=None)


def _merged(one: _State, other: _State) -> _State:
    return _State(
        _younger(one.fill, other.fill),
        _younger(one.due, other.due),
        _younger(one.read, other.read),
        tuple(_younger(*pair) for pair in zip_longest(one.groups, other.groups)),
        one.unfenced | other.unfenced,
    )
