"""A new order for one function, with its waits and padding."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain, takewhile
from typing import NamedTuple

from ptosched.amdgpu.asm.program import Block, Function, Unschedulable
from ptosched.amdgpu.isa.counters import Counts
from ptosched.amdgpu.isa.instruction import Instruction
from ptosched.amdgpu.isa.opcodes import find_opcode
from ptosched.amdgpu.isa.operands import is_scalar
from ptosched.amdgpu.isa.targets import facts
from ptosched.ir.source import Source
from ptosched.passes.asm import waits
from ptosched.passes.asm.bundles import Bundle, bundles_of, frozen_stretches
from ptosched.passes.asm.describe import Describer
from ptosched.passes.asm.flow import Live, innermost_loops, register_use, step_back
from ptosched.passes.asm.hazards import Hazards
from ptosched.passes.asm.hints import with_hints
from ptosched.passes.asm.justify import justified
from ptosched.passes.asm.memory_order import issue_order_edges
from ptosched.passes.asm.obligations import find_obligations
from ptosched.passes.asm.region_timing import RegionTiming, Surroundings
from ptosched.passes.asm.timing import SLOW_MEMORY, Classes, Machine
from ptosched.passes.asm.waits import Ages, Scoreboard
from ptosched.sched.graph import Edge
from ptosched.sched.model import Model
from ptosched.sched.regions import Coverage, Region, split
from ptosched.sched.search import Budget, schedule
from ptosched.sched.search.problem import Problem
from ptosched.sched.search.result import RegionResult
from ptosched.sched.search.strategy import Candidate

Code = Mapping[Block, Sequence[Instruction]]
_TRIALS_WHERE_HOT = 60
_TRIALS_ELSEWHERE = 4
# Trials times bundles, for one region.
_MOST_WORK = 24_000
# An order is rated with so many of the bundles that run after it.
_LOOK_AHEAD = 32
_COUNTS_VALUS = ("lds_direct_load", "lds_param_load", "ds_direct_load", "ds_param_load")


class Plan(NamedTuple):
    """`frozen` has the instructions whose hazards are not modelled, with what stays for each."""

    code: Code
    regions: Mapping[Block, Sequence[RegionResult]]
    coverage: Coverage
    frozen: Mapping[Instruction, Sequence[Instruction]]


class Settings(NamedTuple):
    """`assume_worst` is as in `Obligations`; `relaxed_memory` lifts memory_order.py's rule.

    `alu_waits` are the instructions that lack an s_wait_alu, each with its field.
    """

    effort: int
    relaxed_memory: bool
    assume_worst: bool
    alu_waits: Sequence[tuple[Instruction, str]] = ()


def _refuse_unmodelled(function: Function) -> None:
    if function.is_allocated and function.target.generation == "gfx11" and _is_wave64(function):
        raise Unschedulable(function.start, "the hazards of wave64 code on gfx11 are not modelled")
    for instruction in function.instructions():
        if instruction.name in _COUNTS_VALUS:
            reason = f"'{instruction.name}' waits for a number of the instructions before it"
            raise Unschedulable(instruction.start, reason)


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


class Planner:
    """Raises Unschedulable for a function that must stay as it is."""

    def __init__(
        self, source: Source, function: Function, model: Model, settings: Settings, live: Live
    ) -> None:
        _refuse_unmodelled(function)
        self._function, self._model, self._settings = function, model, settings
        self._classes = Classes(model, function.target)
        self._describer = Describer(source, function, self._classes)
        self.obligations = find_obligations(
            function, settings.relaxed_memory, settings.assume_worst
        )
        self._hazards = Hazards(function)
        self._live_out = live
        slow = Classes(model, function.target, SLOW_MEMORY)
        self._machines = Machine(self._classes), Machine(slow)
        self._limits: dict[str, int] = {}
        if not function.is_allocated:
            code = {block: block.instructions for block in function.blocks}
            budget = function.target.budget(register_use(function, code, self._live_out).occupancy)
            self._limits = {"vgpr": budget.vector, "sgpr": budget.scalar} | model.limits
        self._loops = {block: loop for loop in innermost_loops(function) for block in loop}
        self._frozen = frozen_stretches(function, self._hazards.explained)
        frozen = {instruction for stretch in self._frozen.values() for instruction in stretch}
        plain_waits = {i for i in function.instructions() if i.traits == {"wait"}}
        stripped = (plain_waits - self.obligations.kept) | self._hazards.explained
        self._bundles = {block: bundles_of(block, stripped, frozen) for block in function.blocks}
        self._described = {b: self._describer.block(self._bundles[b]) for b in function.blocks}
        self._ordered: dict[Block, list[Bundle]] = {}
        self._regions: dict[Block, list[RegionResult]] = {}
        self._order_blocks()

    def plan(self, kept: Collection[Block] = ()) -> Plan:
        """The blocks of `kept` have the input's order."""
        ordered, regions = self._ordered.copy(), self._regions.copy()
        for block in kept:
            ordered[block] = self._bundles[block]
            regions[block] = [RegionResult.unchanged(region.problem) for region in regions[block]]
        if self._settings.alu_waits:
            ordered = {block: list(self._with_alu_waits(ordered[block])) for block in ordered}
        code = self._hazards.padded(waits.insert_waits(self._function, self.obligations, ordered))
        inner = {
            i for block in ordered.values() for bundle in block for i in bundle.instructions[1:]
        }
        coverage = Coverage.of(instr for instrs in self._described.values() for instr in instrs)
        return Plan(with_hints(code, self._classes, inner), regions, coverage, self._frozen)

    def _with_alu_waits(self, bundles: Sequence[Bundle]) -> Iterator[Bundle]:
        for bundle in bundles:
            for instruction, field in self._settings.alu_waits:
                if instruction in bundle.instructions:
                    text = f"s_wait_alu {0xFFFF - facts('counters')['depctr'][field]:#x}"
                    yield Bundle(
                        (Instruction("s_wait_alu", text, find_opcode("s_wait_alu").traits),)
                    )
            yield bundle

    def _order_blocks(self) -> None:
        """A loop is entered with what a trip of it leaves in flight."""
        function = self._function
        entering = defaultdict[Block, Ages](dict)
        entering[function.blocks[0]] = waits.entry_ages(function, self.obligations)
        for block in function.blocks:
            ages = entering.pop(block, {})
            if block in self._loops and self._loops[block][0] is block:
                for member in self._loops[block]:
                    board = Scoreboard(function.counters, self.obligations, ages)
                    self._advance(board, self._bundles[member])
                    ages = self._leave(board, member)
            board = Scoreboard(function.counters, self.obligations, ages)
            self._order_block(block, board)
            ages = self._leave(board, block)
            for successor in block.successors:
                waits.absorb(entering[successor], ages)

    def _advance(self, board: Scoreboard, bundles: Sequence[Bundle]) -> None:
        """Run each after its wait."""
        for bundle in bundles:
            self._wait(board, board.needs(bundle.instructions))
            for instruction in bundle.instructions:
                board.issue(instruction)
                for machine in self._machines:
                    machine.issue(instruction)

    def _leave(self, board: Scoreboard, block: Block) -> Ages:
        self._wait(board, waits.exit_needs(board, self.obligations, block))
        return waits.leaving(board, self.obligations)

    def _wait(self, board: Scoreboard, counts: Counts) -> None:
        if counts:
            for waiter in (board, *self._machines):
                waiter.wait(counts)

    def _order_block(self, block: Block, board: Scoreboard) -> None:
        """The search sees each region after the new order of all that is above it."""
        bundles = self._bundles[block]
        ordered = self._ordered[block] = []
        results = self._regions[block] = []
        placed: list[Instruction] = []

        def place(more: Sequence[Bundle]) -> None:
            self._advance(board, more)
            placed.extend(instruction for bundle in more for instruction in bundle.instructions)
            ordered.extend(more)

        for region, live in self._with_liveness(block, bundles, split(self._described[block])):
            place(bundles[len(ordered) : region.start])
            members = bundles[region.start : region.end]
            following = self._following(block, region.end)
            hazards = self._hazards.in_region(block, placed, [*members, *chain(*following)])
            problem = Problem(
                region,
                self._model,
                [self._describer.reg(name) for name in live],
                limits=self._limits,
                hazards=[hazard for hazard in hazards if hazard.second < len(members)],
                extra_edges=self._order_edges(members),
            )
            around = Surroundings(
                self._function.counters,
                self.obligations,
                self._settings.relaxed_memory,
                board.ages(),
                following,
            )
            timing_on = partial(RegionTiming, members, hazards, around, plain=problem.timing)
            problem.timing = usual = timing_on(self._machines[0])
            if not self._function.is_allocated:
                found = schedule(problem, Budget.of(self._settings.effort))
                results.append(_clustered(found, members))
            elif len(members) == 1:
                results.append(RegionResult.unchanged(problem))
            else:
                slow, trials = timing_on(self._machines[1]), self._trials(block, len(members))
                results.append(RegionResult(problem, justified(problem.graph, usual, slow, trials)))
            place([members[node] for node in results[-1].after.order])
        place(bundles[len(ordered) :])

    def _trials(self, block: Block, size: int) -> int:
        """The work goes where the time is spent."""
        is_hot = block in self._loops or not self._loops
        most = _TRIALS_WHERE_HOT if is_hot else _TRIALS_ELSEWHERE
        return min(most, 2 * size, _MOST_WORK // size) * self._settings.effort

    def _following(self, block: Block, position: int) -> list[Sequence[Bundle]]:
        """What runs after a place, by block: round its loop, or else down the text."""
        found: list[Sequence[Bundle]] = []
        room = _LOOK_AHEAD
        while room and len(found) < _LOOK_AHEAD:
            next_ones = self._bundles[block][position : position + room]
            found.append(list(takewhile(_is_timed, next_ones)))
            room -= len(next_ones)
            if len(found[-1]) < len(next_ones) or not block.successors:
                break
            loop = self._loops.get(block)
            staying = [target for target in block.successors if self._loops.get(target) is loop]
            block, position = (staying or block.successors)[0], 0
        return found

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
            awaited = {flight.op for flight in self.obligations.finish.get(instruction, ())}
            for earlier in dict.fromkeys(self.obligations.follows.get(instruction, ())):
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


def _is_timed(bundle: Bundle) -> bool:
    """Past a call, or a wait that stays for one, nothing is known of what is in flight."""
    return all(i.traits.isdisjoint(("wait", "call", "opaque")) for i in bundle.instructions)
