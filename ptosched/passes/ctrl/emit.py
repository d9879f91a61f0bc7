"""Building the reads and writes that a placement asks for."""

from collections.abc import Iterator, Sequence
from functools import reduce

from ptosched.ir.ops import Block, Op, Value
from ptosched.passes.ctrl.conditions import ALWAYS, Condition, Runs
from ptosched.passes.ctrl.placement import Given, Read, Site, Test, Write
from ptosched.pto.semantics.guards import RegisterOps, word_constant
from ptosched.pto.semantics.registers import WORD_TYPE, Override
from ptosched.pto.syntax.rewriter import Builder, NewValue, Rewriter


class Emitter:
    """For one sealed block."""

    def __init__(self, rewriter: Rewriter, ops: RegisterOps) -> None:
        self._rewriter = rewriter
        self._ops = ops
        self._stem = ops.register.name.lower()
        self._reads: dict[Read, NewValue] = {}
        self._words: dict[tuple[Read | Given, Override], NewValue] = {}
        self._conditions: dict[tuple[Block, Condition], NewValue] = {}

    def emit(self, steps: Sequence[Read | Write]) -> None:
        pending = list(reversed(steps))
        while pending:
            step = pending.pop()
            following = pending[-1] if pending else None
            if isinstance(step, Write):
                self._write(step)
            elif step.test == Test():
                self._reads[step] = self._ops.read(self._at(step.site), self._stem)
            elif isinstance(following, Write) and _share_a_test(step, following):
                self._tested_read(step, following)
                pending.pop()
            else:
                self._tested_read(step, None)

    def _at(self, site: Site) -> Builder:
        return self._rewriter.before(site) if isinstance(site, Op) else self._rewriter.at_end(site)

    def _write(self, write: Write) -> None:
        plain, key = write.plain, (write.plain, write.word)
        if key not in self._words:
            # Computed once, outside every loop and branch that the plain word is outside.
            block = plain.block if isinstance(plain, Given) else _block_of(plain.site)
            site = next(step for step in _path(write.site) if _block_of(step) is block)
            self._words[key] = self._compute(self._at(site), self._value(plain), write.word)
        builder = self._at(write.site)
        if write.test != Test():
            builder = builder.branch(self._test(write.site, write.test))
        self._ops.write(builder, self._words[key])

    def _tested_read(self, read: Read, write: Write | None) -> None:
        builder, test = self._at(read.site), self._test(read.site, read.test)
        earlier = self._value(read.earlier) if read.earlier else word_constant(builder, 0, "unread")
        self._reads[read], then, otherwise = builder.choice(test, WORD_TYPE, self._stem)
        word = self._ops.read(then, f"{self._stem}_read")
        if write:
            self._ops.write(then, self._compute(then, word, write.word))
        then.yields([word])
        otherwise.yields([earlier])

    def _value(self, plain: Read | Given) -> NewValue:
        if isinstance(plain, Given):
            return NewValue(plain.value.name, WORD_TYPE)
        return self._reads[plain]

    def _compute(self, builder: Builder, word: NewValue, override: Override) -> NewValue:
        """At most one op clears bits, and one sets them."""
        register, stem = self._ops.register, f"{self._stem}_mode"
        ones = override.required
        zeros = override.controlled & ~ones
        for bits, bit_op, mask_op, mask in (
            (zeros, register.clear_bit, "andi", ~zeros),
            (ones, register.set_bit, "ori", ones),
        ):
            if bits.bit_count() == 1:
                position = word_constant(builder, bits.bit_length() - 1, f"{self._stem}_bit")
                word = self._ops.bit_op(builder, bit_op, word, position, stem)
            elif bits:
                constant = word_constant(builder, mask, f"{self._stem}_mask")
                word = builder.arith(mask_op, word, constant, stem)
        return word

    def _test(self, site: Site, test: Test) -> NewValue:
        holds = self._condition(site, test.when)
        if not test.unless:
            return holds
        already = self._condition(site, test.unless)
        return self._at(site).compare("ugt", holds, already, "runs_first")

    def _condition(self, site: Site, condition: Condition) -> NewValue:
        """An i1 for the condition. One that an earlier access has made is used again."""
        assert condition != ALWAYS
        for block in map(_block_of, _path(site)):
            if made := self._conditions.get((block, condition)):
                return made
        builder = self._at(site)
        if len(condition) > 1:
            parts = [self._condition(site, (group,)) for group in condition]
            made = reduce(lambda a, b: builder.arith("ori", a, b, "any_runs"), parts)
        elif len(condition[0]) > 1:
            parts = [self._condition(site, ((runs,),)) for runs in condition[0]]
            made = reduce(lambda a, b: builder.arith("andi", a, b, "all_run"), parts)
        else:
            made = _compare_bounds(builder, condition[0][0], site)
        self._conditions[_block_of(site), condition] = made
        return made


def _share_a_test(read: Read, write: Write) -> bool:
    return (read.site, read.test) == (write.site, write.test)


def _compare_bounds(builder: Builder, runs: Runs, site: Site) -> NewValue:
    lower, upper = (
        builder.constant(bound, runs.type, "bound")
        if isinstance(bound, int) and not _sees(site, value)
        else NewValue(value.name, runs.type)
        for bound, value in ((runs.lower, runs.loop.lower), (runs.upper, runs.loop.upper))
    )
    return builder.compare("ult" if runs.unsigned else "slt", lower, upper, "runs")


def _path(site: Site) -> Iterator[Site]:
    """The site, and then the ops around it."""
    yield site
    if site.parent:
        yield site.parent
        yield from site.parent.ancestors()


def _block_of(site: Site) -> Block:
    return site.block if isinstance(site, Op) else site


def _sees(site: Site, value: Value) -> bool:
    step = next((step for step in _path(site) if _block_of(step) is value.block), None)
    if step is None:
        return False
    return isinstance(step, Block) or value.op is None or value.op.start < step.start
