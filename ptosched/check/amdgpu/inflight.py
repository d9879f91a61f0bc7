"""On every path, no register is touched while its load may be in flight; and every wait waits."""

from collections import OrderedDict
from dataclasses import dataclass
from typing import NamedTuple

from ptosched.amdgpu.counters import ANY_EVENT, Counters, Counts
from ptosched.amdgpu.program import Block, Function, Instruction
from ptosched.check.amdgpu.paths import Fault, entry_states

_WRITES_MEMORY = frozenset({"store", "atomic"})


class WaitCheck(NamedTuple):
    """`proofs` has, for each wait, the counts that prove something to be complete."""

    missing: list[Fault]
    needless: list[Instruction]
    proofs: dict[Instruction, Counts]


@dataclass
class _State:
    """How few operations may follow each one in flight, and how high each counter may stand."""

    later: dict[tuple[Instruction, str], int]
    highest: dict[str, int]

    def __len__(self) -> int:
        return len(self.later)


def check_waits(function: Function) -> WaitCheck:
    counters = function.counters

    def first(block: Block) -> _State:
        is_unknown = not (function.is_kernel if block.index == 0 else block.predecessors)
        return _State({}, {name: c.limit * is_unknown for name, c in counters.by_name.items()})

    def through(block: Block, state: _State) -> _State:
        return _Wave(counters, state, WaitCheck([], [], {})).run(block)

    found = WaitCheck([], [], {})
    for block, state in entry_states(function, first, through, _merged).items():
        _Wave(counters, state, found).run(block)
    return found


def _merged(one: _State, other: _State) -> _State:
    later = one.later | {key: min(n, one.later.get(key, n)) for key, n in other.later.items()}
    return _State(later, {name: max(n, other.highest[name]) for name, n in one.highest.items()})


class _Wave:
    def __init__(self, counters: Counters, state: _State, found: WaitCheck) -> None:
        self._counters, self._found = counters, found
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
            self._touch(instruction, instruction.consumed, "read")
            self._touch(instruction, instruction.writes, "overwritten")
            if "fixed" in instruction.traits:
                self._hand_over(instruction)
            for counter in instruction.counters:
                name, is_counted = counter.name, instruction.event != ANY_EVENT
                self._total[name] += is_counted
                raised = self._highest[name] + 1 if is_counted else counter.limit
                self._highest[name] = min(raised, counter.limit)
                if instruction.loaded or instruction.event in ("lds", *counter.unordered):
                    self._launch(instruction, name, self._total[name])
        later = {}
        for name, flying in self._flying.items():
            # Of stores that are alike, the youngest is the last to complete.
            distinct = {op if op.loaded else op.traits: op for op in flying}
            for op in distinct.values():
                limit = self._counters.by_name[name].limit
                later[op, name] = min(self._total[name] - flying[op], limit)
        return _State(later, self._highest)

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
            flying.popitem(last=False)

    def _report(self, instruction: Instruction, op: Instruction, problem: str) -> None:
        """Then go on as if the wait were there, so that one fault is reported once."""
        self._found.missing.append(Fault(instruction, problem, op))
        for name, flying in self._flying.items():
            if op in flying:
                self._land(name, 0 if self._any_order[name] else self._total[name] - flying[op])

    def _touch(self, instruction: Instruction, registers: tuple[str, ...], how: str) -> None:
        for register in registers:
            for (event, name), op in self._loads.get(register, {}).items():
                is_in_order = event == instruction.event and event in self._counters.overwrites
                if op in self._flying[name] and (how == "read" or not is_in_order):
                    problem = f"{register} is {how} while its load may be in flight"
                    self._report(instruction, op, problem)

    def _hand_over(self, instruction: Instruction) -> None:
        is_call = "call" in instruction.traits
        is_return = "indirect" in instruction.traits and instruction.sources == ("s30", "s31")
        is_barrier = instruction.name in ("s_barrier", "s_barrier_signal")
        for name, flying in self._flying.items() if is_call or is_return or is_barrier else ():
            for op in reversed(list(flying)):
                if op not in flying:
                    continue
                if is_call and op.loaded:  # the callee waits for it
                    del flying[op]
                elif is_return and op.loaded:
                    problem = f"the function returns while {op.loaded[0]} may be in flight"
                    self._report(instruction, op, problem)
                elif is_barrier and op.event == "lds" and op.traits & _WRITES_MEMORY:
                    self._report(instruction, op, "an LDS store may be in flight at this barrier")
            unordered = self._counters.by_name[name].unordered
            self._any_order[name] = any(op.event in unordered for op in flying)
