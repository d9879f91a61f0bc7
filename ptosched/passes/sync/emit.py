"""Hands a function's planned flags and barriers to the rewriter."""

from collections import defaultdict
from collections.abc import Hashable

from ptosched.ir.ops import Op
from ptosched.passes.sync.live_ranges import Chain, End, Role
from ptosched.passes.sync.plan import Plan, Point
from ptosched.pto.pipes.cores import has_sections, section_core
from ptosched.pto.pipes.outline import Body, Exit, Outline
from ptosched.pto.pipes.pipetable import ALL
from ptosched.pto.pipes.signals import FENCE_TEXT, barrier_text, flag_text
from ptosched.pto.semantics.control import Loop
from ptosched.pto.syntax.rewriter import Builder, NewValue, Operand, Rewriter

TAIL_MARK = "pto.auto_sync_tail_barrier"
_TAIL_HINT = "pto.auto_sync_tail_hint"


def emit(outline: Outline, plan: Plan, chains: list[Chain], rewriter: Rewriter) -> None:
    emitter = _Emitter(outline, rewriter)
    gaps: dict[Point, list[tuple[Role, str]]] = defaultdict(list)
    for chain in chains:
        for end in chain.ends:
            gaps[end.point] += [(end.role, flag) for flag in emitter.flags(chain, end)]
    # A barrier comes after the waits of its gap, and the sort below is stable.
    for point, pipes in plan.barriers.items():
        gaps[point] += [(Role.WAIT, barrier_text(pipe)) for pipe in pipes]
    for point in plan.fences:
        gaps[point].append((Role.PRIME, FENCE_TEXT))
    for point, signals in gaps.items():
        emitter.fill(point, sorted(signals, key=lambda signal: signal[0]))


def emit_tail_barriers(function: Op, rewriter: Rewriter) -> None:
    module = rewriter.module
    hint = module.attribute(function, _TAIL_HINT)
    marks = TAIL_MARK + (f', {_TAIL_HINT} = "{hint}"' if hint else "")
    for block in function.blocks():
        has_one = any(module.attribute(op, TAIL_MARK) is not None for op in block.ops[-2:-1])
        if block.ops and block.ops[-1].name == "func.return" and not has_one:
            rewriter.at_end(block).op(f"{barrier_text(ALL)} {{{marks}}}")


class _Emitter:
    def __init__(self, outline: Outline, rewriter: Rewriter) -> None:
        self._outline = outline
        self._rewriter = rewriter
        self._values: dict[Hashable, NewValue] = {}

    def flags(self, chain: Chain, end: End) -> list[str]:
        events: list[int | str] = [*chain.ids]
        loop = end.pair.loop
        if chain.width > 1 and end.role in (Role.SET, Role.WAIT) and loop and loop.loop:
            events = [self._rotating_id(loop.inner[0], loop.loop, chain.ids).name]
        sets = end.role in (Role.SET, Role.PRIME)
        return [flag_text(sets, end.pair.route, event) for event in events]

    def fill(self, point: Point, signals: list[tuple[Role, str]]) -> None:
        """Sets stay with the statement before the gap, and waits with the one after it."""
        (body, index), rewriter = point, self._rewriter
        ops = [op for _, op in signals]
        previous = body.statements[index - 1] if index else None
        following = body.statements[index] if index < len(body.statements) else None
        if previous and not isinstance(previous, Exit):
            early = sum(role < Role.WAIT for role, _ in signals) if following else len(ops)
            self._add(rewriter.after(previous.op), previous.op, ops[:early])
            ops = ops[early:]
        if not ops:
            return
        owner = body.owner.op if body.owner else None
        if following:
            self._add(rewriter.before(following.op), following.op, ops)
        elif body.blocks:
            self._add(rewriter.at_end(body.blocks[-1]), owner, ops)
        else:
            assert owner
            self._add(rewriter.new_else(owner), owner, ops)

    def _add(self, here: Builder, neighbour: Op | None, ops: list[str]) -> None:
        if ops and neighbour and self._needs_section(neighbour):
            here = here.region(f"pto.section.{self._outline.core}")
        for op in ops:
            here.op(op)

    def _needs_section(self, neighbour: Op) -> bool:
        """In a function with sections, ptoas must be able to tell which core runs a new op."""
        if not self._outline.core or section_core(neighbour):
            return False
        top = _outermost(neighbour, self._outline.top)
        if not has_sections(self._outline.function):  # its calls are what makes it mixed
            return True
        # ptoas makes a section of ops that only one core can run, and of what stands among them.
        return has_sections(top) or not any(map(self._outline.kernel.core_of, (top, *top.walk())))

    def _rotating_id(self, body: Body, loop: Loop, ids: list[int]) -> Operand:
        """ids[trip % len(ids)], computed once at the top of the loop's body."""
        here = self._rewriter.before(_outermost(body.statements[0].op, body))
        known = self._outline.kernel.constants.constant

        def constant(number: int) -> NewValue:
            if (body, number) not in self._values:
                self._values[body, number] = here.constant(number, stem=f"sync_c{number}")
            return self._values[body, number]

        def arith(stem: str, name: str, left: Operand, right: Operand) -> NewValue:
            key = body, name, left, right
            if key not in self._values:
                self._values[key] = here.arith(name, left, right, f"sync_{stem}")
            return self._values[key]

        trip: Operand = loop.counter
        if known(loop.lower) != 0:
            trip = arith("gone", "subi", trip, loop.lower)
        if known(loop.step) != 1:
            trip = arith("trip", "divui", trip, loop.step)
        slot = arith("slot", "remui", trip, constant(len(ids)))
        return arith("id", "addi", slot, constant(ids[0])) if ids[0] else slot


def _outermost(op: Op, body: Body) -> Op:
    """The op of the body's own blocks that holds this one."""
    return next((outer for outer in (op, *op.ancestors()) if outer.block in body.blocks), op)
