"""A function's flags and barriers as edits to its text."""

from collections import defaultdict

from ptosched.ir.ops import Op
from ptosched.ir.source import Edit
from ptosched.pto import editing
from ptosched.pto.control import Loop
from ptosched.pto.editing import Names
from ptosched.pto.integers import Integers
from ptosched.pto.sync.facts import ALL
from ptosched.pto.sync.lifetimes import Chain, End, Role
from ptosched.pto.sync.outline import Body, Exit, Outline
from ptosched.pto.sync.plan import Plan, Point
from ptosched.pto.sync.signals import barrier_text, flag_text

TAIL_MARK = "pto.auto_sync_tail_barrier"
_TAIL_HINT = "pto.auto_sync_tail_hint"
_COMPUTE, _BARRIER = -1, Role.WAIT + 0.5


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
        edits = [edit for point in points for edit in self._gap(point)]
        return edits + self._tail_barriers()

    def _rotating_id(self, body: Body, loop: Loop, ids: list[int]) -> str:
        def value(stem: str, text: str) -> str:
            if (body, text) not in self._values:
                name = self._values[body, text] = self._names.fresh(f"sync_{stem}")
                self.lines[Point(body, 0)].append((_COMPUTE, f"{name} = arith.{text} : index"))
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
            edits = [editing.insert_after(source, previous.op, lines[:early])]
            return edits + (
                [editing.insert_before(source, following.op, lines[early:])] if following else []
            )
        if following:
            return [editing.insert_before(source, following.op, lines)]
        if body.blocks:
            block = body.blocks[-1]
            terminated = bool(block.ops) and self._module.facts(block.ops[-1]).terminates
            return [editing.insert_at_end(source, block, lines, terminated)]
        assert body.owner
        return [self._new_else(body.owner.op, lines)]

    def _new_else(self, branch: Op, lines: list[str]) -> Edit:
        source, at = self._source, branch.regions[0].end
        outer = source.newline + source.indent(branch.start)
        inner = outer + editing.indent_step(source, branch)
        return Edit(at, at, [" else {" + "".join(inner + line for line in lines) + outer + "}"])

    def _tail_barriers(self) -> list[Edit]:
        module, function = self._module, self._outline.function
        hint = module.attribute(function, _TAIL_HINT)
        marks = TAIL_MARK + (f', {_TAIL_HINT} = "{hint}"' if hint else "")
        return [
            editing.insert_at_end(
                self._source, block, [f"{barrier_text(ALL)} {{{marks}}}"], terminated=True
            )
            for block in function.blocks()
            if block.ops and block.ops[-1].name == "func.return"
            if not any(module.attribute(op, TAIL_MARK) is not None for op in block.ops[-2:-1])
        ]
