"""Running a function on symbols.

What may not move is made part of the terms. An op's term has the last writers of the hidden
registers that it reads. An access's has its epoch: the last op that no access may cross. An op
that stays in place has all of that, and begins a new epoch.
"""

import math
import re
from collections import ChainMap, Counter, defaultdict
from collections.abc import Mapping, MutableMapping, Sequence
from functools import lru_cache
from typing import Self

from ptosched.check.vector.faults import BadUnrolling, Fault, OtherInput
from ptosched.check.vector.overlap import Epoch, displaced, touch
from ptosched.check.vector.terms import Terms
from ptosched.ir.affine import Affine, Interval
from ptosched.ir.ops import Block, Op, Value
from ptosched.pto.semantics import arithmetic
from ptosched.pto.semantics.control import Loop, loop_of
from ptosched.pto.semantics.ops import offset_unit
from ptosched.pto.syntax import spelling
from ptosched.pto.syntax.module import Module, OpId

_NO_MEANING = re.compile(r",\s*ptosched\.copy = \d+ : i32|ptosched\.copy = \d+ : i32,?|\s+")
_INTEGER_WORDS = re.compile(r"nsw|nuw|exact")
_POINTER_CASTS = ("pto.castptr", "pto.inttoptr", "pto.ptrtoint")


class Mismatch(Exception):
    def __init__(self, fault: Fault) -> None:
        self.fault = fault


@lru_cache(maxsize=4096)
def _meaning(shape: str) -> str:
    return _NO_MEANING.sub("", shape).replace("{}", "")


class Replay:
    """With `expected`, an op whose term that replay has not made is a mismatch."""

    def __init__(
        self,
        module: Module,
        terms: Terms,
        factors: Mapping[OpId, int],
        expected: "Replay | None" = None,
    ) -> None:
        self._module, self._terms, self._factors = module, terms, factors
        self._known = len(terms) if expected else math.inf
        self.ops: dict[int, Op] = {}
        self.epochs: defaultdict[int, Epoch] = defaultdict(Epoch)
        self._values: MutableMapping[Value, int] = {}
        self._growths_of: dict[Op, list[int | None]] = {}
        self._repeats: Counter[int] = Counter()
        self._writers: dict[str, int] = {}
        self._epoch = self._effect = self._fixed = terms.of("entry")

    def run(self, function: Op) -> Self:
        self._op(function)
        return self

    def _value(self, value: Value) -> int:
        if value not in self._values:  # from outside the function, or from a block further on
            name = self._terms.of("named", value.name)
            self._values[value] = self._terms.value(name, 0, self._module.type_of(value))
        return self._values[value]

    def _op(self, op: Op) -> None:
        facts, operands = self._module.facts(op), list(map(self._value, op.operands))
        if loop := loop_of(op):
            results = self._for(loop, operands)
        elif facts.role == "structural" and (integer := self._integer(op, operands)) is not None:
            results = [self._record(op, integer)]
        else:
            stays = op.regions or facts.role not in ("schedulable", "structural")
            term = (self._fix if stays or facts.order == "pinned" else self._move)(op, operands)
            for number, block in enumerate(op.blocks()):
                self._enter(term, number, block.arguments)
                self._run(block.ops)
                self._end_block(op, [])
            results = self._results(op, term)
            self._follow_pointer(op, operands, results)
        self._values.update(zip(op.results, results, strict=False))

    def _run(self, ops: Sequence[Op]) -> None:
        for op in ops:
            self._op(op)

    def _record(self, op: Op, term: int) -> int:
        if term >= self._known:
            raise Mismatch(OtherInput(self._module, op))
        self.ops.setdefault(term, op)
        return term

    def _results(self, op: Op, term: int) -> list[int]:
        return [self._terms.value(term, v.index, self._module.type_of(v)) for v in op.results]

    def _integer(self, op: Op, operands: list[int]) -> int | None:
        name = arithmetic.operation(op.name)
        if len(op.results) != 1 or not (name == "constant" or name in arithmetic.FOLDED):
            return None
        header, written = self._module.shape(op), self._module.type_of(op.results[0])
        if name == "constant":
            if not written and header.strip() in ("true", "false"):
                written = "i1"
            number = arithmetic.literal(header) if spelling.integer_bits(written) else None
            return None if number is None else self._terms.constant(number, written)
        words = header if name == "cmpi" else " ".join(_INTEGER_WORDS.findall(header))
        is_integer = spelling.integer_bits(written)
        return self._terms.integer(name, words, operands, written) if is_integer else None

    def _move(self, op: Op, operands: list[int]) -> int:
        """An op that a schedule may move. Returns the term that its results are made by."""
        module, terms, facts = self._module, self._terms, self._module.facts(op)
        read = [
            self._writers.get(name, self._fixed) for kind, name in facts.state if kind != "write"
        ]
        is_fence = facts.order == "fence"
        is_effect = is_fence or (facts.state and not facts.pure)
        context = (
            not facts.pure and self._fixed,
            bool(facts.memory or is_fence) and self._epoch,
            is_effect and self._effect,
        )
        term = what = terms.of(
            op.name, _meaning(module.shape(op)), *operands, "in", *read, *context
        )
        if not facts.pure:
            self._repeats[what] += 1
            term = terms.of(what, "repeat", self._repeats[what])
        self._record(op, term)
        written = (name for kind, name in facts.state if kind in ("write", "clobber"))
        self._writers.update(dict.fromkeys(written, term))
        self._effect = term if is_effect else self._effect
        if is_fence or (facts.memory and (facts.order or spelling.is_volatile(module.header(op)))):
            self._epoch = term
        elif facts.memory:
            epoch, access = self.epochs[self._epoch], touch(module, op, term, operands, terms)
            what = term if access.writes else terms.of(what, "sees", epoch.version(what, access))
            epoch.add(access)
        return what

    def _fix(self, op: Op, operands: Sequence[int], what: str = "") -> int:
        """An op that nothing with an effect crosses. It sees all hidden registers."""
        state = self._fixed, self._epoch, self._effect, *sorted(self._writers.items())
        what = what or _meaning(self._module.shape(op))
        term = self._record(op, self._terms.of(op.name, what, *operands, "in", *state))
        self._epoch = self._effect = self._fixed = term
        self._writers = {}
        return term

    def _enter(self, term: int, number: int, arguments: Sequence[Value]) -> list[int]:
        made = [
            self._terms.value(term, ("argument", number, value.index), self._module.type_of(value))
            for value in arguments
        ]
        self._values.update(zip(arguments, made, strict=True))
        return made

    def _end_block(self, op: Op, yielded: Sequence[int]) -> None:
        self._fix(op, yielded, "end")

    def _follow_pointer(self, op: Op, operands: list[int], results: list[int]) -> None:
        terms, facts = self._terms, self._module.facts(op)
        if op.name in _POINTER_CASTS and len(operands) == len(results) == 1:
            ends = [terms.types[term] for term in (*operands, *results)]
            spaces = {pointer.space for end in ends if (pointer := spelling.pointer_type(end))}
            whole = (
                spelling.is_flat(e) if spelling.pointer_type(e) else spelling.integer_bits(e) == 64
                for e in ends
            )
            if len(spaces) == 1 and all(whole):
                terms.set_form(results[0], terms.form(operands[0]))
        elif facts.footprint or op.name == "pto.addptr":
            for result in results:
                if spelling.pointer_type(terms.types[result]):
                    unit = offset_unit(self._module, op)
                    terms.set_form(result, displaced(terms, operands, unit))

    def _for(self, loop: Loop, operands: list[int]) -> list[int]:
        """The loop, or what unrolling it by the claimed factor has to give."""
        terms, (lower, upper, step, *carried) = self._terms, operands
        factor = self._factors.get(self._module.id(loop.op), 1) if self._factors else 1
        if factor == 1:
            return self._loop(loop, [lower, upper, step], carried, [None])
        kind, bits = self._module.type_of(loop.counter), terms.bits(step) or 64
        first, stride, trips = (
            terms.form(lower).value,
            terms.form(step).value or 0,
            self._trips(loop, operands),
        )
        end = (first or 0) + (trips or 0) * stride
        if stride <= 0 or self._is_unsigned(loop) or max(stride * factor, end) >> bits - 1 > 0:
            raise Mismatch(BadUnrolling(self._module, loop.op))
        offsets = [terms.constant(n * stride, kind) if n else None for n in range(factor)]
        long_step = terms.constant(factor * stride, kind)
        if first is None or trips is None:
            # Modulo 2**bits the span is exact, so `split` is whole long steps above `lower`.
            top = terms.integer("maxsi", "", [upper, lower], kind)
            span = terms.integer("subi", "", [top, lower], kind)
            rest = terms.integer("remui", "", [span, long_step], kind)
            split = terms.integer("subi", "", [top, rest], kind)
            carried = self._loop(loop, [lower, split, long_step], carried, offsets)
            return self._loop(loop, [split, upper, step], carried, [None])
        done = trips - trips % factor if trips >= 2 * factor else 0
        if done:
            split = terms.constant(first + done * stride, kind)
            carried = self._loop(loop, [lower, split, long_step], carried, offsets)
        for trip in range(done, trips):
            self._growths_of.clear()  # those of inner loops may depend on the counter
            carried = self._trip(loop, terms.constant(first + trip * stride, kind), carried)
        return carried

    def _loop(
        self, loop: Loop, bounds: list[int], initial: list[int], offsets: Sequence[int | None]
    ) -> list[int]:
        """A loop whose body is one trip of `loop` for each of the `offsets` from its counter."""
        terms = self._terms
        term = self._fix(loop.op, [*bounds, *initial])
        counter, *carried = self._enter(term, 0, loop.body.arguments)
        step, trips = terms.form(bounds[2]).value or 0, self._trips(loop, bounds)
        trip = Affine.unknown(
            (term, "trip"), Interval(0, math.inf if trips is None else max(trips - 1, 0))
        )
        growths: list[int | None] = [None] * len(carried)
        if step > 0 and not self._is_unsigned(loop):
            terms.set_form(counter, terms.form(bounds[0]).plus(trip.times(step)))
            growths = self._growths(loop)
        results = [terms.value(term, n, terms.types[value]) for n, value in enumerate(carried)]
        for start, inside, result, growth in zip(initial, carried, results, growths, strict=True):
            if growth is not None:
                per_trip = growth * len(offsets)
                terms.advance(inside, start, trip.times(per_trip))
                if trips is not None:
                    terms.advance(result, start, Affine(trips * per_trip))
        kind, flags = terms.types[counter], "nsw" if (terms.bits(counter) or 64) < 32 else ""
        for offset in offsets:
            now = (
                counter if offset is None else terms.integer("addi", flags, [counter, offset], kind)
            )
            carried = self._trip(loop, now, carried)
        self._end_block(loop.op, carried)
        return results

    def _growths(self, loop: Loop) -> list[int | None]:
        """What one trip adds to each carried value, where that is a constant: by a trial run."""
        if loop.op not in self._growths_of:
            terms, trial = self._terms, Replay(self._module, self._terms, {})
            trial._values, trial._growths_of = ChainMap({}, self._values), self._growths_of
            trial._epoch = trial._effect = trial._fixed = terms.of("trial", loop.op)
            counter, *carried = trial._enter(trial._fixed, 0, loop.body.arguments)
            ends = trial._trip(loop, counter, carried) if carried else []
            pairs = zip(carried, ends, strict=True)
            self._growths_of[loop.op] = [terms.form(b).minus(terms.form(a)).value for a, b in pairs]
        return self._growths_of[loop.op]

    def _trip(self, loop: Loop, counter: int, carried: list[int]) -> list[int]:
        self._values.update(zip(loop.body.arguments, [counter, *carried], strict=True))
        self._run(_without_yield(loop.body))
        return list(map(self._value, loop.yielded))

    def _trips(self, loop: Loop, bounds: Sequence[int]) -> int | None:
        lower, upper, step = (self._terms.form(term).value for term in bounds[:3])
        if lower is None or upper is None or (step or 0) <= 0 or self._is_unsigned(loop):
            return None
        return max(0, (upper - lower - 1) // (step or 1) + 1)

    def _is_unsigned(self, loop: Loop) -> bool:
        return "unsigned" in self._module.shape(loop.op)


def _without_yield(block: Block) -> list[Op]:
    return block.ops[:-1] if block.ops and block.ops[-1].name == "scf.yield" else block.ops
