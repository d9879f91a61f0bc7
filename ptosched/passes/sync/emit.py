"""A function's flags and barriers as edits to its text."""

from collections import defaultdict

from ptosched.ir.ops import Op
from ptosched.ir.source import Edit
from ptosched.passes.sync.live_ranges import Chain, End, Role
from ptosched.passes.sync.plan import Plan, Point
from ptosched.pto.analysis.integers import Integers
from ptosched.pto.pipes.cores import has_sections, section_core
from ptosched.pto.pipes.outline import Body, Exit, Outline
from ptosched.pto.pipes.pipetable import ALL
from ptosched.pto.pipes.signals import barrier_text, flag_text
from ptosched.pto.semantics.control import Loop
from ptosched.pto.syntax import editing
from ptosched.pto.syntax.editing import Names
from ptosched.pto.syntax.module import Module

TAIL_MARK = "pto.auto_sync_tail_barrier"
_TAIL_HINT = "pto.auto_sync_tail_hint"
_BARRIER = Role.WAIT + 0.5


def edits_for(outline: Outline, plan: Plan, chains: list[Chain], names: Names) -> list[Edit]:
    writer = _Writer(outline, names)
    for chain in chains:
        for end in chain.ends:
            writer.flag(chain, end)
    for point, pipes in plan.barriers.items():
        writer.lines[point] += [(_BARRIER, barrier_text(pipe)) for pipe in pipes]
    return writer.edits()


class _Writer:
    def __init__(self, outline: Outline, names: Names) -> None:
        self.lines: dict[Point, list[tuple[float, str]]] = defaultdict(list)
        self._outline = outline
        self._module = outline.kernel.module
        self._source = self._module.source
        self._integers = Integers(self._module)
        self._names = names
        self._values: dict[tuple[Body, str], str] = {}
        self._computations: dict[Body, list[str]] = defaultdict(list)

    def flag(self, chain: Chain, end: End) -> None:
        events: list[int | str] = [*chain.ids]
        loop = end.pair.loop
        if chain.width > 1 and end.role in (Role.SET, Role.WAIT) and loop and loop.loop:
            events = [self._rotating_id(loop.inner[0], loop.loop, chain.ids)]
        sets = end.role in (Role.SET, Role.PRIME)
        self.lines[end.point] += [(end.role, flag_text(sets, end.pair.route, e)) for e in events]

    def edits(self) -> list[Edit]:
        # A new `else` comes before whatever follows its `scf.if`, at the same place.
        points = sorted(self.lines, key=lambda point: bool(point.body.blocks))
        edits = [
            editing.insert_before(self._source, _outermost(body.statements[0].op, body), lines)
            for body, lines in self._computations.items()
        ]
        return edits + [edit for point in points for edit in self._gap(point)]

    def _rotating_id(self, body: Body, loop: Loop, ids: list[int]) -> str:
        def value(stem: str, text: str) -> str:
            if (body, text) not in self._values:
                name = self._values[body, text] = self._names.fresh(f"sync_{stem}")
                self._computations[body].append(f"{name} = arith.{text} : index")
            return self._values[body, text]

        def constant(number: int) -> str:
            return value(f"c{number}", f"constant {number}")

        trip = loop.counter.name
        if self._integers.constant(loop.lower) != 0:
            trip = value("gone", f"subi {trip}, {loop.lower.name}")
        if self._integers.constant(loop.step) != 1:
            trip = value("trip", f"divui {trip}, {loop.step.name}")
        slot = value("slot", f"remui {trip}, {constant(len(ids))}")
        return value("id", f"addi {slot}, {constant(ids[0])}") if ids[0] else slot

    def _gap(self, point: Point) -> list[Edit]:
        (body, index), source = point, self._source
        ordered = sorted(self.lines[point], key=lambda line: line[0])
        lines = [text for _, text in ordered]
        previous = body.statements[index - 1] if index else None
        following = body.statements[index] if index < len(body.statements) else None
        if not lines:
            return []
        if previous and not isinstance(previous, Exit):
            early = sum(order < Role.WAIT for order, _ in ordered) if following else len(lines)
            edits = [
                editing.insert_after(source, previous.op, self._on_core(previous.op, lines[:early]))
            ]
            lines = lines[early:]
        else:
            edits = []
        if following:
            lines = self._on_core(following.op, lines)
            return [*edits, editing.insert_before(source, following.op, lines)]
        if edits:
            return edits
        lines = self._on_core(body.owner.op, lines) if body.owner else lines
        if body.blocks:
            block = body.blocks[-1]
            terminated = bool(block.ops) and self._module.facts(block.ops[-1]).terminates
            return [editing.insert_at_end(source, block, lines, terminated)]
        assert body.owner
        return [self._new_else(body.owner.op, lines)]

    def _on_core(self, neighbour: Op, lines: list[str]) -> list[str]:
        """In a function with sections, ptoas must be able to tell which core runs the lines."""
        core = self._outline.core
        if not (core and lines) or section_core(neighbour):
            return lines
        top = _outermost(neighbour, self._outline.top)
        # ptoas makes a section of ops that only one core can run, and of what stands among them.
        if not has_sections(top) and any(map(self._outline.kernel.core_of, (top, *top.walk()))):
            return lines
        step = editing.indent_step(self._source, neighbour)
        return [f"pto.section.{core} {{", *(step + line for line in lines), "}"]

    def _new_else(self, branch: Op, lines: list[str]) -> Edit:
        source, at = self._source, branch.regions[0].end
        outer = source.newline + source.indent(branch.start)
        inner = outer + editing.indent_step(source, branch)
        return Edit(at, at, [" else {" + "".join(inner + line for line in lines) + outer + "}"])


def _outermost(op: Op, body: Body) -> Op:
    """The op of the body's own blocks that holds this one."""
    return next((outer for outer in (op, *op.ancestors()) if outer.block in body.blocks), op)


def tail_barriers(module: Module, function: Op) -> list[Edit]:
    hint = module.attribute(function, _TAIL_HINT)
    marks = TAIL_MARK + (f', {_TAIL_HINT} = "{hint}"' if hint else "")
    line = f"{barrier_text(ALL)} {{{marks}}}"
    return [
        editing.insert_at_end(module.source, block, [line], terminated=True)
        for block in function.blocks()
        if block.ops and block.ops[-1].name == "func.return"
        if not any(module.attribute(op, TAIL_MARK) is not None for op in block.ops[-2:-1])
    ]
