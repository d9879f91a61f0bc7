"""The text of the reads and writes that a placement asks for."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import reduce

from ptosched.ir.ops import Block, Op, Value
from ptosched.ir.source import Edit
from ptosched.passes.ctrl.conditions import ALWAYS, Condition, Runs
from ptosched.passes.ctrl.placement import Given, Read, Site, Test, Write
from ptosched.passes.ctrl.registers import WORD_TYPE, Override, Register
from ptosched.passes.ctrl.scalars import Scalars
from ptosched.pto.syntax import editing
from ptosched.pto.syntax.module import Module


class Lowering:
    """For one sealed block. With `generic`, the register's own ops are in MLIR's generic form."""

    def __init__(
        self, module: Module, register: Register, names: editing.Names, generic: bool
    ) -> None:
        self._module = module
        self._register = register
        self._names = names
        self._generic = generic
        self._stem = register.name.lower()
        self._added: dict[Site, Scalars] = defaultdict(lambda: Scalars(names))
        self._reads: dict[Read, str] = {}
        self._words: dict[tuple[Read | Given, Override], str] = {}
        self._conditions: dict[tuple[Block, Condition], str] = {}

    def edits(self, steps: Sequence[Read | Write]) -> list[Edit]:
        pending = list(reversed(steps))
        while pending:
            step = pending.pop()
            if isinstance(step, Write):
                self._add_write(step)
            elif step.test == Test():
                self._reads[step] = self._read(self._added[step.site], self._stem)
            else:
                write = pending[-1] if pending and isinstance(pending[-1], Write) else None
                shares_test = write and (write.site, write.test) == (step.site, step.test)
                self._add_tested_read(step, write if shares_test else None)
                del pending[len(pending) - bool(shares_test) :]
        return [self._insertion(site, added.lines) for site, added in self._added.items()]

    def _insertion(self, site: Site, lines: list[str]) -> Edit:
        if isinstance(site, Op):
            return editing.insert_before(self._module.source, site, lines)
        terminated = bool(site.ops) and self._module.facts(site.ops[-1]).terminates
        return editing.insert_at_end(self._module.source, site, lines, terminated)

    def _add_write(self, write: Write) -> None:
        plain, key = write.plain, (write.plain, write.word)
        if key not in self._words:
            # Computed once, outside every loop and branch that the plain word is outside.
            block = plain.block if isinstance(plain, Given) else _block_of(plain.site)
            site = next(step for step in _path(write.site) if _block_of(step) is block)
            self._words[key] = self._compute(self._added[site], self._name(plain), write.word)
        lines = [self._write(self._words[key])]
        if write.test != Test():
            test = self._test(write.site, write.test)
            lines = [f"scf.if {test} {{", *self._indented(write.site, lines), "}"]
        self._added[write.site].lines += lines

    def _add_tested_read(self, read: Read, write: Write | None) -> None:
        scalars, inside = self._added[read.site], Scalars(self._names)
        test = self._test(read.site, read.test)
        earlier = self._name(read.earlier) if read.earlier else scalars.constant("unread", 0)
        name = self._read(inside, f"{self._stem}_read")
        if write:
            inside.lines.append(self._write(self._compute(inside, name, write.word)))
        self._reads[read] = scalars.define(self._stem, f"scf.if {test} -> ({WORD_TYPE}) {{")
        scalars.lines += [
            *self._indented(read.site, [*inside.lines, f"scf.yield {name} : {WORD_TYPE}"]),
            "} else {",
            *self._indented(read.site, [f"scf.yield {earlier} : {WORD_TYPE}"]),
            "}",
        ]

    def _name(self, plain: Read | Given) -> str:
        return plain.value.name if isinstance(plain, Given) else self._reads[plain]

    def _indented(self, site: Site, lines: list[str]) -> list[str]:
        near = site if isinstance(site, Op) else site.ops[-1] if site.ops else site.parent
        assert near
        step = editing.indent_step(self._module.source, near)
        return [step + line for line in lines]

    def _read(self, scalars: Scalars, stem: str) -> str:
        op = self._register.query
        text = f'"{op}"() : () -> {WORD_TYPE}' if self._generic else f"{op} : {WORD_TYPE}"
        return scalars.define(stem, text)

    def _write(self, word: str) -> str:
        op = self._register.write
        if self._generic:
            return f'"{op}"({word}) : ({WORD_TYPE}) -> ()'
        return f"{op} {word} : {WORD_TYPE}"

    def _compute(self, scalars: Scalars, word: str, override: Override) -> str:
        """At most one op clears bits, and one sets them."""
        register, stem = self._register, f"{self._stem}_mode"
        ones = override.required
        zeros = override.controlled & ~ones
        for bits, bit_op, mask_op, mask in (
            (zeros, register.clear_bit, "andi", ~zeros),
            (ones, register.set_bit, "ori", ones),
        ):
            if bits.bit_count() == 1:
                position = scalars.constant(f"{self._stem}_bit", bits.bit_length() - 1)
                operands, types = f"{word}, {position}", f"{WORD_TYPE}, {WORD_TYPE}"
                text = f"{bit_op} {operands} : {types}"
                if self._generic:
                    text = f'"{bit_op}"({operands}) : ({types})'
                word = scalars.define(stem, f"{text} -> {WORD_TYPE}")
            elif bits:
                constant = scalars.constant(f"{self._stem}_mask", mask)
                word = scalars.binary(stem, mask_op, word, constant)
        return word

    def _test(self, site: Site, test: Test) -> str:
        name = self._condition(site, test.when)
        if not test.unless:
            return name
        already = self._condition(site, test.unless)
        return self._added[site].binary("runs_first", "cmpi ugt,", name, already, "i1")

    def _condition(self, site: Site, condition: Condition) -> str:
        """An i1 for the condition. One that an earlier access has made is used again."""
        assert condition != ALWAYS
        for block in map(_block_of, _path(site)):
            if name := self._conditions.get((block, condition)):
                return name
        scalars = self._added[site]
        if len(condition) > 1:
            parts = [self._condition(site, (group,)) for group in condition]
            name = reduce(lambda a, b: scalars.binary("any_runs", "ori", a, b, "i1"), parts)
        elif len(condition[0]) > 1:
            parts = [self._condition(site, ((runs,),)) for runs in condition[0]]
            name = reduce(lambda a, b: scalars.binary("all_run", "andi", a, b, "i1"), parts)
        else:
            name = _compare_bounds(scalars, condition[0][0], site)
        self._conditions[_block_of(site), condition] = name
        return name


def _compare_bounds(scalars: Scalars, runs: Runs, site: Site) -> str:
    bounds = [
        scalars.constant("bound", bound, runs.type)
        if isinstance(bound, int) and not _sees(site, value)
        else value.name
        for bound, value in ((runs.lower, runs.loop.lower), (runs.upper, runs.loop.upper))
    ]
    predicate = "ult" if runs.unsigned else "slt"
    return scalars.binary("runs", f"cmpi {predicate},", bounds[0], bounds[1], runs.type)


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
