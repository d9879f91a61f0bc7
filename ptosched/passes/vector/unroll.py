"""Unrolling a loop in the text. The scheduler then interleaves the trips, as their addresses allow.

With a known count, whole groups of trips stay in a loop and the rest follow it in line; if there
is only one group, no loop is left. With a run-time count, the loop itself runs the remainder.
"""

import re
from collections.abc import Iterator, Sequence

from ptosched.ir.ops import Op, Value
from ptosched.ir.source import Edit, Source, Span
from ptosched.pto.analysis.integers import Integers
from ptosched.pto.semantics.control import Loop
from ptosched.pto.syntax.editing import Names, ends_line, extent, rename_use, renaming, spliced

MAX_FACTOR = 16
MAX_OPS = 512
"""The most schedulable ops that a loop may grow to, with its remainder."""
_FACTORS = (2, 3, 4, 8)
_COMMENT = re.compile(r"//[^\r\n]*")
_Pieces = list[str | Span]


def obstacle(integers: Integers, loop: Loop) -> str | None:
    """Why the loop cannot be unrolled, if it cannot."""
    module = integers.module
    for op in _body(loop):
        if op.regions or module.facts(op).role not in ("schedulable", "structural"):
            return f"nothing moves across the '{op.name}' on line {module.line(op)}"
    if (integers.constant(loop.step) or 0) <= 0:
        return "its step is not a positive constant"
    if integers.is_unsigned(loop) or re.search(r"\{\s*[^\s}]", module.shape(loop.op)):
        return "it has attributes, which may not hold for the unrolled loop"
    if not factors(integers, loop):
        return f"it has too few trips, or would grow past {MAX_OPS} ops"
    return None


def factors(integers: Integers, loop: Loop) -> list[int]:
    """Those worth trying, smallest first. The trip count as a factor leaves no loop."""
    size = sum(integers.module.facts(op).role == "schedulable" for op in _body(loop))
    trips, step = integers.trip_count(loop), integers.constant(loop.step) or 0
    limit = 1 << (integers.bits(loop.counter) or 64) - 1
    if trips is None:
        copies = {factor: factor + 1 for factor in _FACTORS[:3]}
    elif (integers.constant(loop.lower) or 0) + trips * step >= limit:
        return []
    else:
        copies = {factor: factor + trips % factor for factor in _FACTORS if trips >= 2 * factor}
        copies |= {trips: trips} if 2 <= trips <= MAX_FACTOR else {}
    return [f for f, count in copies.items() if 0 < count * size <= MAX_OPS and f * step < limit]


def unrolled(integers: Integers, loop: Loop, factor: int, scope: Op, names: Names) -> Source:
    unroller = _Unroller(integers, loop, factor, names)
    trips, source = integers.trip_count(loop), integers.module.source
    results = unroller.with_run_time_count() if trips is None else unroller.with_count(trips)
    renamed = dict(zip(loop.op.results, results, strict=False))
    uses = [
        rename_use(source, op, position, renamed[value])
        for op in scope.walk()
        for position, value in enumerate(op.operands)
        if value in renamed
    ]
    pieces = _joined(unroller.lines, source.newline + source.indent(loop.op.start))
    if not ends_line(source, loop.op.end):
        pieces.append(source.newline)  # the last line may end in a comment
    return source.rewritten([Edit(loop.op.start, loop.op.end, pieces[1:]), *uses])


def _body(loop: Loop) -> list[Op]:
    return [op for op in loop.body.ops if op.name != "scf.yield"]


def _joined(lines: Sequence[_Pieces], gap: str) -> _Pieces:
    return [piece for line in lines for piece in (gap, *line)]


class _Unroller:
    """`lines` take the loop's place. The two `with_` methods return what stands for its results."""

    def __init__(self, integers: Integers, loop: Loop, factor: int, names: Names) -> None:
        self._integers, self._loop, self._factor, self._names = integers, loop, factor, names
        module = integers.module
        self._source = module.source
        self._type = module.type_of(loop.counter)
        self._step = integers.constant(loop.step) or 0
        self._ops = _body(loop)
        self._uses_counter = any(loop.counter in op.operands for op in loop.body.ops)
        # ptoas would merge the copies of a pure op that is the same on every trip.
        self._invariant: set[Op] = set()
        for op in self._ops:
            facts = module.facts(op)
            outside = (v.block is not loop.body or v.op in self._invariant for v in op.operands)
            if facts.pure and not facts.state and all(outside):
                self._invariant.add(op)
        self.lines: list[_Pieces] = []

    def with_count(self, trips: int) -> list[str]:
        loop, first = self._loop, self._integers.constant(self._loop.lower) or 0
        done = trips - trips % self._factor if trips >= 2 * self._factor else 0
        carried = [value.name for value in loop.initial]
        if done:
            upper = self._constant(first + done * self._step)
            carried = self._main_loop(upper, self._constant(self._factor * self._step))
        renamed: dict[Value, str] = {}
        for trip in range(done, trips):
            counter = self._constant(first + trip * self._step) if self._uses_counter else ""
            renamed.update(zip(loop.body.arguments, [counter, *carried], strict=True))
            lines = self._copy(renamed, f"_t{trip}", with_invariants=trip == done)
            self.lines += self._with_comments(lines) if trip == 0 else lines
            carried = [renamed.get(value, value.name) for value in loop.yielded]
        return carried

    def with_run_time_count(self) -> list[str]:
        loop, lower = self._loop, self._loop.lower.name
        step = self._constant(self._factor * self._step)
        top = self._arith("%top", f"maxsi {loop.upper.name}, {lower}")
        span = self._arith("%span", f"subi {top}, {lower}")
        rest = self._arith("%rest", f"remui {span}, {step}")
        split = self._arith("%split", f"subi {top}, {rest}")
        starts = {0: split, **dict(enumerate(self._main_loop(split, step), 3))}
        edits = [rename_use(self._source, loop.op, *start) for start in starts.items()]
        self.lines.append(spliced(Span(loop.op.start, loop.op.end), edits))
        return []

    def _main_loop(self, upper: str, step: str) -> list[str]:
        """The loop as written, for its first trip of each group, with the others added."""
        loop, source = self._loop, self._source
        # Without the flag, an address that is worked out from a narrow counter could wrap.
        flag = " overflow<nsw>" if (self._integers.bits(loop.counter) or 64) < 32 else ""
        added: list[_Pieces] = []
        renamed: dict[Value, str] = {}
        for trip in range(1, self._factor):
            carried = [renamed.get(value, value.name) for value in loop.yielded]
            renamed.update(zip(loop.carried, carried, strict=True))
            if self._uses_counter:
                total = f"addi {loop.counter.name}, {self._constant(trip * self._step)}{flag}"
                renamed[loop.counter] = self._arith(f"{loop.counter.name}_u{trip}", total, added)
            added += self._copy(renamed, f"_u{trip}", with_invariants=False)
        last = self._ops[-1]
        end, gap = extent(source, last).end, source.newline + source.indent(last.start)
        edits = [Edit(end, end, _joined(added, gap))]
        edits += [rename_use(source, loop.op, 1, upper), rename_use(source, loop.op, 2, step)]
        edits += [
            rename_use(source, loop.body.ops[-1], position, renamed[value])
            for position, value in enumerate(loop.yielded)
            if value in renamed
        ]
        count = len(loop.carried)
        name = self._names.fresh("%unrolled") if count else ""
        head = f"{name}:{count} = " if count > 1 else f"{name} = " * count
        self.lines.append([head, *spliced(Span(loop.op.name_start, loop.op.end), edits)])
        return [f"{name}#{index}" for index in range(count)] if count > 1 else [name] * count

    def _copy(self, renamed: dict[Value, str], suffix: str, with_invariants: bool) -> list[_Pieces]:
        return [
            spliced(
                Span(op.start, op.end), renaming(self._source, op, renamed, self._names, suffix)
            )
            for op in self._ops
            if with_invariants or op not in self._invariant
        ]

    def _with_comments(self, lines: list[_Pieces]) -> Iterator[_Pieces]:
        """The copies of all ops of the body, among the comments that the body has."""
        source, cursor = self._source, self._loop.op.regions[0].start
        for op, line in zip(self._ops, lines, strict=True):
            yield from ([text] for text in _COMMENT.findall(source.text, cursor, op.start))
            cursor = extent(source, op).end
            yield [*line, Span(op.end, cursor)]
        yield from ([text] for text in _COMMENT.findall(source.text, cursor, self._loop.op.end))

    def _constant(self, number: int) -> str:
        suffix = "" if self._type == "index" else f"_{self._type}"
        return self._arith(f"%c{number}{suffix}", f"constant {number}")

    def _arith(self, stem: str, text: str, lines: list[_Pieces] | None = None) -> str:
        name = self._names.fresh(stem)
        (self.lines if lines is None else lines).append([f"{name} = arith.{text} : {self._type}"])
        return name
