"""A tile function as the passes here see it.

An op either only names something (a number, a view, a tile), or is a statement. A statement that
deals with other cores or with the state of this one is a fence, which nothing crosses.
"""

import math
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from ptosched.check.interpreter.any_op import HANDS_OVER_MEMORY, SEEN_BY_OTHERS
from ptosched.ir.affine import Affine
from ptosched.ir.ops import Block, Op, Value
from ptosched.pto.analysis.dependences import Access, Lag, hull, is_wild, may_meet
from ptosched.pto.analysis.pointers import Addresses
from ptosched.pto.memory import runs
from ptosched.pto.memory.regions import MemoryRegion, Use
from ptosched.pto.pipes.cores import SECTIONS
from ptosched.pto.pipes.fifos import reserved_by
from ptosched.pto.pipes.kernel import Kernel
from ptosched.pto.pipes.pipetable import ALL
from ptosched.pto.semantics.control import Loop, branch_of, loop_of
from ptosched.pto.semantics.ops import ALLOCATIONS, allocation_of, memory_operands
from ptosched.pto.semantics.valid_shapes import SETS_VALID_SHAPE, valid_shape_at
from ptosched.pto.syntax.module import Module

SPACES = ("ub", "l1", "l0a", "l0b", "l0c")
_DECLARATIONS = (*ALLOCATIONS, "pto.declare_tile")
_SHAPE_OPS = (SETS_VALID_SHAPE, "pto.get_validshape")
_SETS_STATE = ("pto.set_quant_vector",)
_WRITES_A_PART = frozenset(
    f"pto.{name}" for name in ("tinsert", "tsetval", "tscatter", "tmrgsort", "tprefetch", "mgather")
)
_MAX_DEPTH = 7
_MAX_RUNS = 128
_MAX_PAIRS = 256

Span = tuple[int, int]
"""The first byte, and the one after the last."""


class ObstacleError(Exception):
    """The function cannot be scheduled. `reason` follows the op's name in a sentence."""

    def __init__(self, module: Module, op: Op, reason: str) -> None:
        self.op, self.location, self.reason = op, module.locate(op), reason


def refuse_unsupported(kernel: Kernel, function: Op) -> None:
    for op in function.walk():
        if reason := _why_unsupported(kernel, op):
            raise ObstacleError(kernel.module, op, reason)


def _why_unsupported(kernel: Kernel, op: Op) -> str | None:
    is_structured = loop_of(op) or branch_of(op) or op.name in SECTIONS
    if (op.regions and not is_structured) or op.name.startswith("cf."):
        return "is not a counted loop or a two-way branch"
    if loop_of(op) and sum(outer.name == "scf.for" for outer in op.ancestors()) >= _MAX_DEPTH:
        return "is nested too deeply"
    steps = kernel.work(op).steps
    if op.name in ("func.call", "pto.simt_launch") and not _is_scalar_call(kernel, op):
        return "runs code that may name any address"
    if not kernel.module.facts(op).known or any(step.pipe == ALL for step in steps):
        return "is not known, so it may touch any tile"
    spaces = {use.space for step in steps for use in step.uses} - {"gm"}
    if HANDS_OVER_MEMORY.match(op.name) or ("ub" in spaces and len(spaces) > 1):
        return "shares local memory with another core"
    handles = filter(None, map(kernel.handle, op.results))
    if op.name == "pto.tassign" or any(h.kind != "tile" and h.space != "gm" for h in handles):
        return "names local memory by its address"
    allocation = allocation_of(kernel.module, op)
    return "has no address; plan memory first" if allocation and not allocation.address else None


def _is_scalar_call(kernel: Kernel, call: Op) -> bool:
    """It only works out numbers, with scalar accesses to global memory."""
    callee, steps = kernel.callee(call), kernel.work(call).steps
    if callee is None or any(step.pipe != "S" for step in steps):
        return False
    is_global = all(use.space == "gm" for step in steps for use in step.uses)
    return is_global and not any(kernel.signal(op) or kernel.callee(op) for op in callee.walk())


class Touch(NamedTuple):
    """One op's access to one tile. A tile that is named and left alone neither reads nor writes."""

    op: Op
    pipe: str
    operand: Value
    tile: Value
    """The allocation, or the popped tile, of which the operand is a view."""
    reads: bool
    writes: bool
    replaces: bool
    """It writes every byte that it may touch, whatever they held."""
    spans: Sequence[Span]
    """The bytes that it may touch; none for a tile that has no address of its own."""
    part: Hashable
    """If it touches only some of those bytes: the same for touches of the same ones."""
    part_values: Sequence[Value]
    """What `part` depends on."""


class Anchor(NamedTuple):
    """The operand that holds the constant part of a tile's address."""

    op: Op
    position: int
    address: int


class Statements:
    def __init__(self, kernel: Kernel, function: Op) -> None:
        self.kernel, self.module, self.function = kernel, kernel.module, function
        self.body = function.blocks()[0]
        self.ops = list(function.walk())
        self.addresses = Addresses(kernel, function)
        self.integers = self.addresses.integers
        self.extents = self._extents()
        """The bytes that each allocation may stand for."""
        self.rings = self._rings()
        self.touches: dict[Op, list[Touch]] = {}
        self.global_accesses: dict[Op, list[Access]] = {}
        """These two, of a loop or a branch, are those of all that it holds."""
        self.fences: set[Op] = set()
        self.of_block: dict[Block, list[Op]] = {}
        self._read(self.body)

    def is_statement(self, op: Op) -> bool:
        return op in self.touches

    def loops_around(self, op: Op) -> list[Loop]:
        """Innermost first."""
        return [loop for outer in op.ancestors() if (loop := loop_of(outer))]

    def anchor(self, tile: Value) -> Anchor | None:
        allocation = allocation_of(self.module, tile.op)
        if allocation is None or allocation.address is None:
            return None
        if (address := self.integers.constant(allocation.address)) is not None:
            return Anchor(allocation.op, 0, address)
        total = allocation.address.op
        if total and total.name == "arith.addi" and len(allocation.address.users) == 1:
            for position, operand in enumerate(total.operands):
                if (address := self.integers.constant(operand)) is not None:
                    return Anchor(total, position, address)
        return None

    def conflict_in_global_memory(self, earlier: Op, later: Op, loop: Loop | None = None) -> bool:
        """Within one trip of the loops around both; or, with a `loop`, in two trips of it."""
        pairs = [
            (first.place, second.place)
            for first in self.global_accesses[earlier]
            for second in self.global_accesses[later]
            if (first.writes or second.writes) and _may_share_buffer(first.place, second.place)
        ]
        lag = Lag(loop, 1, or_more=True) if loop else None
        return len(pairs) > _MAX_PAIRS or any(may_meet(*pair, lag) for pair in pairs)

    def writes_buffer_of(self, op: Op, reader: Op) -> bool:
        written = (access.place for access in self.global_accesses[op] if access.writes)
        return any(
            _may_share_buffer(w, r.place) for w in written for r in self.global_accesses[reader]
        )

    def wording(self, op: Op) -> Hashable:
        """What the op does, apart from its operands. A view's layout is not in its bytes."""
        views = (v.op for v in op.operands if v.op and v.op.name == "pto.partition_view")
        layouts = (self.module.shape(view.operands[0].op or view) for view in views)
        return op.name, self.module.shape(op), *layouts

    def computation_of(self, op: Op, loop: Loop, counter: Value) -> list[Op] | None:
        """The ops of the loop that make the op's operands, if all that varies is the counter."""
        needed: set[Op] = set()
        pending = list(op.operands)
        for value in pending:
            if value is counter or not loop.op.name_start < value.start < loop.op.end:
                continue
            if value.op is None or self.is_statement(value.op):
                return None
            if value.op not in needed:
                needed.add(value.op)
                pending += value.op.operands
        return sorted(needed, key=lambda op: op.start)

    def _extents(self) -> dict[Value, Span]:
        """A view at an unbounded offset from a tile's address is taken to start in that tile."""
        extents: dict[Value, Span] = {}
        loose: list[tuple[Value, str, int]] = []
        largest_at: dict[tuple[str, int], int] = {}
        for tile in (op.results[0] for op in self.ops if op.name in ALLOCATIONS and op.results):
            (place,) = self.addresses.touched(Use(tile, "", False, True), repeated=False)
            if place.allocation is None:
                raise ObstacleError(
                    self.module, tile.op or self.function, "has a size that is not known"
                )
            (low, high), size = place.allocation[0].bounds(), place.allocation[1]
            if math.isfinite(high - low):
                extents[tile] = int(low), int(high) + size
                start = place.space, int(low)
                largest_at[start] = max(largest_at.get(start, 0), size)
            else:
                loose.append((tile, place.space, size))
        for tile, space, size in loose:
            anchor = self.anchor(tile)
            if anchor is None or (space, anchor.address) not in largest_at:
                raise ObstacleError(
                    self.module, tile.op or self.function, "has an address that may be any"
                )
            extents[tile] = (
                anchor.address,
                anchor.address + largest_at[space, anchor.address] + size,
            )
        return extents

    def _rings(self) -> list[tuple[str, Span]]:
        rings = []
        for op in self.ops:
            for space, start, size in reserved_by(self.module, op):
                first = self.integers.constant(start) if isinstance(start, Value) else start
                if first is None:
                    raise ObstacleError(self.module, op, "takes bytes whose address is not known")
                rings.append((space, (first, first + size)))
        return rings

    def _read(self, block: Block) -> None:
        statements = self.of_block[block] = [op for op in block.ops if not self._only_names(op)]
        for op in statements:
            inner: list[Op] = []
            for body in op.blocks():
                self._read(body)
                inner += self.of_block[body]
            self.touches[op] = [*self._touches(op), *(t for s in inner for t in self.touches[s])]
            accesses = [*self._global(op), *(a for s in inner for a in self.global_accesses[s])]
            self.global_accesses[op] = list(dict.fromkeys(accesses))
            if self._is_fence(op) or not self.fences.isdisjoint(inner):
                self.fences.add(op)

    def _only_names(self, op: Op) -> bool:
        facts = self.module.facts(op)
        if op.name in _DECLARATIONS or facts.terminates:
            return True
        sets_state = any(access.kind in ("write", "clobber") for access in facts.state)
        return facts.pure and not (op.regions or sets_state or self.reshaped_operands(op))

    def reshaped_operands(self, op: Op) -> list[Value]:
        """The tiles whose valid shape changes on the way, so that their users keep their order."""
        tiles = (value for value in op.operands if self.kernel.handle(value))
        return [v for v in tiles if any(user.name == SETS_VALID_SHAPE for user in v.users)]

    def _is_fence(self, op: Op) -> bool:
        facts, steps = self.module.facts(op), self.kernel.work(op).steps
        if op.regions or op.name == "func.call":
            return op.name not in ("scf.for", "scf.if")
        if op.name in _SHAPE_OPS or (facts.pure and not facts.state):
            return False
        spaces = {use.space for step in steps for use in step.uses}
        is_plain = steps and spaces <= {"gm", *SPACES} and op.name not in _SETS_STATE
        return not is_plain or bool(SEEN_BY_OTHERS.match(op.name))

    def _global(self, op: Op) -> Iterator[Access]:
        for use in (use for step in self.kernel.work(op).steps for use in step.uses):
            if use.space == "gm":
                places = self.addresses.touched(use, repeated=False)
                yield from (Access(place, use.writes) for place in places)

    def _touches(self, op: Op) -> Iterator[Touch]:
        steps, (ins, outs, scratch) = self.kernel.work(op).steps, memory_operands(self.module, op)
        uses = [(step.pipe, use) for step in steps for use in step.uses]
        named = {use.operand for _, use in uses}
        for value in (*ins, *outs) if steps else ():
            if value not in named:
                uses.append((steps[0].pipe, Use(value, "", writes=False, reads=False)))
        staged = self.kernel.work(op).staging_tiles
        for pipe, use in uses:
            if use.operand is None or not self._is_tile(use.operand):
                continue
            tiles = self.kernel.origins(use.operand)
            for tile in tiles:
                covered = self._bytes(op, use.operand, tile, outs)
                is_data = use.operand is not scratch and use.operand not in staged
                replaces = len(tiles) == 1 and is_data and self._replaces(op, use, ins)
                reads, writes = use.reads and is_data, use.writes or (use.reads and not is_data)
                yield Touch(op, pipe, use.operand, tile, reads, writes, replaces, *covered)

    def _is_tile(self, value: Value) -> bool:
        handle = self.kernel.handle(value)
        return handle is not None and handle.kind == "tile"

    def valid(self, op: Op, tile: Value) -> tuple[Affine | None, ...]:
        return tuple(
            self.integers.affine(size)
            if isinstance(size, Value)
            else None
            if size is None
            else Affine(size)
            for size in valid_shape_at(self.module, tile, op)
        )

    def _goes_by_result(self, op: Op, source: Value, result: Value) -> bool:
        """The library reads as much of a source as the result's valid shape says."""
        first, second = self.kernel.handle(source), self.kernel.handle(result)
        if not (first and second) or (first.kind, first.shape) != (second.kind, second.shape):
            return False
        if first.boxed or op.name == "pto.tfillpad":
            return False
        for own, wanted in zip(self.valid(op, source), self.valid(op, result), strict=True):
            if own is None or wanted is None or own.minus(wanted).bounds().low < 0:
                return True
        return False

    def _replaces(self, op: Op, use: Use, ins: list[Value]) -> bool:
        if not use.writes or use.reads or use.doubtful or op.name in _WRITES_A_PART:
            return False
        assert use.operand
        handle, valid = self.kernel.handle(use.operand), self.valid(op, use.operand)
        if op.name == "pto.tload" and handle and not any(n is None or n.terms for n in valid):
            # A load copies what its view holds, which may be less than the tile's valid part.
            wanted = math.prod(size.constant for size in valid if size)
            return all(_fewest_elements(access.place) >= wanted for access in self._global(op))
        copied = ins[:1] if op.name == "pto.tmov" else []
        return not any(self._goes_by_result(op, source, use.operand) for source in copied)

    def _bytes(
        self, op: Op, operand: Value, tile: Value, outs: list[Value]
    ) -> tuple[Sequence[Span], Hashable, Sequence[Value]]:
        """As the last three fields of a touch."""
        handle = self.kernel.handle(operand)
        if tile not in self.extents or handle is None:
            return (), None, ()
        places = self.addresses.touched(Use(operand, "", False, True), repeated=False)
        place, whole = places[0], self.extents[tile]
        valid = self.valid(op, operand)
        is_filled = op.name == "pto.tfillpad" and operand in outs
        if is_filled or (outs and self._goes_by_result(op, operand, outs[0])):
            valid = tuple(Affine(size or 0) for size in handle.shape)
        if len(places) > 1 or place.certain != "all" or None in valid or len(place.axes or ()) != 2:
            return [whole], object(), ()
        if (spans := _exact_spans(place, valid, handle.boxed)) is not None:
            return spans, None, ()
        low, high = hull(place)
        span = int(max(low, whole[0])), int(min(high + 1, whole[1]))
        sizes = [v for v in valid_shape_at(self.module, operand, op) if isinstance(v, Value)]
        address = tile.op.operands[:1] if tile.op else []
        values = [v for v in (*sizes, *address) if self.integers.constant(v) is None]
        if operand is not tile and place.offset.terms:
            values.append(operand)
        return [span], (place, valid, handle.boxed), values


def _exact_spans(
    place: MemoryRegion, valid: Sequence[Affine | None], boxed: bool
) -> list[Span] | None:
    """Those of the valid part, if constants tell them."""
    axes = []
    for (count, stride), size in zip(place.axes or (), valid, strict=True):
        if count is None or size is None or count.terms or size.terms or stride.terms:
            return None
        if size.constant <= 0 or (boxed and size.constant < count.constant):
            return None
        axes.append((min(count.constant, size.constant), stride.constant))
    start, length, rows = runs.normalised(place.offset.constant, place.element, axes)
    lines, pitch = rows[0] if rows else (1, 0)
    if place.offset.terms or len(rows) > 1 or lines > _MAX_RUNS:
        return None
    return [(start + line * pitch, start + line * pitch + length) for line in range(lines)]


def _may_share_buffer(first: MemoryRegion, second: MemoryRegion) -> bool:
    return first.buffer is second.buffer or is_wild(first) or is_wild(second)


def _fewest_elements(place: MemoryRegion) -> float:
    counts = (max(0, count.bounds().low) if count else 0 for count, _ in place.axes or ())
    return math.prod(counts)
