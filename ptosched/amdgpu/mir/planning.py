"""Scheduling one function. Its occupancy is that of its worst region, so that comes first."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, cast

from ptosched.amdgpu.mir.aliasing import Aliasing
from ptosched.amdgpu.mir.describe import Describer
from ptosched.amdgpu.mir.liveness import live_before, live_out_of_blocks
from ptosched.amdgpu.mir.occupancy import limits_for, waves_with
from ptosched.amdgpu.mir.ordering import memory_edges
from ptosched.amdgpu.mir.program import Function, Instruction
from ptosched.ir.source import Source
from ptosched.sched.graph import Edge
from ptosched.sched.instr import Instr, Reg
from ptosched.sched.model import Model
from ptosched.sched.pressure import Lifetimes, follow
from ptosched.sched.problem import Problem
from ptosched.sched.regions import Coverage, Region, split
from ptosched.sched.result import BlockResult, FunctionResult, RegionResult, Rewrite
from ptosched.sched.search import Budget, schedule
from ptosched.sched.strategy import Candidate

_BANKS = ("vgpr", "agpr", "sgpr")


class _Task(NamedTuple):
    """A region, with what does not depend on the register limits."""

    block: int
    region: Region
    live_out: list[Reg]
    edges: list[Edge]


def instructions_of(region: Region) -> list[Instruction]:
    return [cast(Instruction, instr.origin) for instr in region.instrs]


class Planner:
    def __init__(self, source: Source, function: Function, model: Model) -> None:
        self._source, self._function, self._model = source, function, model
        describer = Describer(source, function, model)
        self._blocks = [describer.block(block) for block in function.blocks]
        live_out = live_out_of_blocks(function.blocks, self._blocks)
        self._lifetimes = [
            Lifetimes(instrs, sorted(live), _BANKS)
            for instrs, live in zip(self._blocks, live_out, strict=True)
        ]
        aliasing = Aliasing(function.ir)
        self._tasks = [
            _Task(index, region, live, list(memory_edges(instructions_of(region), aliasing)))
            for index, instrs in enumerate(self._blocks)
            for region, live in reversed(list(_regions_from_the_end(instrs, live_out[index])))
        ]
        self._input_peaks = self._peaks({})

    def scheduled(self, effort: int) -> FunctionResult:
        """Aim for the most waves; where some region cannot reach them, let all have its room."""
        limits = limits_for(self._function, self._function.occupancy, self._input_peaks)
        problems = [self._problem(task, limits) for task in self._tasks]
        results = {
            index: schedule(problem, Budget.of(effort))
            for index, problem in enumerate(problems)
            if any(problem.excess_of(range(problem.graph.size)))
        }
        peaks = self._peaks(results)
        reachable = limits_for(self._function, waves_with(self._function, peaks), peaks)
        reachable = {bank: max(limit, peaks[bank]) for bank, limit in reachable.items()}
        for index, task in enumerate(self._tasks):
            if reachable != limits:
                problem = self._problem(task, reachable)
                results[index] = _better(schedule(problem, Budget.of(effort)), results.get(index))
            elif index not in results:
                results[index] = schedule(problems[index], Budget.of(effort))
        return self._result(results)

    def unchanged(self) -> FunctionResult:
        waves = waves_with(self._function, self._input_peaks)
        limits = limits_for(self._function, waves, self._input_peaks)
        problems = (self._problem(task, limits) for task in self._tasks)
        return self._result(dict(enumerate(map(RegionResult.unchanged, problems))))

    def _problem(self, task: _Task, limits: Mapping[str, int]) -> Problem:
        return Problem(
            task.region, self._model, task.live_out, limits=limits, extra_edges=task.edges
        )

    def _peaks(self, results: Mapping[int, RegionResult]) -> dict[str, int]:
        """Over the whole function, with these tasks in their new order."""
        orders = [list(range(len(instrs))) for instrs in self._blocks]
        for index, result in results.items():
            block, region, *_ = self._tasks[index]
            orders[block][region.start : region.end] = (
                region.start + n for n in result.after.order
            )
        peaks = [follow(*pair).peak for pair in zip(self._lifetimes, orders, strict=True)]
        return {
            bank: max((p[index] for p in peaks), default=0) for index, bank in enumerate(_BANKS)
        }

    def _result(self, results: Mapping[int, RegionResult]) -> FunctionResult:
        function = self._function
        regions: list[list[RegionResult]] = [[] for _ in function.blocks]
        for index, task in enumerate(self._tasks):
            regions[task.block].append(results[index])
        labels = (f"bb.{block.number}" for block in function.blocks)
        before, after = (self._occupancy(p) for p in (self._input_peaks, self._peaks(results)))
        change = Rewrite("occupancy", self._source.line(function.start), f"{before} -> {after}")
        return FunctionResult(
            name=function.name,
            target=function.target.name,
            model=self._model,
            blocks=list(map(BlockResult, regions, labels)),
            coverage=Coverage.of(instr for instrs in self._blocks for instr in instrs),
            rewrites=[change] if function.classes else [],
        )

    def _occupancy(self, peaks: Mapping[str, int]) -> str:
        counts = ", ".join(f"{count} {bank.upper()}s" for bank, count in peaks.items() if count)
        return f"{waves_with(self._function, peaks)} waves ({counts})"


def _regions_from_the_end(
    instrs: Sequence[Instr], live_out: set[Reg]
) -> Iterator[tuple[Region, list[Reg]]]:
    live, position = live_out.copy(), len(instrs)
    for region in reversed(split(instrs)):
        live, position = live_before(instrs[region.end : position], live), region.end
        yield region, sorted(live)


def _better(result: RegionResult, frugal: RegionResult | None) -> RegionResult:
    """A search with more room may miss the order that one with less room found."""
    if frugal is None:
        return result
    order = Candidate(frugal.strategy, list(frugal.after.order), frugal.reasons)
    rivals = result, RegionResult(result.problem, order)
    return min(rivals, key=lambda rival: (rival.after.excess, rival.after.cycles))
