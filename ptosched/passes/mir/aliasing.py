"""Which memory accesses can touch the same byte, by the embedded IR, and the edges between them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import gcd
from typing import NamedTuple

from ptosched.amdgpu.mir.embedded import Definition, IRFunction, is_definite, number
from ptosched.amdgpu.mir.opcodes import opcode_facts
from ptosched.amdgpu.mir.program import Instruction, MemoryOperand
from ptosched.ir.affine import Affine, Interval, Terms, Unknown
from ptosched.sched.graph import Edge

# Addresses are compared modulo 2**32, where wrapping, extension and truncation change nothing.
_MODULUS = 2**32
_MOST_TERMS = 16
_MOST_SOURCES = 64
_DEEPEST_TYPE = 64
_ANYWHERE = frozenset(("global", "local", "private", "region"))
_MEMORY_OF_SPACE = {
    0: _ANYWHERE - {"region"},
    **dict.fromkeys((1, 4, 6, 7, 8, 9), frozenset(["global"])),
    2: frozenset(["region"]),
    3: frozenset(["local"]),
    5: frozenset(["private"]),
}
# A buffer access names its resource as its pointer, whatever its offset.
_BUFFER_SPACES = (7, 8, 9)
_PRIVATE_SPACE = 5
# Lanes hand values to each other through LDS, which a flat access may reach too.
_SHARED_SPACES = (0, 3)
# With this many accesses to compare with, an access becomes a gate: all before it come first and
# all after it follow. That loses some freedom and no order, and keeps the work linear.
_MOST_COMPARED = 256
_MAY_ALIAS = "may-alias memory access in original order"
_ORDERED = "atomic or undescribed access in original order"


class Area(NamedTuple):
    """What is known of an access apart from its address. Many accesses have the same area.

    `objects` are the values that its pointer may be based on. The rest is metadata.
    """

    memory: frozenset[str]
    objects: frozenset[str] | None = None
    type_tag: str = ""
    scopes: str = ""
    outside_scopes: str = ""


class Footprint(NamedTuple):
    """`size` bytes at `offset` from `base`. Areas and bases are numbered; base 0 is unknown.

    The bases of the lanes that count differ by multiples of `stride`.
    """

    area: int
    base: int
    offset: int
    size: int
    stride: int = _MODULUS


class Aliasing:
    def __init__(self, ir: IRFunction) -> None:
        self._ir = ir
        self._addresses: dict[str, Affine] = {}
        self._symbols: set[Unknown] = set()
        self._roots: dict[str, str] = {}
        self._objects: dict[str, frozenset[str] | None] = {}
        self._area_numbers: dict[Area, int] = {}
        self._areas: list[Area] = []
        self._base_numbers: dict[Terms, int] = {}
        self._verdicts: dict[tuple[int, int], bool] = {}

    def footprint(self, access: MemoryOperand) -> Footprint:
        area = Area(_MEMORY_OF_SPACE.get(access.address_space, _ANYWHERE))
        # Stack slots are shared between objects whose lives do not overlap.
        if access.address_space != _PRIVATE_SPACE:
            objects = self._objects_of(access.pointer)
            area = Area(area.memory, objects, access.type_tag, access.scopes, access.outside_scopes)
        if self._area_numbers.setdefault(area, len(self._areas)) == len(self._areas):
            self._areas.append(area)
        if not access.pointer or not access.size or access.address_space in _BUFFER_SPACES:
            return Footprint(self._area_numbers[area], 0, 0, 0)
        constant, terms = self._address(access.pointer)
        base = self._base_numbers.setdefault(terms, len(self._base_numbers) + 1)
        stride = _MODULUS
        if access.address_space in _SHARED_SPACES:
            stride = gcd(stride, *(factor for x, factor in terms if x not in self._symbols))
        offset = constant + access.offset
        return Footprint(self._area_numbers[area], base, offset, access.size, stride)

    def may_overlap(self, one: Footprint, other: Footprint) -> bool:
        if one.base and one.base == other.base:
            stride = min(one.stride, other.stride)
            distance = (other.offset - one.offset) % stride
            return not one.size <= distance <= stride - other.size
        pair = one.area, other.area
        if pair not in self._verdicts:
            self._verdicts[pair] = not self._are_apart(*(self._areas[area] for area in pair))
        return self._verdicts[pair]

    def _are_apart(self, one: Area, other: Area) -> bool:
        if one.memory.isdisjoint(other.memory):
            return True
        if self._is_outside(one, other) or self._is_outside(other, one):
            return True
        if one.objects and other.objects:
            if one.objects & other.objects:
                return False  # Types are not trusted within one object, where people pun them.
            if all(self._are_distinct(a, b) for a in one.objects for b in other.objects):
                return True
        return self._have_other_types(one.type_tag, other.type_tag)

    def _are_distinct(self, one: str, other: str) -> bool:
        first, second = self._ir.definition(one), self._ir.definition(other)
        if not first or not second:
            return False
        are_variables = first.kind == second.kind == "variable"
        return are_variables or _excludes(first, second) or _excludes(second, first)

    def _is_outside(self, one: Area, other: Area) -> bool:
        """Whether, in some domain, the other access is outside every scope of the one."""
        module, by_domain = self._ir.module, defaultdict[str, set[str]](set)
        for scope in module.node(one.scopes):
            if len(fields := module.node(scope)) < 2:
                return False
            by_domain[fields[1]].add(scope)
        outside = set(module.node(other.outside_scopes))
        return any(scopes <= outside for scopes in by_domain.values())

    def _have_other_types(self, tag: str, other_tag: str) -> bool:
        """Type-based aliasing, by the accessed types alone: neither is an ancestor of the other."""
        one, other = self._ancestry(tag), self._ancestry(other_tag)
        if not one or not other or one[-1] != other[-1]:
            return False
        return one[0] not in other and other[0] not in one

    def _ancestry(self, tag: str) -> list[str]:
        """The scalar type that a tag accesses and its parents; nothing for any other tag."""
        module = self._ir.module
        ancestry = module.node(tag)[1:2]
        while ancestry and len(ancestry) < _DEEPEST_TYPE:
            fields = module.node(ancestry[-1])
            if not 1 <= len(fields) <= 3 or not fields[0].startswith('!"'):
                break
            if len(fields) == 1:
                return ancestry
            ancestry.append(fields[1])
        return []

    def _objects_of(self, pointer: str) -> frozenset[str] | None:
        root = self._root(pointer)
        if root not in self._objects:
            self._objects[root] = self._follow(root)
        return self._objects[root]

    def _follow(self, root: str) -> frozenset[str] | None:
        objects, seen, pending = set(), {root}, [root]
        while pending and len(seen) <= _MOST_SOURCES:
            value = pending.pop()
            if (definition := self._ir.definition(value)) and definition.kind == "same-object":
                sources = set(map(self._root, definition.operands)) - seen
                seen |= sources
                pending += sources
            else:
                objects.add(value)
        return None if pending else frozenset(objects)

    def _root(self, pointer: str) -> str:
        self._address(pointer)
        return self._roots[pointer]

    def _address(self, pointer: str) -> Affine:
        for value in self._ir.inputs_first(pointer, self._addresses):
            definition = self._ir.definition(value)
            is_indexed = definition and definition.kind == "index"
            base = definition.operands[0] if definition and is_indexed else value
            self._roots[value] = self._roots.get(base, value)
            self._addresses[value] = self._linear(value, definition)
        return self._addresses[pointer]

    def _linear(self, value: str, definition: Definition | None) -> Affine:
        if (constant := number(value)) is not None:
            return Affine(constant)
        opaque = Affine.unknown(value, Interval())
        if value.startswith("@"):  # the same in every lane
            self._symbols.update(unknown for unknown, _ in opaque.terms)
        if not definition or not all(map(is_definite, definition.operands)):
            return opaque
        if not all(operand in self._addresses for operand in definition.operands):
            return opaque
        total = _combined(definition, [self._addresses[name] for name in definition.operands])
        if total is None or len(total.terms) > _MOST_TERMS:
            return opaque
        terms: list[tuple[Unknown, int]] = [(x, factor % _MODULUS) for x, factor in total.terms]
        return Affine(total.constant % _MODULUS, frozenset(term for term in terms if term[1]))


def _combined(definition: Definition, operands: list[Affine]) -> Affine | None:
    match definition.kind, operands:
        case "resize", [only]:
            return only
        case "add", [left, right]:
            return left.plus(right)
        case "sub", [left, right]:
            return left.minus(right)
        case "shl", [left, right]:
            return left.times(1 << right.constant)
        case "mul", [left, right] if not (left.terms and right.terms):
            return left.times(right.constant) if left.terms else right.times(left.constant)
        case "index", [total, *indices]:
            for index, stride in zip(indices, definition.strides, strict=True):
                total = total.plus(index.times(stride))
            return total
    return None


def _excludes(one: Definition, other: Definition) -> bool:
    """Whether `one` is a `noalias` argument that the other pointer cannot be based on."""
    return "noalias" in one.flags and other.kind in ("argument", "preset", "variable")


class _Access(NamedTuple):
    """`follows` has a bit for this access and each that it is already ordered after."""

    node: int
    footprints: list[Footprint]
    follows: int


def memory_edges(instructions: Sequence[Instruction], aliasing: Aliasing) -> Iterator[Edge]:
    gate: tuple[int, str] | None = None
    accesses: list[_Access] = []
    stores: list[_Access] = []
    for node, instruction in enumerate(instructions):
        if not (kind := _kind(instruction)):
            continue
        if gate:
            yield Edge(gate[0], node, "memory", 0, gate[1])
        rivals = stores if kind == "load" else accesses
        if kind == "ordered" or len(rivals) >= _MOST_COMPARED:
            gate = node, _ORDERED if kind == "ordered" else _MAY_ALIAS
            yield from (Edge(earlier.node, node, "memory", 0, gate[1]) for earlier in accesses)
            accesses, stores = [], []
            continue
        footprints = [aliasing.footprint(operand) for operand in instruction.memory]
        follows = 1 << min(len(accesses), _MOST_COMPARED)  # Later loads are nobody's rivals.
        for rival in reversed(rivals):
            if rival.follows & ~follows and any(
                aliasing.may_overlap(one, other) for one in rival.footprints for other in footprints
            ):
                follows |= rival.follows
                yield Edge(rival.node, node, "memory", 0, _MAY_ALIAS)
        accesses.append(_Access(node, footprints, follows))
        if kind == "store":
            stores.append(accesses[-1])


def _kind(instruction: Instruction) -> str:
    """One of "load", "store" and "ordered"; "" if no store can change what the instruction does."""
    facts, memory = opcode_facts(instruction.opcode), instruction.memory
    if not facts or not (facts.loads or facts.stores):
        return ""
    if not memory or (facts.loads and facts.stores) or any(each.is_atomic for each in memory):
        return "ordered"
    if facts.stores:
        return "store"
    return "" if all("invariant" in each.flags for each in memory) else "load"
