"""Which memory accesses of a MIR block may change places.

The scheduler compares addresses as formulas. This computes them, for a few random values of
whatever the embedded IR leaves open, and looks at the distances that come out.
"""

import operator
from bisect import bisect_right, insort
from collections.abc import Iterator, Sequence
from functools import cache
from math import gcd
from random import Random

from ptosched.amdgpu.mir.embedded import Definition, IRFunction, is_definite, number
from ptosched.amdgpu.mir.opcodes import opcode_facts
from ptosched.amdgpu.mir.program import Instruction, MemoryOperand
from ptosched.check.mir.faults import Problem

_TRIALS = 8
_WORD = 2**32
_FLAT, _REGION, _LOCAL, _PRIVATE = 0, 2, 3, 5
_GLOBAL, _BUFFERS = (1, 4, 6), (7, 8, 9)
_OPERATIONS = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "shl": operator.lshift,
}


class MemoryRules:
    def __init__(self, ir: IRFunction) -> None:
        self._ir = ir
        self._random = Random(0)
        self._samples: dict[str, list[int]] = {}
        self._base_of: dict[str, str] = {}
        self._origins = cache(self._find_origins)
        self._node = cache(ir.module.node)
        self._have_apart_origins = cache(self._compare_origins)
        self._have_apart_scopes = cache(self._compare_scopes)
        self._have_apart_types = cache(self._compare_types)

    def unsafe_swaps(
        self, moved: Sequence[tuple[int, Instruction]]
    ) -> Iterator[tuple[int, Problem, str]]:
        """`moved` is a block in its new order, each instruction with its index in the old one."""
        code = dict(moved)
        placed: list[int] = []
        placed_unless_load: list[int] = []
        for index, instruction in moved:
            if not (kind := _kind(instruction)):
                continue
            others = placed_unless_load if kind == "load" else placed
            for other in others[bisect_right(others, index) :]:
                if "ordered" in (kind, _kind(code[other])) or not all(
                    self._are_apart(a, b) for a in instruction.memory for b in code[other].memory
                ):
                    yield other, Problem.ALIASES_SWAPPED, instruction.opcode
                    return
            insort(placed, index)
            if kind != "load":
                insort(placed_unless_load, index)

    def _are_apart(self, one: MemoryOperand, other: MemoryOperand) -> bool:
        spaces = {one.address_space, other.address_space}
        if (
            one.size
            and other.size
            and one.pointer
            and other.pointer
            and spaces.isdisjoint(_BUFFERS)
        ):
            samples = zip(self._sampled(one.pointer), self._sampled(other.pointer), strict=True)
            distances = {(b + other.offset - a - one.offset) % _WORD for a, b in samples}
            # In LDS one lane may read what another wrote, and each trial stands for a lane.
            lanes = self._sampled(one.pointer) if spaces & {_FLAT, _LOCAL} else []
            period = gcd(_WORD, *(address - lanes[0] for address in lanes))
            if len(distances) == 1 and one.size <= min(distances) % period <= period - other.size:
                return True
        if _are_separate_memories(one.address_space, other.address_space):
            return True
        return _PRIVATE not in spaces and (
            self._have_apart_origins(self._origins(one.pointer), self._origins(other.pointer))
            or self._have_apart_scopes(one.scopes, other.outside_scopes)
            or self._have_apart_scopes(other.scopes, one.outside_scopes)
            or self._have_apart_types(one.type_tag, other.type_tag)
        )

    def _sampled(self, pointer: str) -> list[int]:
        for value in self._ir.inputs_first(pointer, self._samples):
            definition, constant = self._ir.definition(value), number(value)
            if value.startswith("@"):  # the same in every lane
                constant = self._random.randrange(_WORD)
            computed = self._computed(definition) if definition else None
            self._samples[value] = computed or [
                self._random.randrange(_WORD) if constant is None else constant
                for _ in range(_TRIALS)
            ]
            if definition and definition.kind == "index":
                base = definition.operands[0]
                self._base_of[value] = self._base_of.get(base, base)
        return self._samples[pointer]

    def _computed(self, definition: Definition) -> list[int] | None:
        if not all(is_definite(name) and name in self._samples for name in definition.operands):
            return None
        trials = zip(*(self._samples[name] for name in definition.operands), strict=True)
        if definition.kind in _OPERATIONS:
            return [_OPERATIONS[definition.kind](*trial) % _WORD for trial in trials]
        if definition.kind in ("index", "resize"):
            factors = (1, *definition.strides)
            return [sum(map(operator.mul, trial, factors)) % _WORD for trial in trials]
        return None

    def _find_origins(self, pointer: str) -> frozenset[str]:
        self._sampled(pointer)
        if pointer in self._base_of:
            return self._origins(self._base_of[pointer])
        reached, origins = {pointer: None}, set()
        frontier = [pointer]
        for value in frontier:
            definition = self._ir.definition(value)
            if not definition or definition.kind != "same-object":
                origins.add(value)
                continue
            for operand in definition.operands:
                self._sampled(operand)
                if (base := self._base_of.get(operand, operand)) not in reached:
                    reached[base] = None
                    frontier.append(base)
        return frozenset(origins)

    def _compare_origins(self, ones: frozenset[str], others: frozenset[str]) -> bool:
        allowed = {
            ("variable", "variable"),
            *(("noalias", kind) for kind in ("noalias", "argument", "preset", "variable")),
        }
        pairs = [(self._origin_kind(a), self._origin_kind(b)) for a in ones for b in others]
        are_allowed = all(pair in allowed or pair[::-1] in allowed for pair in pairs)
        return bool(pairs) and are_allowed and ones.isdisjoint(others)

    def _origin_kind(self, value: str) -> str:
        if not (definition := self._ir.definition(value)):
            return ""
        return "noalias" if "noalias" in definition.flags else definition.kind

    def _compare_scopes(self, scopes: str, outside: str) -> bool:
        domains = {scope: tuple(self._node(scope)[1:2]) for scope in self._node(scopes)}
        spoiled = {domain for scope, domain in domains.items() if scope not in self._node(outside)}
        return bool(set(domains.values()) - spoiled - {()})

    def _compare_types(self, *tags: str) -> bool:
        """The two paths from the root of the tree of types must fork."""
        paths = []
        for tag in tags:
            path = self._node(tag)[1:2]
            while path and (parent := self._node(path[0])[1:2]) and parent[0] not in path:
                path = parent + path
            paths.append(path)
        agreements = list(map(operator.eq, *paths))
        return agreements[:1] == [True] and not all(agreements)


def _kind(instruction: Instruction) -> str:
    facts = opcode_facts(instruction.opcode)
    match bool(facts and facts.loads), bool(facts and facts.stores):
        case False, False:
            return ""
        case _ if not instruction.memory or any(each.is_atomic for each in instruction.memory):
            return "ordered"
        case True, False:
            return "load" if any("invariant" not in e.flags for e in instruction.memory) else ""
        case False, True:
            return "store"
    return "ordered"


def _are_separate_memories(one: int, other: int) -> bool:
    spaces = {1 if space in _GLOBAL + _BUFFERS else space for space in (one, other)}
    return spaces == {_FLAT, _REGION} or (
        len(spaces) == 2 and spaces <= {1, _REGION, _LOCAL, _PRIVATE}
    )
