"""A new order for one function, with its waits and padding."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from ptosched.amdgpu.asm.program import Block, Function, Unschedulable
from ptosched.amdgpu.isa.instruction import Instruction
from ptosched.amdgpu.isa.operands import is_scalar
from ptosched.ir.source import Source
from ptosched.passes.asm import waits
from ptosched.passes.asm.bundles import Bundle, bundles_of, frozen_stretches
from ptosched.passes.asm.describe import Describer
from ptosched.passes.asm.flow import Live, register_use, step_back
from ptosched.passes.asm.hazards import Hazards
from ptosched.passes.asm.memory_order import issue_order_edges
from ptosched.passes.asm.obligations import find_obligations
from ptosched.passes.asm.timing import Classes, Machine, WaitTiming, advance
from ptosched.passes.asm.waits import Ages, Scoreboard
from ptosched.sched.graph import Edge
from ptosched.sched.instr import Instr
from ptosched.sched.model import Model
from ptosched.sched.regions import Coverage, Region, split
from ptosched.sched.search import Budget, schedule
from ptosched.sched.search.problem import Problem
from ptosched.sched.search.result import RegionResult
from ptosched.sched.search.strategy import Candidate

Code = Mapping[Block, Sequence[Instruction]]
# A hint names a VALU at most so many back.
_HINT_REACH = 5
_COUNTS_VALUS = ("lds_direct_load", "lds_param_load", "ds_direct_load", "ds_param_load")


class Plan(NamedTuple):
    """`frozen` has the instructions whose hazards are not modelled, with what stays for each."""

    code: Code
    regions: Mapping[Block, Sequence[RegionResult]]
    coverage: Coverage
    frozen: Mapping[Instruction, Sequence[Instruction]]


class Settings(NamedTuple):
    """`assume_worst` is as in `Obligations`; `relaxed_memory` lifts memory_order.py's rule."""

    effort: int
    relaxed_memory: bool
    assume_worst: bool


def plan_function(
    source: Source, function: Function, model: Model, settings: Settings, live: Live
) -> Plan:
    """Raises Unschedulable for a function that must stay as it is."""
    if function.is_allocated and function.target.generation == "gfx11" and _is_wave64(function):
        raise Unschedulable(function.start, "the hazards of wave64 code on gfx11 are not modelled")
    for instruction in function.instructions():
        if instruction.name in _COUNTS_VALUS:
            reason = f"'{instruction.name}' waits for a number of the instructions before it"
            raise Unschedulable(instruction.start, reason)
    return _Planner(source, function, model, settings, live).plan()


def _is_wave64(function: Function) -> bool:
    """A callee has no descriptor, and need not name VCC or EXEC; its masks still tell."""
    if function.target.wave_size == 64:
        return True
    for instruction in function.instructions():
        if instruction.name.endswith("exec_b64"):
            return True
        if not instruction.traits.isdisjoint(("select", "carry-in")):
            mask = instruction.operands[-1].registers
            if len(mask) == 2 and is_scalar(mask[0]):
                return True
    return False


class _Planner:
    def __init__(
        self, source: Source, function: Function, model: Model, settings: Settings, live: Live
    ) -> None:
        self._function, self._model, self._settings = function, model, settings
        self._classes = Classes(model, function.target)
        self._describer = Describer(source, function, self._classes)
        self._obligations = find_obligations(
            function, settings.relaxed_memory, settings.assume_worst
        )
        self._hazards = Hazards(function)
        self._live_out = live
        self._machine = Machine(self._classes)
        self._limits: dict[str, int] = {}
        if not function.is_allocated:
            code = {block: block.instructions for block in function.blocks}
            budget = function.target.budget(register_use(function, code, self._live_out).occupancy)
            self._limits = {"vgpr": budget.vector, "sgpr": budget.scalar} | model.limits

    def plan(self) -> Plan:
        function, obligations = self._function, self._obligations
        stretches = frozen_stretches(function, self._hazards.explained)
        frozen = {instruction for stretch in stretches.values() for instruction in stretch}
        plain_waits = {i for i in function.instructions() if i.traits == {"wait"}}
        stripped = (plain_waits - obligations.kept) | self._hazards.explained
        bundles = {block: bundles_of(block, stripped, frozen) for block in function.blocks}
        described = {block: self._describer.block(bundles[block]) for block in function.blocks}
        ordered: dict[Block, list[Bundle]] = {}
        regions: dict[Block, list[RegionResult]] = {}
        entering: list[Ages] = [
            waits.entry_ages(function, obligations),
            *({} for _ in function.blocks[1:]),
        ]
        for block in function.blocks:
            board = Scoreboard(function.counters, obligations, entering[block.index])
            ordered[block], regions[block] = self._block(
                block, bundles[block], described[block], board
            )
            if counts := waits.exit_needs(board, obligations, block):
                board.wait(counts)
                self._machine.wait(counts)
            for successor in block.successors:
                waits.absorb(entering[successor.index], waits.leaving(board, obligations))
            entering[block.index] = {}
        code = self._hazards.padded(waits.insert_waits(function, obligations, ordered))
        coverage = Coverage.of(instr for instrs in described.values() for instr in instrs)
        return Plan(_with_valid_hints(code), regions, coverage, stretches)

    def _block(
        self, block: Block, bundles: list[Bundle], instrs: list[Instr], board: Scoreboard
    ) -> tuple[list[Bundle], list[RegionResult]]:
        """The search sees each region after the new order of all that is above it."""
        ordered, results = list[Bundle](), []
        placed: list[Instruction] = []

        def place(more: Sequence[Bundle]) -> None:
            for bundle in more:
                advance(board, self._machine, bundle)
                placed.extend(bundle.instructions)
            ordered.extend(more)

        for region, live in self._with_liveness(block, bundles, split(instrs)):
            place(bundles[len(ordered) : region.start])
            members = bundles[region.start : region.end]
            problem = Problem(
                region,
                self._model,
                [self._describer.reg(name) for name in live],
                limits=self._limits,
                hazards=self._hazards.in_region(block, placed, members),
                extra_edges=self._order_edges(members),
            )
            start = board.ages(), self._machine.copy()
            problem.timing = WaitTiming(
                problem, members, self._function.counters, self._obligations, start
            )
            budget = Budget.of(self._settings.effort)
            results.append(_clustered(schedule(problem, budget), members))
            place([members[node] for node in results[-1].after.order])
        place(bundles[len(ordered) :])
        return ordered, results

    def _with_liveness(
        self, block: Block, bundles: Sequence[Bundle], regions: Sequence[Region]
    ) -> list[tuple[Region, list[str]]]:
        live, position, found = self._live_out[block.index].copy(), len(bundles), []
        for region in reversed(regions):
            for bundle in reversed(bundles[region.end : position]):
                for instruction in reversed(bundle.instructions):
                    step_back(live, instruction)
            found.append((region, sorted(live)))
            position = region.end
        return found[::-1]

    def _order_edges(self, bundles: Sequence[Bundle]) -> Iterator[Edge]:
        if not self._settings.relaxed_memory:
            yield from issue_order_edges(bundles)
        nodes = {i: node for node, bundle in enumerate(bundles) for i in bundle.instructions}
        for instruction, node in nodes.items():
            awaited = {flight.op for flight in self._obligations.finish.get(instruction, ())}
            for earlier in dict.fromkeys(self._obligations.follows.get(instruction, ())):
                if nodes.get(earlier, node) < node:
                    latency = self._classes.of(earlier).latency if earlier in awaited else 0
                    yield Edge(
                        nodes[earlier], node, "sync", latency, "ordered by a wait of the input"
                    )


def _clustered(result: RegionResult, bundles: Sequence[Bundle]) -> RegionResult:
    """With each load as early as it can be, if the model rates that no worse.

    Real memory is often slower than the model's, and then loads that are issued together gain.
    """
    problem, order = result.problem, result.after.order
    slots: dict[int, int] = {}
    last_load = -1
    for place, node in enumerate(order):
        if bundles[node].instructions[-1].loaded:
            needed = (slots[earlier] for earlier, _ in problem.graph.predecessors[node])
            place = last_load = max(last_load, *needed, -1)
        slots[node] = place
    hoisted = sorted(order, key=slots.__getitem__)
    if hoisted == order or sum(problem.excess_of(hoisted)) > result.after.excess:
        return result
    if problem.timing.objective(hoisted) > problem.timing.objective(order):
        return result
    return RegionResult(problem, Candidate(result.strategy, hoisted, result.reasons))


def _with_valid_hints(code: dict[Block, list[Instruction]]) -> Code:
    """s_delay_alu counts instructions backwards, so it stays only where those have not changed."""
    pending = [
        (block, _HINT_REACH)
        for block, new in code.items()
        if [i for i in new if "hint" not in i.traits]
        != [i for i in block.instructions if "hint" not in i.traits]
    ]
    stale = dict(pending)
    while pending:
        block, reach = pending.pop()
        for successor in block.successors:
            left = reach - sum("valu" in i.traits for i in successor.instructions)
            if successor not in stale or left > stale[successor]:
                stale[successor] = left
                if left > 0:
                    pending.append((successor, left))
    return {block: new if block in stale else block.instructions for block, new in code.items()}
