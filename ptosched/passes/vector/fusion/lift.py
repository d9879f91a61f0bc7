"""Reads a vector scope into a nest, and folds the masks and counts that are known.

    scf.for ... to 128 step 64 iter_args(%left = 128) {       for i in 2:
      %mask, %rest = pto.plt_b32 %left                          store y[256 * i], all lanes
      pto.vsts ..., %mask
    }

Short inner loops are laid out in line, and so is a last trip that has a partial mask.
"""

import math
from itertools import count

from ptosched.ir.affine import Affine, Interval, Unknown
from ptosched.ir.ops import Block, Op, Value
from ptosched.passes.vector.fusion.nest import (
    WORD,
    Address,
    Body,
    Carried,
    Graph,
    Lanes,
    Load,
    Mask,
    Nest,
    Number,
    ObstacleError,
    Operand,
    Pure,
    Result,
    RunTimeCount,
    Statement,
    Store,
    Tail,
    Trip,
    covers,
    index_of,
    lanes_of,
    leaves_of,
    substituted,
)
from ptosched.pto.analysis.integers import Integers
from ptosched.pto.dialect.optable import footprint_bytes
from ptosched.pto.memory.lanes import (
    COUNTED_MASKS,
    MASK_LOGIC,
    PATTERN_MASKS,
    REGISTER_BYTES,
    pattern_lanes,
)
from ptosched.pto.pipes.mem_bars import MEM_BAR, VECTOR, orderings
from ptosched.pto.semantics import arithmetic
from ptosched.pto.semantics.control import Loop, loop_of
from ptosched.pto.semantics.ops import PointerAccess, access_of
from ptosched.pto.syntax import spelling

_MAX_ACCESSES = 600
_MAX_DEPTH = 6
_CARRIES_COUNT = ("index", "i32", "i64")


class _WithinScope(Integers):
    """Forms over the scope's own counters and the values that it takes from outside."""

    def __init__(self, outside: Integers, scope: Op) -> None:
        super().__init__(outside.module)
        self._outside, self._scope = outside, scope

    def is_inside(self, value: Value) -> bool:
        return self._scope.start < value.start < self._scope.end

    def _needs(self, value: Value) -> list[Value]:
        return super()._needs(value) if self.is_inside(value) else []

    def _evaluate(self, value: Value) -> Affine | None:
        if self.is_inside(value):
            return super()._evaluate(value)
        number = self._outside.constant(value)
        return None if number is None else Affine(number)


class Lifter:
    """A nest of loops is laid out in line if it makes no more than `inline_trips` in all."""

    def __init__(self, graph: Graph, integers: Integers, inline_trips: int) -> None:
        self._graph, self._integers, self._module = graph, integers, graph.module
        self._inline_trips = inline_trips
        self._serials = count()

    def lift(self, scope: Op) -> Body:
        """For a scope with no `foreign_op`. Raises ObstacleError if it cannot be followed."""
        if scope.name != "pto.vecscope" or self._module.has_attributes(scope):
            raise ObstacleError(scope, "it is strict, or has attributes")
        self._forms = _WithinScope(self._integers, scope)
        self._values: dict[Value, Operand] = {}
        self._trips: dict[Value, Affine] = {}
        self._used: dict[Pure, Lanes] = {}
        self._folded: set[Op] = set()
        self._room = _MAX_ACCESSES
        return [statement for block in scope.blocks() for statement in self._block(block, 0)]

    def _operand(self, value: Value) -> Operand:
        if value in self._values:
            return self._values[value]
        if self._forms.is_inside(value):
            raise ObstacleError(value.users[0], f"{value.name} cannot be followed")
        written = self._module.type_of(value)
        number = self._integers.constant(value) if _is_plain_integer(written) else None
        return value if number is None else Number(Affine(number), written)

    def _block(self, block: Block, depth: int) -> list[Statement]:
        body: list[Statement] = []
        for op in block.ops:
            if loop := loop_of(op):
                body += self._loop(loop, depth)
            elif op.name in ("pto.vlds", "pto.vsts"):
                body += self._access(op)
            elif op.name == MEM_BAR:
                # Barriers among vector accesses are worked out anew.
                if any(set(pair) - set(VECTOR) for pair in orderings(self._module, op)):
                    raise ObstacleError(op, "it has a barrier for scalar accesses")
            elif op.name != "scf.yield" and op not in self._folded:
                self._values.update(zip(op.results, self._pure(op), strict=False))
        return body

    def _loop(self, loop: Loop, depth: int) -> list[Statement]:
        if self._module.has_attributes(loop.op) or self._integers.is_unsigned(loop):
            raise ObstacleError(loop.op, "a loop has attributes")
        if depth >= _MAX_DEPTH:
            raise ObstacleError(loop.op, "its loops are nested too deeply")
        trips = self._integers.trip_count(loop)
        carried = [self._operand(value) for value in loop.initial]
        if trips is None:
            body, carried = self._rolled(loop, self._run_time_index(loop, depth), carried)
        else:
            rolled = self._rolled_trips(loop, trips, carried)
            body = []
            if rolled:
                body, carried = self._rolled(loop, index_of(depth, rolled), carried)
            for trip in range(rolled, trips):
                self._enter(loop, Affine(trip), carried)
                body += self._block(loop.body, depth)
                carried = [self._operand(value) for value in loop.yielded]
        self._values.update(zip(loop.op.results, carried, strict=False))
        return body

    def _rolled_trips(self, loop: Loop, trips: int, initial: list[Operand]) -> int:
        """How many of the trips stay in a loop."""
        if trips <= 1 or self._total_trips(loop) <= self._inline_trips:
            return 0
        chains = ((self._countdown(loop, n), _constant(start)) for n, start in enumerate(initial))
        full = [(total or 0) // _lanes_taken(chain) for chain, total in chains if chain]
        if min(full, default=trips) == trips - 1:
            return trips - 1 if trips > 2 else 0
        return trips

    def _total_trips(self, loop: Loop) -> float:
        trips = self._integers.trip_count(loop)
        inner = (self._total_trips(one) for op in loop.body.ops if (one := loop_of(op)))
        return math.inf if trips is None else trips * max(inner, default=1)

    def _run_time_index(self, loop: Loop, depth: int) -> Unknown:
        step, upper = self._integers.constant(loop.step) or 0, self._operand(loop.upper)
        if self._integers.constant(loop.lower) != 0 or step <= 0 or leaves_of([upper]):
            raise ObstacleError(loop.op, "a loop's bounds are not 0, a fixed count and a step")
        counted = RunTimeCount(upper, step, self._module.type_of(loop.counter))
        most = self._integers.range(loop.upper).high
        last = most if math.isinf(most) else max((most - 1) // step, 0)
        return Unknown(Trip(depth, counted), Interval(0, last))

    def _enter(self, loop: Loop, trip: Affine, carried: list[Operand]) -> None:
        lower, step = (self._integers.constant(value) or 0 for value in (loop.lower, loop.step))
        self._trips[loop.counter] = trip
        counter = Number(trip.times(step).plus(Affine(lower)), self._module.type_of(loop.counter))
        self._values.update(zip(loop.body.arguments, [counter, *carried], strict=True))

    def _rolled(
        self, loop: Loop, index: Unknown, initial: list[Operand]
    ) -> tuple[list[Statement], list[Operand]]:
        """The loop, and what it leaves in the values that it carries."""
        assert isinstance(index.identity, Trip)
        inside, after, kept = list(initial), list(initial), []
        folded: set[Op] = set()
        for position, start in enumerate(initial):
            chain = self._countdown(loop, position)
            if chain and not leaves_of([start]):
                folded.update(chain)
                after[position] = self._fold_countdown(chain, start, index)
            else:
                kept.append(position)
        types = [self._module.type_of(loop.carried[position]) for position in kept]
        carried, results = tuple(map(Carried, types)), tuple(map(Carried, types))
        for position, argument, result in zip(kept, carried, results, strict=True):
            inside[position], after[position] = argument, result
        self._enter(loop, Affine.unknown(*index), inside)
        self._folded |= folded
        body = self._block(loop.body, index.identity.depth + 1)
        self._folded -= folded
        starts = tuple(initial[position] for position in kept)
        yielded = tuple(self._operand(loop.yielded[position]) for position in kept)
        for operand in (*starts, *yielded):
            self._use(operand, REGISTER_BYTES)
            if isinstance(operand, Load):
                operand.is_unpacked_only = False
        return [Nest(loop.op, index, body, carried, starts, yielded, results)], after

    def _countdown(self, loop: Loop, position: int) -> list[Op]:
        """The casts and the `plt` that count a carried value down, if nothing else reads it."""
        chain, value = list[Op](), loop.carried[position]
        if loop.op.results and loop.op.results[position].users:
            return []
        while len(value.users) == 1 and self._module.type_of(value) in _CARRIES_COUNT:
            user = value.users[0]
            if value is loop.yielded[position]:
                return chain if sum(op.name in COUNTED_MASKS for op in chain) == 1 else []
            is_cast = arithmetic.operation(user.name) in arithmetic.CASTS
            if user.block is not loop.body or not (is_cast or self._is_counted_mask(user)):
                break
            chain.append(user)
            value = user.results[-1]
        return []

    def _is_counted_mask(self, op: Op) -> bool:
        size = COUNTED_MASKS.get(op.name)
        return bool(size and len(op.results) == 2 and self._is_mask_of(op, size))

    def _is_mask_of(self, op: Op, lane_bytes: int) -> bool:
        return self._module.type_of(op.results[0]).endswith(f"<b{8 * lane_bytes}>")

    def _fold_countdown(self, chain: list[Op], start: Operand, index: Unknown) -> Operand:
        """Gives the mask its value. Returns the count after the loop, if a last trip needs it."""
        plt = next(op for op in chain if op.name in COUNTED_MASKS)
        size, lanes, total = COUNTED_MASKS[plt.name], _lanes_taken(chain), _constant(start)
        taken = lanes * (index.bounds.high + 1)
        if isinstance(start, Number) and total is not None and taken <= total < 2**31:
            self._values[plt.results[0]] = Mask(lanes, size)
            return start._replace(form=Affine(total - int(taken)))
        self._values[plt.results[0]] = Tail(start, size, index)
        return start

    def _pure(self, op: Op) -> list[Operand]:
        if not op.results:
            return []
        operands = [self._operand(value) for value in op.operands]
        if (
            folded := self._fold_integer(op, operands) or self._fold_mask(op, operands)
        ) is not None:
            return folded
        if op.name == "pto.vsel" and isinstance(operands[-1], Mask) and operands[-1].is_full:
            return operands[:1]
        name = arithmetic.operation(op.name)
        if name in arithmetic.DIVISIONS and (_constant(operands[-1]) or 0) <= 0:
            raise ObstacleError(op, "a division must not leave its loop")
        node = self._graph.node(op, operands)
        self._note_uses(node)
        return [Result(node, position) for position in range(len(op.results))]

    def _fold_integer(self, op: Op, operands: list[Operand]) -> list[Operand] | None:
        name, written = arithmetic.operation(op.name), self._module.type_of(op.results[0])
        numbers = [number for number in map(_constant, operands) if number is not None]
        if not _is_plain_integer(written) or len(numbers) < len(operands):
            return None
        number = self._integers.constant(op.results[0])
        if number is None and operands and name in arithmetic.FOLDED:
            bits, to_bits = self._integers.bits(op.operands[-1]), self._integers.bits(op.results[0])
            number = arithmetic.fold(
                name, self._module.header(op), numbers, bits or 64, to_bits or 64
            )
        return None if number is None else [Number(Affine(number), written)]

    def _fold_mask(self, op: Op, operands: list[Operand]) -> list[Operand] | None:
        if (size := PATTERN_MASKS.get(op.name)) and self._is_mask_of(op, size):
            lanes = pattern_lanes(self._module.header(op), size)
            return None if lanes is None else [Mask(lanes, size)]
        if self._is_counted_mask(op) and (total := _constant(operands[0])) is not None:
            size = COUNTED_MASKS[op.name]
            lanes = min(total, REGISTER_BYTES // size)
            return [Mask(lanes, size), Number(Affine(total - lanes), "i32")] if total >= 0 else None
        masks = [operand for operand in operands if isinstance(operand, Mask)]
        if op.name in MASK_LOGIC and len(masks) == len(operands) == 3:
            left, right, gate = ((1 << mask.lanes) - 1 for mask in masks)
            on = MASK_LOGIC[op.name](left, right) & gate
            return None if on & (on + 1) else [masks[0]._replace(lanes=on.bit_length())]
        return None

    def _note_uses(self, node: Pure) -> None:
        """An op on all lanes is left out: it uses the lanes that its own users do."""
        op, facts = node.op, self._module.facts(node.op)
        is_even = op.name == "pto.vcvt" and self._module.attribute(op, "part") == "EVEN"
        for operand in node.operands:
            if isinstance(operand, Load) and not is_even:
                operand.is_unpacked_only = False
        if self._passes_lanes(node):
            return
        lanes: Lanes = REGISTER_BYTES
        mask = self._mask_of(node)
        if op.name == "pto.vdup" and "HIGHEST" not in self._module.header(op):
            lanes = spelling.lane_bytes(self._module.type_of(op.results[0])) or lanes
        elif facts.lanes and facts.tied is None and op.name != "pto.vsel" and mask:
            lanes = lanes_of(mask)
        for operand in node.operands:
            self._use(operand, lanes)

    def _mask_of(self, node: Pure) -> Operand | None:
        types = map(self._module.type_of, node.op.operands)
        masks = [x for x, text in zip(node.operands, types, strict=True) if spelling.is_mask(text)]
        return masks[0] if len(masks) == 1 else None

    def _passes_lanes(self, node: Pure) -> bool:
        op, mask = node.op, self._mask_of(node)
        sizes = [
            spelling.lane_bytes(self._module.type_of(value))
            for value in (*op.operands, *op.results)
        ]
        if (
            self._module.facts(op).lanes != "each"
            or not sizes[-1]
            or max(filter(None, sizes)) > WORD
        ):
            return False
        return isinstance(mask, Mask) and mask.is_full

    def _use(self, operand: Operand, lanes: Lanes) -> None:
        if isinstance(operand, Load):
            operand.used = _joined(operand.used, lanes)
        elif isinstance(operand, Result) and self._passes_lanes(operand.node):
            if isinstance(lanes, int):
                lanes = -(-lanes // WORD) * WORD
            elif lanes.lane_bytes < WORD:
                lanes = REGISTER_BYTES
            before = self._used.get(operand.node, 0)
            if not covers(before, lanes):
                self._used[operand.node] = _joined(before, lanes)
                for source in operand.node.operands:
                    self._use(source, lanes)

    def _access(self, op: Op) -> list[Statement]:
        module, access = self._module, access_of(self._module, op)
        size = access and footprint_bytes(module.facts(op).footprint, access.dist)
        registers = access.stored or op.results if access else []
        if not (access and size and len(registers) == 1) or spelling.is_volatile(module.header(op)):
            raise ObstacleError(op, f"the bytes of a '{op.name}' are not known")
        self._room -= 1
        if self._room < 0:
            raise ObstacleError(op, f"it has over {_MAX_ACCESSES} loads and stores")
        common = op, next(self._serials), self._address(access), access.dist, size
        written = module.type_of(registers[0])
        if not access.stored:
            self._values[registers[0]] = load = Load(*common, written)
            return [load]
        if access.mask is None:
            raise ObstacleError(op, "a store has no mask")
        store = Store(*common, written, self._operand(registers[0]), self._operand(access.mask))
        if store.is_one_element:
            self._use(store.data, size)
        elif store.lanes == 0:
            return []
        else:
            self._use(store.data, store.lanes)
        if isinstance(store.data, Load):
            store.data.is_unpacked_only = False
        return [store]

    def _address(self, access: PointerAccess) -> Address:
        op, pointer, forms = access.op, access.pointer, self._forms
        if access.returns_pointer or access.updates_in_place:
            raise ObstacleError(op, "it has post-update pointers")
        while pointer.op and pointer.op.name == "pto.addptr" and forms.is_inside(pointer):
            pointer = pointer.op.operands[0]
        own, absolute = forms.address(access), self._integers.address(access)
        kind = spelling.pointer_type(self._module.type_of(pointer))
        base = self._operand(pointer)
        if own is None or absolute is None or not kind or kind.space != "ub" or leaves_of([base]):
            raise ObstacleError(op, "an address cannot be followed")
        offset = self._in_these_trips(own.minus(forms.affine(pointer)))
        factors = [offset.constant, *(factor for _, factor in offset.terms)]
        is_whole = all(factor % (access.unit or 1) == 0 for factor in factors)
        if not (is_whole and self._can_be_written(offset, access)):
            raise ObstacleError(op, "an address is not linear in the loops' counters")
        return Address(base, offset, self._in_these_trips(absolute))

    def _can_be_written(self, offset: Affine, access: PointerAccess) -> bool:
        for (identity, _), factor in offset.terms:
            if isinstance(identity, Trip):
                step = identity.trips.step if isinstance(identity.trips, RunTimeCount) else 1
                if factor % (step * (access.unit or 1)):
                    return False
            elif (
                not isinstance(identity, Value)
                or self._forms.is_inside(identity)
                or not _is_plain_integer(self._module.type_of(identity))
            ):
                return False
        return self._module.type_of(access.offset) == "index"

    def _in_these_trips(self, form: Affine) -> Affine:
        trips = {(counter, "trip"): trip for counter, trip in self._trips.items()}
        known = {u: trips[u.identity] for u, _ in form.terms if u.identity in trips}
        return substituted(form, known)


def _is_plain_integer(written: str) -> bool:
    return written in ("index", "i8", "i16", "i32", "i64")


def _constant(operand: Operand) -> int | None:
    return operand.form.value if isinstance(operand, Number) else None


def _lanes_taken(countdown: list[Op]) -> int:
    return next(
        REGISTER_BYTES // COUNTED_MASKS[op.name] for op in countdown if op.name in COUNTED_MASKS
    )


def _joined(one: Lanes, other: Lanes) -> Lanes:
    if covers(one, other):
        return one
    return other if covers(other, one) else REGISTER_BYTES
