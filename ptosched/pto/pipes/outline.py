"""A function as a tree of the statements that matter to its pipes.

Steps are numbered in the order of the text, so that each statement and body holds a range of
them. A set of steps is an integer with a bit for each.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from ptosched.ir.ops import Block, Op
from ptosched.pto.pipes.cores import SECTIONS
from ptosched.pto.pipes.kernel import Kernel
from ptosched.pto.pipes.pipetable import ALL, CORES, PIPES, Core
from ptosched.pto.pipes.signals import Signal
from ptosched.pto.pipes.work import Step
from ptosched.pto.semantics.control import Loop, branch_of, loop_of

MAX_STEPS = 50_000
_RUN_ONCE = ("scf.execute_region", "pto.fusion_region")
_INDIVISIBLE = ("pto.ctrl_state_guard", "pto.section.simt")


def span(first: int, end: int) -> int:
    """The steps from `first` up to, but not including, `end`."""
    return ((1 << end - first) - 1) << first


def highest_first(steps: int) -> Iterator[int]:
    while steps:
        number = steps.bit_length() - 1
        yield number
        steps ^= 1 << number


@dataclass(eq=False, repr=False)
class Body:
    """A block, or both blocks of an `scf.while`. An `else` that is not written has none."""

    blocks: list[Block]
    owner: "Statement | None"
    first: int
    end: int = 0
    statements: list["Statement"] = field(default_factory=list)

    def outwards(self) -> Iterator["Body"]:
        """This body and those around it."""
        body: Body | None = self
        while body:
            yield body
            body = body.owner.body if body.owner else None

    def loops(self) -> list["Repeat"]:
        """The loops around the body's statements, innermost first."""
        return [body.owner for body in self.outwards() if isinstance(body.owner, Repeat)]


@dataclass(eq=False, repr=False)
class Statement:
    op: Op
    body: Body
    index: int
    first: int
    end: int = 0
    inner: list[Body] = field(default_factory=list)


@dataclass(eq=False, repr=False)
class Action(Statement):
    """One op, or a vector scope: nothing can be put between its steps."""


@dataclass(eq=False, repr=False)
class Order(Statement):
    signal: Signal | None = None


@dataclass(eq=False, repr=False)
class Choice(Statement):
    """Exactly one of `inner` runs."""


@dataclass(eq=False, repr=False)
class Repeat(Statement):
    loop: Loop | None = None
    runs: bool = False
    """Whether it makes at least one trip."""
    repeats: bool = True
    """Whether it may make a second."""


@dataclass(eq=False, repr=False)
class Exit(Statement):
    """The `scf.condition` between the two blocks of an `scf.while`."""


class Site(NamedTuple):
    step: Step
    statement: Action


def outlines(kernel: Kernel, function: Op) -> "list[Outline]":
    """One for each kind of core, if the function is mixed."""
    if kernel.is_mixed(function):
        return [Outline(kernel, function, core) for core in CORES]
    return [Outline(kernel, function, None)]


class Outline:
    """With a core, its sections count as part of the block around them, and the other's not."""

    def __init__(self, kernel: Kernel, function: Op, core: Core | None) -> None:
        self.core = core
        self.kernel = kernel
        self.function = function
        self.sites: list[Site] = []
        self.statements: list[Statement] = []
        self.unstructured: list[Op] = []
        """Ops with a region of several blocks. Each block is an arm, though it may run often."""
        self.top = Body([], None, 0)
        if len(function.blocks()) == 1:
            self._fill(self.top, function.blocks())
        else:
            self._compound(function, self.top)
            self.top.end = len(self.sites)
        self.on_pipe = dict.fromkeys((*PIPES, ALL), 0)
        for number, site in enumerate(self.sites):
            self.on_pipe[site.step.pipe] |= 1 << number

    def _fill(self, body: Body, blocks: list[Block]) -> Body:
        body.blocks = blocks
        for op in (op for block in blocks for op in block.ops):
            self._add(op, body)
        body.end = len(self.sites)
        return body

    def _add(self, op: Op, body: Body) -> None:
        kernel, place = self.kernel, (op, body, len(body.statements), len(self.sites))
        indivisible = op.name in _INDIVISIBLE or kernel.module.facts(op).vector_scope
        if op.name in SECTIONS:
            for block in op.blocks() if SECTIONS[op.name] == self.core else ():
                for inner in block.ops:
                    self._add(inner, body)
        elif self.core and kernel.core_of(op) not in (None, self.core):
            return
        elif op.regions and not indivisible:
            self._compound(op, body)
        elif op.name == "scf.condition" and len(body.blocks) == 2:
            self._append(Exit(*place))
        elif signal := kernel.signal(op):
            self._append(Order(*place, signal=signal))
        elif steps := [step for inner in (op, *op.walk()) for step in kernel.work(inner).steps]:
            action = Action(*place)
            self.sites += [Site(step, action) for step in steps]
            if len(self.sites) > MAX_STEPS:
                problem = (
                    f"a function may have {MAX_STEPS:,} ops on its pipes, and this is past that"
                )
                raise kernel.module.error(op, problem)
            self._append(action)

    def _compound(self, op: Op, body: Body) -> None:
        statement, arms = self._kind(op, body)
        known = len(self.statements)
        for blocks in arms:
            statement.inner.append(self._fill(Body([], statement, len(self.sites)), blocks))
        if any(not isinstance(inner, Exit) for inner in self.statements[known : known + 2]):
            self._append(statement)
        else:
            del self.statements[known:]

    def _kind(self, op: Op, body: Body) -> tuple[Statement, list[list[Block]]]:
        place, blocks = (op, body, len(body.statements), len(self.sites)), op.blocks()
        arms = [[block] for block in blocks]
        if any(len(region.blocks) > 1 for region in op.regions):
            self.unstructured.append(op)
            return Choice(*place), arms
        if loop := loop_of(op):
            runs, repeats = self._trips(loop)
            return Repeat(*place, loop=loop, runs=runs, repeats=repeats), arms
        if op.name == "scf.while" and len(blocks) == 2 and _ends_in_condition(blocks[0]):
            return Repeat(*place, runs=True), [blocks]
        if branch_of(op) and len(blocks) == 1:
            return Choice(*place), [*arms, []]
        if op.name in ("scf.if", "scf.index_switch", *_RUN_ONCE):
            return Choice(*place), arms
        if len(blocks) == 1:
            return Repeat(*place), arms
        self.unstructured.append(op)
        return Choice(*place), [*arms, []]

    def _trips(self, loop: Loop) -> tuple[bool, bool]:
        """Whether it surely makes a first trip, and whether it may make a second."""
        constants = self.kernel.constants
        length = constants.length(loop)
        if length is None or constants.is_unsigned(loop):
            return False, True
        return length > 0, length > (constants.constant(loop.step) or 0)

    def _append(self, statement: Statement) -> None:
        statement.end = len(self.sites)
        statement.body.statements.append(statement)
        self.statements.append(statement)


def _ends_in_condition(block: Block) -> bool:
    return bool(block.ops) and block.ops[-1].name == "scf.condition"
