"""The values of one run: integers, and the places that tiles, views and pointers stand for."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

from ptosched.check.sync.run.loop_skipping import Datum, Mark
from ptosched.check.sync.run.numbers import SMALL_MODULUS, Atoms, concrete, modulus
from ptosched.check.sync.run.program import ARRAY_GETS, ARRAY_SETS, LOOP_REGISTERS, Program
from ptosched.check.sync.run.trace import Access, Footprint
from ptosched.ir.affine import Affine, Terms
from ptosched.ir.ops import Op, Value
from ptosched.pto.memory import runs, views
from ptosched.pto.memory.lanes import COUNTED_MASKS, REGISTER_BYTES
from ptosched.pto.memory.regions import MemoryRegion
from ptosched.pto.memory.runs import ENDLESS
from ptosched.pto.pipes import pipetable
from ptosched.pto.pipes.work import Step, Work
from ptosched.pto.semantics import arithmetic
from ptosched.pto.semantics.constants import CORE_NUMBERS

_COMPARISONS = frozenset(["cmpi", "minsi", "minui", "maxsi", "maxui"])
_AIMS_PER_OP = 3


class Seat(NamedTuple):
    """One core of a block that runs a mixed kernel."""

    kind: pipetable.Core
    subblock: int = 0

    def __str__(self) -> str:
        return "the cube" if self.kind == "cube" else f"vector core {self.subblock}"


class Launch(NamedTuple):
    """`arguments` gives, for one of this half, the argument of the other half that it equals."""

    seat: Seat
    arguments: Mapping[Value, Value]


class Values:
    def __init__(self, program: Program, atoms: Atoms, launch: Launch | None = None) -> None:
        self.bounds: dict[Op, Affine] = {}
        """What each comparison, clamp and loop has last shown not to be negative."""
        self._launch = launch
        self.atoms = atoms
        self.marks: list[Mark] = []
        self.data = dict(program.settled)
        self._program = program
        self._kernel = program.kernel
        self._aimed: Counter[Op] = Counter()
        self._writes: Counter[Hashable] = Counter()
        self._arrays: dict[Hashable, Datum] = {}
        self._buffers: dict[Terms, tuple[Value, Affine]] = {}
        self._registers: dict[str, list[Affine]] = {}
        self._same_accesses: dict[tuple[Op, int], tuple[Access, ...]] = {}
        self._footprints: dict[MemoryRegion, Footprint | None] = {}

    def datum(self, value: Value) -> Datum:
        if value in self.data:
            return self.data[value]
        if value not in self._program.needed:
            return None
        return self.place(value) if self._kernel.handle(value) else self.number(value)

    def number(self, value: Value) -> Affine:
        known = self.data.get(value)
        if not isinstance(known, Affine):
            same = self._as_launched(value)
            is_argument = value.op is None and value.block.parent is self._program.function
            known = self.data[value] = self._input(same, same, guessed=not is_argument)
        return known

    def place(self, value: Value) -> MemoryRegion:
        known = self.data.get(value)
        if not isinstance(known, MemoryRegion):
            handle = self._kernel.handle(value)
            if handle is None:
                return MemoryRegion("gm", value, Affine(), 1, None, "none")
            is_argument = handle.space == "gm" and value.op is None
            separate = is_argument and not self._kernel.may_alias(value)
            # A pop may release the slot of a tile that is declared on a path not taken.
            separate |= value.op is not None and views.has_own_buffer(value.op)
            same = self._as_launched(value)
            known = self.data[value] = views.outside_place(same, handle, self, separate)
        return known

    def _as_launched(self, value: Value) -> Value:
        return self._launch.arguments.get(value, value) if self._launch else value

    def facts(self, step: Step, accesses: tuple[Access, ...]) -> tuple[Affine, ...]:
        if not self.bounds or self._same_accesses.get((step.op, step.phase)) is accesses:
            return ()
        return tuple(self.bounds[op] for op in self._program.guards(step) if op in self.bounds)

    def known(self, value: Value) -> int:
        return concrete(self.number(value))

    def product(self, left: Affine, right: Affine) -> Affine:
        return self.atoms.product(left, right)

    def guess(self, value: Value, part: Hashable, likely: int) -> Affine:
        return self.atoms.guess((value, part), likely)

    def aim(self, op: Op, form: Affine, targets: Sequence[int]) -> None:
        if form.terms and self._aimed[op] < _AIMS_PER_OP:
            self._aimed[op] += 1
            self.atoms.aim(form, targets)

    def compute(self, op: Op) -> None:
        """Give values to the results of an op that has no regions."""
        name = arithmetic.operation(op.name)
        if name == "select" and len(op.operands) == 3 and op.results:
            chosen = op.operands[1 if self.is_true(op, op.operands[0]) else 2]
            self.data[op.results[0]] = self.datum(chosen)
        elif op.name.startswith(LOOP_REGISTERS):
            self._registers[op.name] = [self.number(value) for value in op.operands]
        elif op.name in ARRAY_SETS and op.operands:
            self._arrays[self._cell(op.operands[:-1])] = self.datum(op.operands[-1])
        else:
            for result in op.results:
                if result in self._program.needed or op.name == "pto.tassign":
                    self.data[result] = self._result(op, name, result)
            if op.name == "pto.tassign" and op.results and op.operands:
                self.data[op.operands[0]] = self.data[op.results[0]]
            elif len(op.results) == 1 and op.results[0] in self._program.fixed:
                datum = self.data.get(op.results[0])
                if datum and _has_no_atoms(datum) and not self._kernel.work(op).steps:
                    self._program.settle(op, datum)

    def is_true(self, op: Op, condition: Value) -> bool:
        form = self.number(condition)
        self.aim(op, form, (0, 1))
        return concrete(form) != 0

    def accesses(self, step: Step, work: Work) -> tuple[Access, ...]:
        key = step.op, step.phase
        found = self._same_accesses.get(key) or self._accesses(step, work)
        if key not in self._same_accesses:
            values = (value for use in step.uses for value in use.values())
            is_fixed = self._program.fixed.issuperset(values) and not work.loop_registers
            self._same_accesses[key] = found if is_fixed else ()
        for access in found:
            if access.writes:
                self._writes[access.footprint.memory] += 1
        return found

    def _accesses(self, step: Step, work: Work) -> tuple[Access, ...]:
        found: dict[tuple[Footprint, bool], Access] = {}
        for use in step.uses:
            place = use.touched(self)
            if work.loop_registers:
                place = self._repeated(place, work.loop_registers, use.writes)
            touched = self._footprint(place)
            if touched is None:
                continue
            access = Access(touched, use.reads, use.writes, use.doubtful, use.operand, place)
            if same := found.get((touched, use.doubtful)):
                # Of two names for the same bytes, the one that is written says more.
                operand = use.operand if use.writes else same.operand
                reads, writes = same.reads or use.reads, same.writes or use.writes
                access = Access(touched, reads, writes, use.doubtful, operand, place)
            found[touched, use.doubtful] = access
        return tuple(found.values())

    def _result(self, op: Op, name: str, result: Value) -> Datum:
        if handle := self._kernel.handle(result):
            return self._in_its_buffer(
                views.result_place(self._kernel.module, result, handle, self)
            )
        if op.name in ("pto.ptrtoint", "pto.castptr") and op.operands:
            return self._address(self.place(op.operands[0]))
        if op.name in COUNTED_MASKS and op.operands:
            left = self.number(op.operands[0]).minus(
                Affine(REGISTER_BYTES // COUNTED_MASKS[op.name])
            )
            self.marks.append((op, concrete(left)))
            return left if concrete(left) > 0 else Affine()
        if name == "constant":
            number = self._program.constants.constant(result)
            return None if number is None else Affine(number)
        if name in arithmetic.FOLDED and op.operands and (form := self._fold(op, name, result)):
            return form
        if op.name in ARRAY_GETS and (stored := self._arrays.get(self._cell(op.operands))):
            return stored
        return self._unknown(op, result)

    def _address(self, place: MemoryRegion) -> Affine:
        if place.buffer is None:
            return place.offset
        start = self.guess(place.buffer, "start", (place.buffer.start + 1) << 32)
        self._buffers[start.terms] = place.buffer, start
        return start.plus(place.offset)

    def _in_its_buffer(self, place: MemoryRegion) -> MemoryRegion:
        """A pointer that is made from the address of a buffer points into that buffer."""
        for term in place.offset.terms if place.buffer is None else ():
            if found := self._buffers.get(frozenset([term])):
                return place._replace(buffer=found[0], offset=place.offset.minus(found[1]))
        return place

    def _fold(self, op: Op, name: str, result: Value) -> Affine | None:
        bits, to_bits = self._program.bits(op.operands[-1]), self._program.bits(result)
        forms = [self.number(value) for value in op.operands]
        numbers = [concrete(form) for form in forms]
        number = arithmetic.fold(name, self._kernel.module.header(op), numbers, bits, to_bits)
        if number is None:
            return None
        if name in _COMPARISONS:
            self._compared(op, name, forms[0].minus(forms[-1]))
        if result in self._program.steering:
            self._mark(op, name, numbers[0], numbers[-1])
        if forms[0].terms or forms[-1].terms:
            return self.atoms.result(name, forms, number)
        return Affine(number)

    def _compared(self, op: Op, name: str, apart: Affine) -> None:
        self.bounds.pop(op, None)
        if not apart.terms:
            return
        self.aim(op, apart, (1, 0, -1) if name == "cmpi" else (1, 0))
        relation = (
            arithmetic.predicate(self._kernel.module.header(op))[-2:] if name == "cmpi" else ""
        )
        if relation in ("eq", "ne"):
            return
        # The outcome changes between 0 and 1 for these, and between -1 and 0 for the others.
        if relation in ("le", "gt"):
            apart = apart.minus(Affine(1))
        self.bounds[op] = apart if concrete(apart) >= 0 else Affine(-1).minus(apart)

    def _mark(self, op: Op, name: str, left: int, right: int) -> None:
        if name in _COMPARISONS:
            self.marks.append((op, left - right))
        elif divisor := modulus(name, right):
            rest = left % divisor
            if divisor <= SMALL_MODULUS:
                self.marks.append(((op, rest), 0))
            else:
                self.marks += [(op, rest - divisor), (op, rest + 1)]

    def _unknown(self, op: Op, result: Value) -> Affine:
        """What is loaded is an input, and the same until its memory is written."""
        if self._launch and op.name.startswith("pto.get_subblock_"):
            kind, subblock = self._launch.seat
            return Affine(subblock if op.name.endswith("idx") else 2 if kind == "vector" else 1)
        if op.name in CORE_NUMBERS:
            return self.atoms.core_number(result, op.name)
        steps = self._kernel.work(op).steps
        operands = tuple(self.data.get(value, value) for value in op.operands)
        if steps and steps[0].uses:
            read = steps[0].uses[0].touched(self)
            version = self._writes[read.space, read.buffer]
            return self._input(result, (op.name, operands[1:], read, version))
        if self._kernel.module.facts(op).pure:
            key = op.name, operands, self._kernel.module.shape(op), result.index
            return self._input(result, key, guessed=not op.name.startswith("pto.get_block_"))
        self._writes[op] += 1
        return self._input(result, (result, self._writes[op]), guessed=True)

    def _input(self, value: Value, key: Hashable, guessed: bool = False) -> Affine:
        return self.atoms.input(value, key, self._program.bits(value), guessed)

    def _cell(self, operands: Sequence[Value]) -> Hashable:
        return *operands[:1], *(concrete(self.number(index)) for index in operands[1:])

    def _repeated(self, place: MemoryRegion, ending: str, writes: bool) -> MemoryRegion:
        """A copy runs once for each step of the loops that its registers describe."""
        sizes, inner, outer = (self._registers.get(name + ending, []) for name in LOOP_REGISTERS)
        if place.axes is None or not (inner or outer):
            return place
        if len(sizes) == 1:  # packed into one word
            return place.onwards()
        counted = zip(sizes, (outer, inner), strict=False)
        loops = [(count, strides[writes]) for count, strides in counted if len(strides) == 2]
        return place._replace(axes=(*loops, *place.axes))

    def _footprint(self, place: MemoryRegion) -> Footprint | None:
        if place not in self._footprints:
            touched = _measured(place)
            room = pipetable.capacity(self._kernel.target(self._program.function), place.space)
            # Sizes that no memory holds come from inputs that the function cannot take.
            if touched and room and room < touched.end - touched.start < ENDLESS // 2:
                touched = None
            self._footprints[place] = touched
        return self._footprints[place]


def _has_no_atoms(datum: Affine | MemoryRegion) -> bool:
    """Atoms belong to one run."""
    if isinstance(datum, Affine):
        return not datum.terms
    forms = [datum.offset, *(form for axis in datum.axes or () for form in axis if form)]
    return not any(form.terms for form in forms)


def _measured(place: MemoryRegion) -> Footprint | None:
    """None for no bytes, and for a view outside its tile, which no valid input gives."""
    allocation = None
    if place.allocation:
        base = concrete(place.allocation[0])
        allocation = base, base + place.allocation[1]
    memory, offset = (place.space, place.buffer), place.offset
    if place.axes is None:
        low, high = allocation or (-ENDLESS, ENDLESS)
        return Footprint(memory, low, high, high - low, (), "none", frozenset(), False, allocation)
    axes = [(ENDLESS if n is None else concrete(n), concrete(stride)) for n, stride in place.axes]
    if any(count <= 0 for count, _ in axes):
        return None
    start, length, rows = runs.normalised(concrete(offset), place.element, axes)
    end = start + runs.reach(length, rows)
    if allocation and not allocation[0] <= start < allocation[1]:
        return None
    elastic = any(stride.terms or (count and count.terms) for count, stride in place.axes)
    certain = "first" if place.certain == "all" and end >= ENDLESS else place.certain
    if allocation and length >= ENDLESS:
        end, length = allocation[1], allocation[1] - start
    if place.allocation and place.allocation[0].terms:
        allocation = None
    return Footprint(memory, start, end, length, rows, certain, offset.terms, elastic, allocation)
