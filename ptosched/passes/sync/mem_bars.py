"""Places the `mem_bar`s that a vector scope lacks, and finds those that it does not need.

    pto.vsts %x, %a[%c0], %all          pto.vsts %x, %a[%c0], %all
    scf.for ... {                       pto.mem_bar "VST_VLD"
      %y = pto.vlds %a[%i]              scf.for ... {
                                          %y = pto.vlds %a[%i]

A walk through the scope keeps sets of accesses that may not have finished: when an access of each
class starts, once all of a class have finished, and when each value is ready. An access has one bit
for this trip, and one for the earlier trips of each loop around it. Joins take the union, and loops
run to a fixed point.

A barrier goes as late as it can, but outside the loops and branches that only the later access is
in. Stores followed by loads come first, since with the flow of data they order most of the rest.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from functools import lru_cache, reduce
from operator import and_, or_
from typing import NamedTuple, TypeVar

from ptosched.ir.ops import Block, Op, Value
from ptosched.passes.sync.conflicts import Neighbours
from ptosched.pto.analysis.dependences import Access, Lag, may_meet
from ptosched.pto.analysis.pointers import Addresses
from ptosched.pto.pipes import mem_bars
from ptosched.pto.pipes.kernel import Kernel, function_of
from ptosched.pto.pipes.mem_bars import CLASSES, MEM_BAR, SCALAR, STORES, Ordering
from ptosched.pto.pipes.outline import highest_first
from ptosched.pto.semantics.control import Loop, handed_on, loop_of
from ptosched.pto.syntax.rewriter import Rewriter

_CHOICES = ("scf.if", "scf.index_switch", "scf.execute_region")
_MAX_REFUTED = 512
_PRUNING_BUDGET = 100_000
"""Ops walked in trying whether barriers can go."""
_ISSUED = "issued"

Trial = TypeVar("Trial")


class Hazard(NamedTuple):
    earlier: Op
    later: Op
    loop: Op | None
    """The one that carries it."""


def place_mem_bars(kernel: Kernel, scope: Op, rewriter: Rewriter) -> int:
    """Returns how many it adds."""
    accesses = _Accesses(kernel, scope)
    added: dict[Op, list[Ordering]] = defaultdict(list)
    rounds: list[Callable[[str, str], bool]] = [
        lambda first, then: then not in STORES,
        lambda first, then: first not in STORES,
        lambda first, then: True,
    ]
    for mends in rounds:
        if not _Walk(accesses, added, mends=mends).hazards:
            break
    placed = [(op, ordering) for op, orderings in added.items() for ordering in orderings]
    for op, ordering in accesses.affordable(placed):
        added[op].remove(ordering)
        if _Walk(accesses, added).hazards:
            added[op].append(ordering)
    barriers = [(op, kind) for op in added for kind in mem_bars.weakest_kinds(added[op])]
    for op, kind in barriers:
        rewriter.before(op).op(mem_bars.mem_bar_text(kind))
    return len(barriers)


def unordered_accesses(kernel: Kernel, scope: Op) -> list[Hazard]:
    """For each access that may pass one with which it shares a byte, the latest such one."""
    return list(_Walk(_Accesses(kernel, scope), {}).hazards.values())


def needless_mem_bars(kernel: Kernel, scope: Op) -> list[Op]:
    """They can all go together. None are named while anything is unordered or not understood."""
    barriers = [op for op in scope.walk() if op.name == MEM_BAR]
    if not barriers:
        return []
    accesses, needless = _Accesses(kernel, scope), set[Op]()
    workers = (op for op in scope.walk() if kernel.work(op).steps)
    if any(op not in accesses.numbers for op in workers) or _Walk(accesses, {}).hazards:
        return []
    for barrier in accesses.affordable(barriers[::-1]):
        if not _Walk(accesses, {}, without={barrier, *needless}).hazards:
            needless.add(barrier)
    return [barrier for barrier in barriers if barrier in needless]


@lru_cache(maxsize=1)
def _addresses(kernel: Kernel, function: Op) -> Addresses:
    """The scopes of a function come one after another."""
    return Addresses(kernel, function)


class _Around(NamedTuple):
    op: Op


class _Accesses:
    """The loads and stores of one scope. Bit `n + count * depth` is access n in an earlier trip
    of the loop at that depth around it."""

    def __init__(self, kernel: Kernel, scope: Op) -> None:
        self.kernel, self.scope = kernel, scope
        walked = list(scope.walk())
        self._size = len(walked)
        found = {op: kind for op in walked if (kind := mem_bars.access_class(kernel, op))}
        self.ops, self.classes = list(found), list(found.values())
        self.numbers = {op: number for number, op in enumerate(self.ops)}
        self.inside: dict[Op, int] = defaultdict(int)
        self.loops: list[list[Op]] = []
        self._of_class = dict.fromkeys(CLASSES, 0)
        for number, op in enumerate(self.ops):
            around = [outer for outer in op.ancestors() if outer.start > scope.start]
            self.loops.append([outer for outer in reversed(around) if outer.name not in _CHOICES])
            self._of_class[self.classes[number]] |= 1 << number
            for outer in around:
                self.inside[outer] |= 1 << number
        self._depth = max(map(len, self.loops), default=0)
        addresses = _addresses(kernel, function_of(scope))
        self._touched = [
            [
                Access(region, use.writes)
                for step in kernel.work(op).steps
                for use in step.uses
                for region in addresses.touched(use, repeated=False)
            ]
            for op in self.ops
        ]
        self._neighbours = Neighbours(self._touched)
        self._answers: dict[tuple[int, int, Op | None], bool] = {}

    def affordable(self, trials: list[Trial]) -> list[Trial]:
        return trials[: _PRUNING_BUDGET // max(self._size, 1)]

    def aged(self, bits: int, loop: Op, depth: int) -> int:
        """The same accesses, once the loop has gone on to its next trip."""
        count, older = len(self.ops), 0
        for level in (0, *range(depth + 1, self._depth + 1)):
            own = bits >> level * count & self.inside[loop]
            bits ^= own << level * count
            older |= own
        return bits | older << depth * count

    def hazard(self, later: int, unfinished: int, first: str) -> Hazard | None:
        """With the latest unfinished access of the class `first` that may share a byte."""
        near = self._neighbours.of(later) & self._of_class[first]
        for depth in (0, *range(self._depth, 0, -1)) if near else ():
            candidates = highest_first(unfinished >> depth * len(self.ops) & near)
            for refuted, earlier in enumerate(candidates):
                loop = self.loops[earlier][depth - 1] if depth else None
                loop = loop if loop in self.loops[later] else None
                if refuted >= _MAX_REFUTED or self._meet(earlier, later, loop):
                    return Hazard(self.ops[earlier], self.ops[later], loop)
        return None

    def _meet(self, earlier: int, later: int, loop: Op | None) -> bool:
        key = earlier, later, loop
        if key not in self._answers:
            lag = Lag(_Around(loop), 1, or_more=True) if loop else None
            pairs = ((a, b) for a in self._touched[earlier] for b in self._touched[later])
            self._answers[key] = not mem_bars.is_one_stream(
                self.kernel.module, self.ops[earlier], self.ops[later], loop
            ) and any(may_meet(a.place, b.place, lag) for a, b in pairs)
        return self._answers[key]


State = dict[object, int]
"""By class, what may be unfinished when such an access starts; by ("after", class), once all such
accesses have finished; by _ISSUED, all that may have run; and by a carried value, when it is ready.
"""


class _BarrierWantedError(Exception):
    def __init__(self, before: Op, ordering: Ordering) -> None:
        self.before, self.ordering = before, ordering


class _Walk:
    """Takes the barriers in `added` to stand before their ops, and adds one for each hazard
    between two classes that it `mends`."""

    def __init__(
        self,
        accesses: _Accesses,
        added: dict[Op, list[Ordering]],
        without: Collection[Op] = (),
        mends: Callable[[str, str], bool] = lambda first, then: False,
    ) -> None:
        self.hazards: dict[Op, Hazard] = {}
        self._accesses, self._kernel = accesses, accesses.kernel
        self._added, self._without, self._mends = added, without, mends
        self._ready: dict[Value, int] = {}
        self._heads: dict[Op, State] = {}
        keys: list[object] = [_ISSUED, *CLASSES, *(("after", kind) for kind in CLASSES)]
        for block in accesses.scope.blocks() if accesses.ops else ():
            self._block(block, dict.fromkeys(keys, 0), 0)

    def _block(self, block: Block, state: State, depth: int) -> State:
        for op in block.ops:
            while True:
                try:
                    state = self._op(op, _ordered(state, self._added.get(op, ())), depth)
                    break
                except _BarrierWantedError as wanted:
                    if wanted.before is not op:
                        raise
                    self._added[op].append(wanted.ordering)
                    self._heads.clear()
        return state

    def _op(self, op: Op, state: State, depth: int) -> State:
        if op.name == MEM_BAR and op not in self._without:
            return _ordered(state, mem_bars.orderings(self._kernel.module, op))
        if op.name in _CHOICES:
            return self._choice(op, state, depth)
        if op.regions:
            return self._loop(op, state, depth + 1)
        unfinished = reduce(and_, (self._ready.get(value, -1) for value in op.operands), -1)
        number = self._accesses.numbers.get(op)
        if number is None:
            self._ready.update(dict.fromkeys(op.results, unfinished))
            return state
        return self._access(number, state, unfinished)

    def _access(self, number: int, state: State, unfinished: int) -> State:
        op, kind = self._accesses.ops[number], self._accesses.classes[number]
        unfinished &= state[kind]
        if kind in SCALAR:
            unfinished &= state["after", SCALAR[0]] & state["after", SCALAR[1]]
        for first in (first for first in CLASSES if mem_bars.may_pass(first, kind)):
            if hazard := self._accesses.hazard(number, unfinished, first):
                if self._mends(first, kind):
                    raise _BarrierWantedError(_latest_cut(hazard), (first, kind))
                self.hazards.setdefault(op, hazard)
        after = {key: bits | 1 << number for key, bits in state.items()}
        after["after", kind] = state["after", kind] & unfinished
        if kind not in STORES:
            loaded = (value for value in op.results if not self._kernel.handle(value))
            self._ready.update(dict.fromkeys(loaded, unfinished | ~after[_ISSUED]))
        return after

    def _choice(self, op: Op, state: State, depth: int) -> State:
        ends = [
            self._handing(self._block(block, state, depth), op.results, handed_on(block))
            for block in op.blocks()
        ]
        if op.name == "scf.if" and len(ends) < 2:
            ends.append(self._handing(state, op.results, ()))
        return self._receiving(_joined(ends or [state]), op.results, op.results)

    def _loop(self, op: Op, entry: State, depth: int) -> State:
        """The blocks of any op but an `scf.for` may run in any order, and any number of times."""
        loop = loop_of(op)
        carried, initial, yielded = _carried_values(loop)
        trips = self._kernel.constants.trip_count(loop) if loop else None
        first = self._handing(entry, carried, initial)
        head = _joined([first, self._heads.get(op, first)])
        while True:
            start = self._receiving(head, carried, carried)
            ends = [self._block(block, start, depth) for block in op.blocks()]
            end = self._handing(_joined(ends or [start]), carried, yielded)
            aged = {key: self._accesses.aged(bits, op, depth) for key, bits in end.items()}
            again = _joined([head, aged])
            if again == head or trips == 1:
                break
            head = again
        self._heads[op] = head
        last = end if trips else _joined([first, end])
        return self._receiving(last, carried, op.results)

    def _handing(self, state: State, keys: list[Value], values: Iterable[Value]) -> State:
        """The state, with the values under these keys, so that it can be joined and aged."""
        ready = dict(zip(keys, (self._ready.get(value, -1) for value in values), strict=False))
        return {**state, **{key: ready.get(key, -1) & state[_ISSUED] for key in keys}}

    def _receiving(self, state: State, keys: list[Value], values: list[Value]) -> State:
        for key, value in zip(keys, values, strict=False):
            self._ready[value] = state.get(key, -1) | ~state[_ISSUED]
        return {key: bits for key, bits in state.items() if not isinstance(key, Value)}


def _carried_values(loop: Loop | None) -> tuple[list[Value], list[Value], list[Value]]:
    return (loop.carried, loop.initial, loop.yielded) if loop else ([], [], [])


def _ordered(state: State, orderings: Iterable[Ordering]) -> State:
    for first, then in orderings:
        state = {**state, then: state[then] & state["after", first]}
    return state


def _joined(states: list[State]) -> State:
    return {key: reduce(or_, (state[key] for state in states)) for key in states[0]}


def _latest_cut(hazard: Hazard) -> Op:
    """The op that holds the later access, in the innermost block that the hazard runs through."""
    holders = {outer.block for outer in (hazard.earlier, *hazard.earlier.ancestors())}
    outwards = (hazard.later, *hazard.later.ancestors())
    if hazard.loop:
        return next(op for op in outwards if op.parent is hazard.loop)
    return next(op for op in outwards if op.block in holders)
