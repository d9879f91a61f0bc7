"""A vector scope as loops, loads and stores. Pure ops have no place of their own.

They form a graph in which equal ops are one node, and are placed when the nest is written out.
Loops at one depth with equal counts have the same index, so fusing them joins their bodies.

A set of bytes of the unified buffer is an integer with a bit for each.
"""

import math
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import NamedTuple

from ptosched.ir.affine import Affine, Interval, Unknown
from ptosched.ir.ops import Op, Value
from ptosched.pto.analysis import dependences
from ptosched.pto.memory.lanes import REGISTER_BYTES
from ptosched.pto.memory.regions import ONE, MemoryRegion, round_up
from ptosched.pto.syntax.module import Module

BUFFER_BYTES = 1 << 18
ALL_BYTES = (1 << BUFFER_BYTES) - 1
WORD = 4
"""A conversion moves data within a word of this many bytes."""
_MAX_CHAIN = 200


class ObstacleError(Exception):
    """Why some code stays as it is."""

    def __init__(self, op: Op, reason: str) -> None:
        self.op, self.reason = op, reason


class Number(NamedTuple):
    """An integer constant, or a loop's counter."""

    form: Affine
    type: str


class Mask(NamedTuple):
    """The first so many lanes."""

    lanes: int
    lane_bytes: int

    @property
    def is_full(self) -> bool:
        return self.lanes * self.lane_bytes == REGISTER_BYTES


class Tail(NamedTuple):
    """The lanes that are left of `total`, when each trip of a loop takes a register's worth."""

    total: "Operand"
    lane_bytes: int
    trip: Unknown


@dataclass(frozen=True, eq=False)
class Carried:
    """A value that a loop carries: as its body sees it, or as the loop leaves it."""

    type: str


@dataclass(frozen=True, eq=False)
class Pure:
    """`leaves` are the loads, carried values, tails and counters that it is made from."""

    op: Op
    operands: tuple["Operand", ...]
    leaves: frozenset["Operand"]
    chain: int


class Result(NamedTuple):
    node: Pure
    position: int


class RunTimeCount(NamedTuple):
    """The trips from 0 to `upper`, by `step`."""

    upper: "Operand"
    step: int
    type: str


@dataclass(frozen=True)
class Trip:
    """The identity of a loop's index, which counts trips from 0."""

    depth: int
    trips: int | RunTimeCount


def index_of(depth: int, trips: int) -> Unknown:
    return Unknown(Trip(depth, trips), Interval(0, trips - 1))


class Address(NamedTuple):
    """`offset` bytes from `pointer`, in terms that can be written out. `absolute` is the sum."""

    pointer: "Operand"
    offset: Affine
    absolute: Affine


class Footprint(NamedTuple):
    """Over all trips of all loops: the bytes that may be touched, and those that surely are."""

    may: int
    must: int


@dataclass(eq=False)
class Access:
    """`size` is in bytes, with every lane. `serial` counts the accesses as they were read."""

    op: Op
    serial: int
    address: Address
    dist: str
    size: int
    type: str

    @property
    def lanes(self) -> "Lanes":
        raise NotImplementedError

    @cached_property
    def length(self) -> int:
        """The bytes from its address that matter. Narrow accesses ignore their masks."""
        if isinstance(self.lanes, Tail) or self.size < REGISTER_BYTES // WORD:
            return self.size
        lanes = round_up(self.lanes, WORD) if isinstance(self, Load) else self.lanes
        return -(-lanes * self.size // REGISTER_BYTES)

    @cached_property
    def span(self) -> Interval:
        """From its first byte to its last, over all trips."""
        return self.address.absolute.bounds().plus(Interval(0, self.length - 1))

    @cached_property
    def footprint(self) -> Footprint:
        return _footprint(self.address.absolute, self.length)


@dataclass(eq=False)
class Load(Access):
    """It also stands for its result. `used` is final once the scope has been read."""

    used: "Lanes" = 0
    is_unpacked_only: bool = True
    """Each user converts the even lanes, and ignores the others."""

    @property
    def lanes(self) -> "Lanes":
        return self.used


@dataclass(eq=False)
class Store(Access):
    data: "Operand"
    mask: "Operand"

    @property
    def lanes(self) -> "Lanes":
        return lanes_of(self.mask)

    @property
    def is_one_element(self) -> bool:
        return self.dist.startswith("1PT")

    @property
    def overwrites(self) -> int:
        is_known = isinstance(self.mask, Mask) or self.is_one_element
        return self.footprint.must if is_known else 0


@dataclass(frozen=True, eq=False)
class Nest:
    """A loop. `carried`, `initial`, `yielded` and `results` run in step."""

    op: Op
    index: Unknown
    body: "Body"
    carried: tuple[Carried, ...] = ()
    initial: tuple["Operand", ...] = ()
    yielded: tuple["Operand", ...] = ()
    results: tuple[Carried, ...] = ()

    @property
    def trip(self) -> Trip:
        assert isinstance(self.index.identity, Trip)
        return self.index.identity

    @cached_property
    def accesses(self) -> list[Load | Store]:
        return list(accesses_in(self.body))

    @cached_property
    def leaves(self) -> frozenset["Operand"]:
        trips = self.trip.trips
        bound = [trips.upper] if isinstance(trips, RunTimeCount) else []
        own = leaves_of([*bound, *self.initial, *self.yielded])
        return own.union(*map(needs, self.body))

    @cached_property
    def is_distributable(self) -> bool:
        """Whether it would do the same if each statement made all its trips before the next."""
        position = {access: index for index, access in enumerate(self.accesses)}
        return all(position[first] < position[second] for first, second in self.carried_conflicts())

    def carried_conflicts(self) -> Iterator["Conflict"]:
        """The pairs of accesses that may meet when the second is in a later trip."""
        found = conflicts(self.accesses, self.accesses) if self.index.bounds.high else ()
        return (pair for pair in found if _meet(*pair, across=self.index))


Operand = Value | Number | Mask | Tail | Carried | Result | Load
"""A `Value` is one from outside the scope."""
Lanes = int | Tail
"""The first so many bytes of a register."""
Statement = Load | Store | Nest
Body = Sequence[Statement]
Conflict = tuple[Load | Store, Load | Store]


def lanes_of(mask: Operand) -> Lanes:
    """Those that may be on."""
    if isinstance(mask, Mask):
        return mask.lanes * mask.lane_bytes
    return mask if isinstance(mask, Tail) else REGISTER_BYTES


def covers(have: Lanes, wanted: Lanes) -> bool:
    if isinstance(have, int) and isinstance(wanted, int):
        return have >= wanted
    return have in (wanted, REGISTER_BYTES) or wanted == 0


def leaves_of(operands: Iterable[Operand]) -> frozenset[Operand]:
    found: set[Operand] = set()
    for operand in operands:
        if isinstance(operand, Result):
            found |= operand.node.leaves
        elif isinstance(operand, Tail):
            found |= {operand, *leaves_of([operand.total])}
        elif isinstance(operand, Load | Carried) or (
            isinstance(operand, Number) and operand.form.terms
        ):
            found.add(operand)
    return frozenset(found)


def needs(statement: Statement) -> frozenset[Operand]:
    if isinstance(statement, Nest):
        return statement.leaves
    if isinstance(statement, Load):
        return leaves_of([statement.address.pointer])
    return leaves_of([statement.address.pointer, statement.data, statement.mask])


def defines(statement: Statement) -> Sequence[Operand]:
    if isinstance(statement, Nest):
        return statement.results
    return [statement] if isinstance(statement, Load) else []


def accesses_in(body: Body) -> Iterator[Load | Store]:
    for statement in body:
        if isinstance(statement, Nest):
            yield from statement.accesses
        else:
            yield statement


class Graph:
    """Makes each pure op once."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self._nodes: dict[Hashable, Pure] = {}

    def node(self, op: Op, operands: Sequence[Operand]) -> Pure:
        key = op.name, self.module.shape(op), len(op.results), *operands
        if key not in self._nodes:
            chain = 1 + max((x.node.chain for x in operands if isinstance(x, Result)), default=0)
            if chain > _MAX_CHAIN:
                raise ObstacleError(op, f"a chain of ops would be over {_MAX_CHAIN} long")
            self._nodes[key] = Pure(op, tuple(operands), leaves_of(operands), chain)
        return self._nodes[key]


class Substitution:
    """Copies statements, with other values for some operands and for some indices."""

    def __init__(self, graph: Graph, indices: dict[Unknown, Affine] | None = None) -> None:
        self._graph, self._indices = graph, indices or {}
        self.values: dict[Operand, Operand] = {}

    def operand(self, operand: Operand) -> Operand:
        if isinstance(operand, Result) and operand not in self.values:
            node = operand.node
            if node.leaves:
                node = self._graph.node(node.op, [self.operand(x) for x in node.operands])
            self.values[operand] = Result(node, operand.position)
        return self.values.get(operand, operand)

    def body(self, body: Body) -> list[Statement]:
        return [self.statement(statement) for statement in body]

    def statement(self, statement: Statement) -> Statement:
        if isinstance(statement, Nest):
            initial = tuple(map(self.operand, statement.initial))
            body = self.body(statement.body)
            yielded = tuple(map(self.operand, statement.yielded))
            return replace(statement, body=body, initial=initial, yielded=yielded)
        pointer, *forms = address = statement.address
        if self._indices:
            address = Address(pointer, *(substituted(form, self._indices) for form in forms))
        if isinstance(statement, Store):
            data, mask = self.operand(statement.data), self.operand(statement.mask)
            return replace(statement, address=address, data=data, mask=mask)
        if not self._indices:
            return statement
        self.values[statement] = moved = replace(statement, address=address)
        return moved


def substituted(form: Affine, indices: dict[Unknown, Affine]) -> Affine:
    total = Affine(form.constant, frozenset(term for term in form.terms if term[0] not in indices))
    for unknown, factor in form.terms:
        if unknown in indices:
            total = total.plus(indices[unknown].times(factor))
    return total


def conflicts(earlier: Iterable[Load | Store], later: Sequence[Load | Store]) -> Iterator[Conflict]:
    """The pairs with a store among them that may share a byte, in any trips."""
    stores = [access for access in later if isinstance(access, Store)]
    for first in earlier:
        for second in later if isinstance(first, Store) else stores:
            if overlap(first, second):
                yield first, second


def overlap(first: Access, second: Access) -> bool:
    """In any trip of the one, and any trip of the other."""
    if first.span.high < second.span.low or second.span.high < first.span.low:
        return False
    return _overlap(first.address.absolute, first.length, second.address.absolute, second.length)


@lru_cache(maxsize=1 << 16)
def _overlap(start: Affine, length: int, other: Affine, other_length: int) -> bool:
    ours, theirs = _footprint(start, length), _footprint(other, other_length)
    if not ours.may & theirs.may:
        return False
    if ours.must and theirs.must:
        return True
    return _depends(start, length, substituted(other, _other_trips(other, 0)), other_length)


def _meet(first: Access, second: Access, across: Unknown) -> bool:
    """With the second in a later trip of a loop."""
    start, other = first.address.absolute, second.address.absolute
    return _meet_later(start, first.length, other, second.length, across)


@lru_cache(maxsize=1 << 14)
def _meet_later(start: Affine, length: int, other: Affine, size: int, across: Unknown) -> bool:
    assert isinstance(across.identity, Trip)
    gap = Affine.unknown("gap", Interval(1, across.bounds.high))
    later = _other_trips(other, across.identity.depth + 1)
    later[across] = Affine.unknown(*across).plus(gap)
    return _depends(start, length, substituted(other, later), size)


def _other_trips(form: Affine, depth: int) -> dict[Unknown, Affine]:
    """New unknowns for the indices from this depth on."""
    return {
        unknown: Affine.unknown(("other", unknown.identity), unknown.bounds)
        for unknown, _ in form.terms
        if isinstance(unknown.identity, Trip) and unknown.identity.depth >= depth
    }


def _depends(start: Affine, length: int, other: Affine, other_length: int) -> bool:
    first, second = (
        dependences.Access(MemoryRegion("ub", None, at, 1, ((Affine(size), ONE),)), writes=True)
        for at, size in ((start, length), (other, other_length))
    )
    return dependences.depends(first, second) is not None


@lru_cache(maxsize=2048)
def _footprint(start: Affine, length: int) -> Footprint:
    steps = [(unknown.identity, stride) for unknown, stride in start.terms]
    axes = [(t.trips, n) for t, n in steps if isinstance(t, Trip) and isinstance(t.trips, int)]
    low, high = start.bounds()
    if len(axes) == len(steps) and low >= 0 and high + length <= BUFFER_BYTES:
        exact = strided_bytes(start.constant, length, axes)
        return Footprint(exact, exact)
    return Footprint(bytes_within(Interval(low, high + length - 1)), 0)


def strided_bytes(start: int, length: int, axes: Iterable[tuple[int, int]]) -> int:
    """`axes` are counts and strides. All of it must lie in the buffer."""
    found = (1 << length) - 1
    for count, stride in axes:
        start += min(stride, 0) * (count - 1)
        done = 1
        while done < count:
            more = min(done, count - done)
            found |= found << more * abs(stride)
            done += more
    return found << start


def bytes_within(span: Interval) -> int:
    """An address that is beyond the buffer for certain may wrap round to anywhere."""
    if math.isinf(span.low) or not 0 <= span.low < BUFFER_BYTES:
        return ALL_BYTES
    return (1 << int(min(span.high + 1, BUFFER_BYTES))) - (1 << int(span.low))
