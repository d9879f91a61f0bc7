"""On every path, no register is touched while its load may be in flight; and every wait waits."""

from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from ptosched.amdgpu.asm.program import Block, Function
from ptosched.amdgpu.isa.counters import ANY_EVENT, Counters, Counts, counters_of
from ptosched.amdgpu.isa.instruction import Instruction
from ptosched.check.asm import faults
from ptosched.check.asm.faults import MissingWait
from ptosched.check.asm.lds import lds_faults
from ptosched.check.asm.paths import entry_states

_WRITES_MEMORY = frozenset({"store", "atomic"})
Filled = tuple[int, str] | None
"""A place in the LDS, as M0 and the instruction's offset. None is one that is not known."""


class WaitCheck(NamedTuple):
    """`proofs` has, for each wait, the counts that prove something to be complete."""

    missing: list[MissingWait]
    needless: list[Instruction]
    proofs: dict[Instruction, Counts]


class _Rules(NamedTuple):
    """`awaits_every_fill`: no use of the LDS may overlap a load into it."""

    counters: Counters
    places: dict[Instruction, Filled]
    assume_worst: bool
    awaits_every_fill: bool


@dataclass
class _State:
    """How few operations may follow each one in flight, and how high each counter may stand.

    `filled` has the places in the LDS that may hold data by now.
    """

    later: dict[tuple[Instruction, str], int]
    highest: dict[str, int]
    filled: frozenset[Filled]

    def __len__(self) -> int:
        return len(self.later)


def check_waits(function: Function, assume_worst: bool = False) -> WaitCheck:
    """Where the text does not show whether two accesses meet, the function's own waits decide.

    With `assume_worst` they do not: any two accesses may meet, and any barrier is a fence.
    """
    counters, places = function.counters, fill_places(function)
    if function.splits_groups and function.target.generation == "gfx9":
        counters = counters_of("gfx9-split")
    has_waits = any(instruction.counts for instruction in function.instructions())
    rules = _Rules(counters, places, assume_worst, assume_worst or not has_waits)

    def first(block: Block) -> _State:
        is_unknown = not (function.is_kernel if block.index == 0 else block.predecessors)
        highest = {name: c.limit if is_unknown else 0 for name, c in counters.by_name.items()}
        return _State({}, highest, frozenset([None] if is_unknown else []))

    def through(block: Block, state: _State) -> _State:
        return _Wave(rules, state, WaitCheck([], [], {})).run(block)

    found = WaitCheck([], [], {})
    for block, state in entry_states(function, first, through, _merged).items():
        _Wave(rules, state, found).run(block)
    reported = {fault.instruction for fault in found.missing}
    found.missing.extend(f for f in lds_faults(function) if f.instruction not in reported)
    return found


def _merged(one: _State, other: _State) -> _State:
    later = one.later | {key: min(n, one.later.get(key, n)) for key, n in other.later.items()}
    highest = {name: max(n, other.highest[name]) for name, n in one.highest.items()}
    return _State(later, highest, one.filled | other.filled)


class _Wave:
    def __init__(self, rules: _Rules, state: _State, found: WaitCheck) -> None:
        counters = rules.counters
        self._rules, self._counters, self._found = rules, counters, found
        self._filled = set(state.filled)
        self._highest = state.highest.copy()
        self._total = dict.fromkeys(counters.by_name, 0)
        self._flying = {name: OrderedDict[Instruction, int]() for name in counters.by_name}
        self._any_order = dict.fromkeys(counters.by_name, False)
        self._loads: dict[str, dict[tuple[str, str], Instruction]] = {}
        for (op, name), later in sorted(state.later.items(), key=lambda item: -item[1]):
            self._launch(op, name, -later)

    def run(self, block: Block) -> _State:
        for instruction in block.instructions:
            if "wait" in instruction.traits:
                self._wait(instruction)
                continue
            self._touch_registers(instruction)
            if self._rules.places:
                self._touch_lds(instruction)
            if self._rules.assume_worst:
                self._touch_anything(instruction)
            if "fixed" in instruction.traits:
                self._hand_over(instruction)
            for counter in self._counters.raised_by(instruction.event):
                name, is_counted = counter.name, instruction.event != ANY_EVENT
                if is_counted:
                    self._total[name] += 1
                raised = self._highest[name] + 1 if is_counted else counter.limit
                self._highest[name] = min(raised, counter.limit)
                is_watched = self._rules.assume_worst or instruction in self._rules.places
                if (
                    instruction.loaded
                    or instruction.event in ("lds", *counter.unordered)
                    or (is_watched and instruction.address)
                ):
                    self._launch(instruction, name, self._total[name])
        later = {}
        for name, flying in self._flying.items():
            # Of stores that are alike, the youngest is the last to complete.
            distinct = {
                op if op.loaded or op in self._rules.places else op.traits: op for op in flying
            }
            for op in distinct.values():
                limit = self._counters.by_name[name].limit
                later[op, name] = min(self._total[name] - flying[op], limit)
        return _State(later, self._highest, frozenset(self._filled))

    def _launch(self, op: Instruction, name: str, number: int) -> None:
        self._flying[name][op] = number
        self._flying[name].move_to_end(op)
        self._any_order[name] |= op.event in self._counters.by_name[name].unordered
        for register in op.loaded:
            self._loads.setdefault(register, {})[op.event, name] = op

    def _wait(self, wait: Instruction) -> None:
        if all(self._highest[name] <= count for name, count in wait.counts.items()):
            self._found.needless.append(wait)
        proof = {name: n for name, n in wait.counts.items() if not (n and self._any_order[name])}
        self._found.proofs[wait] = proof
        for name, count in wait.counts.items():
            self._highest[name] = min(count, self._highest[name])
        for name, count in proof.items():
            self._land(name, count)

    def _land(self, name: str, left: int) -> None:
        flying = self._flying[name]
        self._any_order[name] &= left > 0
        while flying and self._total[name] - next(iter(flying.values())) >= left:
            op, _ = flying.popitem(last=False)
            if op in self._rules.places:
                self._filled.add(self._rules.places[op])

    def _report(self, fault: MissingWait) -> None:
        """Then go on as if the wait were there, so that one fault is reported once."""
        self._found.missing.append(fault)
        for name, flying in self._flying.items():
            if fault.cause is not None and fault.cause in flying:
                later = self._total[name] - flying[fault.cause]
                self._land(name, 0 if self._any_order[name] else later)

    def _in_flight(self) -> Iterator[Instruction]:
        """The youngest first, and without those that land meanwhile."""
        for flying in self._flying.values():
            yield from (op for op in reversed(list(flying)) if op in flying)

    def _touch_registers(self, instruction: Instruction) -> None:
        for register in instruction.consumed:
            for (_, name), op in self._loads.get(register, {}).items():
                if op in self._flying[name]:
                    self._report(faults.ReadBeforeLoad(instruction, op, register))
        for register in instruction.writes:
            for (event, name), op in self._loads.get(register, {}).items():
                is_in_order = event == instruction.event and event in self._counters.overwrites
                if op in self._flying[name] and not is_in_order:
                    self._report(faults.WriteBeforeLoad(instruction, op, register))

    def _touch_lds(self, instruction: Instruction) -> None:
        """A read may overlap loads into the LDS only if there is other data for it to read."""
        rules = self._rules
        if instruction.event == ANY_EVENT:
            self._filled.add(None)
        if not instruction.address or "lds" not in instruction.address.spaces:
            return
        fills = [op for op in self._in_flight() if op in rules.places]
        refilled = {rules.places[op] for op in fills} - {None}
        is_early = self._filled <= refilled and "load" in instruction.traits
        if fills and (rules.awaits_every_fill or (is_early and "flat" not in instruction.traits)):
            self._report(faults.AccessBeforeLdsFill(instruction, fills[0]))
        if instruction.traits & _WRITES_MEMORY:
            self._filled.add(None)

    def _touch_anything(self, instruction: Instruction) -> None:
        if "indexed" in instruction.traits:
            for op in self._in_flight():
                if op.loaded:
                    self._report(faults.IndexingBeforeLoad(instruction, op))
        is_store = "vmem" in instruction.traits and instruction.traits & _WRITES_MEMORY
        if is_store and instruction.is_shared_access:
            for op in self._in_flight():
                if "smem" in op.traits and op.address:
                    self._report(faults.StoreBeforeScalarLoad(instruction, op))

    def _hand_over(self, instruction: Instruction) -> None:
        is_call = "call" in instruction.traits
        is_return = instruction.is_return
        is_barrier = instruction.name in ("s_barrier", "s_barrier_signal")
        if not (is_call or is_return or is_barrier):
            return
        for name, flying in self._flying.items():
            for op in reversed(list(flying)):
                if op not in flying:
                    continue
                if is_call and op.loaded:  # the callee waits for it
                    del flying[op]
                elif is_return and op.loaded:
                    self._report(faults.ReturnBeforeLoad(instruction, op, op.loaded[0]))
                elif is_barrier and op.event == "lds" and op.traits & _WRITES_MEMORY:
                    self._report(faults.BarrierBeforeLdsStore(instruction, op))
                elif is_barrier and self._rules.assume_worst and op.is_shared_access:
                    self._report(faults.BarrierBeforeAccess(instruction, op))
            unordered = self._counters.by_name[name].unordered
            self._any_order[name] = any(op.event in unordered for op in flying)


def fill_places(function: Function) -> dict[Instruction, Filled]:
    """M0 is followed within a block, where it is set to a number."""
    places: dict[Instruction, Filled] = {}
    for block in function.blocks:
        m0 = None
        for instruction in block.instructions:
            if "to-lds" in instruction.traits:
                offset = instruction.modifiers.get("offset", "0")
                places[instruction] = None if m0 is None else (m0, offset)
            elif instruction.name in ("s_mov_b32", "s_movk_i32") and "m0" in instruction.writes:
                m0 = instruction.operands[1].value
            elif "m0" in instruction.writes or instruction.traits & {"call", "opaque"}:
                m0 = None
    return places
