"""One version of a function, run on symbols: what its values and one register hold."""

import re
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from ptosched.check.ctrl.decision_trees import Cases, answer_to, choose, combine, given, leaves
from ptosched.ir.ops import Block, Op, Value
from ptosched.pto.semantics import arithmetic
from ptosched.pto.semantics.constants import Constants
from ptosched.pto.semantics.control import Loop, branch_of, yielded
from ptosched.pto.semantics.registers import Register

_ONES = 2**64 - 1
MAX_CASES = 128
_SCALAR_OPS = ("constant", "andi", "ori", "cmpi")
_CONNECTIVES = {"andi": lambda a, b: a and b, "ori": lambda a, b: a or b, "ugt": lambda a, b: a > b}


class Word(NamedTuple):
    """`symbol & kept | ones`. A number keeps no bit of any symbol. None is a word not known."""

    symbol: Hashable
    kept: int = _ONES
    ones: int = 0


def with_bits(word: Word | None, cleared: int, ones: int) -> Word | None:
    if word is None:
        return None
    kept = word.kept & ~cleared & ~ones
    return Word(word.symbol if kept else None, kept, word.ones & ~cleared | ones)


def pruned(state: Cases, limit: int, logical: Cases = None) -> Cases:
    """Keeps the work linear: of too many cases, only those that need no restore stay known."""
    if sum(1 for _ in leaves(state)) <= limit:
        return state
    return combine(lambda w: w if w and w in (logical, Word(w.symbol)) else None, state)


def guard_numbers(header: str) -> tuple[int, int]:
    """The controlled and the required bits of a guard that has passed the verifier."""

    def number(key: str) -> int:
        found = re.search(rf"(?<![\w.]){key}_bits\W+?(-?)(?:0x([0-9a-fA-F]+)|(\d+))", header)
        assert found
        return int(found[1] + (found[2] or found[3]), 16 if found[2] else 10) & _ONES

    return number("controlled"), number("required")


class Machine:
    """Runs accesses, guards and the scalar ops that serve them, and stops at every other op.

    `old_names` is given for the version after the pass: a branch on any other name is new.
    """

    def __init__(
        self,
        register: Register,
        constants: Constants,
        symbols: dict[Hashable, int],
        old_names: set[str] | None = None,
    ) -> None:
        self.module = constants.module
        self._register = register
        self._constants = constants
        self._symbols = symbols
        self._old_names = old_names
        self._values: dict[Value, Cases] = {}
        self._questions: dict[tuple[int | Value, int | Value, bool], int] = {}
        self._defined_at: list[list[int]] = []
        self.running: set[int] = set()
        """The questions of the loops around this point, whose answer must be yes."""
        self.state: Cases = None
        self.accesses = 0

    def stops(self, block: Block) -> Iterator[Op]:
        """Run the block, handing over each op that the pass must have left alone."""
        for op in block.ops:
            if op.name == self._register.guard:
                entry, (controlled, required) = self.state, guard_numbers(self.module.header(op))
                self.state = combine(lambda w, c=controlled, r=required: with_bits(w, c, r), entry)
                yield from self.stops(op.blocks()[0])
                self.state = entry
            elif self._is_own(op):
                self._run(op)
            elif self._is_new_branch(op):
                self._run_branch(op)
            else:
                yield op

    def value(self, value: Value) -> Cases:
        number = self._constants.constant(value)
        if number is not None and self._constants.bits(value) == 64:
            return Word(None, 0, number & _ONES)
        # A block can use a value of a block that comes later in the text.
        return given(self._values.get(value, Word(value.name)), self.running)

    def define(self, value: Value, word: Cases) -> None:
        self._values[value] = word

    def has_trips(self, loop: Loop) -> Cases:
        return self._less(loop.lower, loop.upper, self._constants.is_unsigned(loop))

    def is_asked_inside(self, question: int, op: Op) -> bool:
        """Whether the question is about a value that each trip of this loop makes anew."""
        return any(op.start <= start < op.end for start in self._defined_at[question])

    def _is_own(self, op: Op) -> bool:
        access = self._register.access(self.module, op)
        if access == "write":
            return len(op.operands) == 1
        is_bit_op = op.name in (self._register.set_bit, self._register.clear_bit)
        return access == "query" or is_bit_op or arithmetic.operation(op.name) in _SCALAR_OPS

    def _is_new_branch(self, op: Op) -> bool:
        branch = branch_of(op)
        if not branch or self._old_names is None or branch.condition.name in self._old_names:
            return False
        inside = (inner for block in op.blocks() for inner in block.ops)
        is_plain = all(self._is_own(inner) or inner.name == "scf.yield" for inner in inside)
        return is_plain and self._truth(branch.condition) is not None

    def _run(self, op: Op) -> None:
        access = self._register.access(self.module, op)
        if access:
            self.accesses += 1
        if access == "write":
            self.state = self.value(op.operands[0])
        for result in op.results:
            if access == "query":
                self.define(result, self.state)
            else:
                operands = map(self.value, op.operands)
                self.define(result, combine(lambda *words: self._compute(op, words), *operands))

    def _compute(self, op: Op, words: tuple[Word | None, ...]) -> Word | None:
        if None in words:
            return None
        name = arithmetic.operation(op.name)
        numbers = [self._constants.constant(operand) for operand in op.operands]
        if name in ("andi", "ori") and numbers[:1] != [None]:
            words, numbers = words[::-1], numbers[::-1]
        if len(words) == 2 and (number := numbers[1]) is not None:
            if name == "andi":
                return with_bits(words[0], ~number & _ONES, 0)
            if name == "ori":
                return with_bits(words[0], 0, number & _ONES)
            if name != "cmpi" and 0 <= number < 64:
                ones = 1 << number if op.name == self._register.set_bit else 0
                return with_bits(words[0], 1 << number, ones)
        term = op.name, self.module.shape(op), words
        return Word(self._symbols.setdefault(term, len(self._symbols)))

    def _run_branch(self, op: Op) -> None:
        truth = given(self._truth(op.operands[0]), self.running)
        entry = pruned(self.state, MAX_CASES)
        states, results = [entry, entry], []
        for arm, block in enumerate(op.blocks()):
            self.state = entry
            for _ in self.stops(block):
                pass
            states[arm] = self.state
            results.append([self.value(value) for value in yielded(block)])
        self.state = choose(truth, *states)
        for result, *arms in zip(op.results, *results, strict=False):
            self.define(result, choose(truth, *arms) if len(arms) == 2 else None)

    def _truth(self, value: Value) -> Cases:
        """A test made of comparisons, as a tree of booleans; None for anything else."""
        op = value.op
        if not op or len(op.operands) != 2 or not op.name.startswith("arith."):
            return None
        kind = op.name.removeprefix("arith.")
        kind = self.module.header(op).partition(",")[0].strip() if kind == "cmpi" else kind
        if kind in ("slt", "ult"):
            return self._less(op.operands[0], op.operands[1], kind == "ult")
        parts = [self._truth(operand) for operand in op.operands] if kind in _CONNECTIVES else []
        return combine(_CONNECTIVES[kind], *parts) if parts and None not in parts else None

    def _less(self, left: Value, right: Value, unsigned: bool) -> Cases:
        a, b = (self._constants.constant(side) for side in (left, right))
        if a is not None and b is not None:
            return a & _ONES < b & _ONES if unsigned else a < b
        key = left if a is None else a, right if b is None else b, unsigned
        if key not in self._questions:
            self._questions[key] = len(self._defined_at)
            self._defined_at.append([side.start for side in key if isinstance(side, Value)])
        return answer_to(self._questions[key])
