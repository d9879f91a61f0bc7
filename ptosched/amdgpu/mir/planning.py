"""Scheduling one function, whose regions all have to fit the registers of one occupancy."""

from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from typing import NamedTuple

from ptosched.amdgpu.mir.aliasing import Aliasing
from ptosched.amdgpu.mir.allocation import allocated
from ptosched.amdgpu.mir.describe import Describer, instruction_of
from ptosched.amdgpu.mir.liveness import live_before, live_out_of_blocks
from ptosched.amdgpu.mir.occupancy import limits_for, waves_with
from ptosched.amdgpu.mir.ordering import memory_edges
from ptosched.amdgpu.mir.program import Function
from ptosched.amdgpu.mir.search import best_order, restated
from ptosched.ir.source import Source
from ptosched.sched.instr import Instr, Reg
from ptosched.sched.model import Model
from ptosched.sched.pressure import follow
from ptosched.sched.problem import Problem
from ptosched.sched.regions import Coverage, Region, split
from ptosched.sched.result import BlockResult, FunctionResult, RegionResult, Rewrite

_MOST_ATTEMPTS = 10


class _Attempt(NamedTuple):
    """An order for each region, with the registers that LLVM would allocate for them all."""

    results: Sequence[RegionResult]
    registers: Mapping[str, int]
    waves: int

    def peak(self, bank: str) -> int:
        """The most that are live at once in any region."""
        lifetimes = ((result.problem.lifetimes, result.after.order) for result in self.results)
        peaks = (follow(each, order).peak[each.sets.index(bank)] for each, order in lifetimes)
        return max(peaks, default=0)

    def rating(self) -> tuple[int, int, int]:
        trials = [result.after for result in self.results]
        return -self.waves, sum(t.excess for t in trials), sum(t.cycles for t in trials)


class Planner:
    def __init__(self, source: Source, function: Function, model: Model) -> None:
        self._source, self._function, self._model = source, function, model
        describer = Describer(source, function, model)
        self._blocks = [describer.block(block) for block in function.blocks]
        self._live_out = live_out_of_blocks(function.blocks, self._blocks)
        registers = allocated(function, self._blocks, self._live_out)
        waves = waves_with(function, registers)
        limits, aliasing = limits_for(function, waves, registers), Aliasing(function.ir)
        self._block_of: list[int] = []
        results = []
        for index, instrs in enumerate(self._blocks):
            for region, live in reversed(
                list(_regions_from_the_end(instrs, self._live_out[index]))
            ):
                edges = memory_edges(list(map(instruction_of, region.instrs)), aliasing)
                problem = Problem(region, model, live, limits=limits, extra_edges=edges)
                results.append(RegionResult.unchanged(problem))
                self._block_of.append(index)
        self._input = _Attempt(results, registers, waves)

    def unchanged(self) -> FunctionResult:
        return self._result(self._input)

    def scheduled(self, effort: int) -> FunctionResult:
        """Aim for the most waves, and use fewer registers until the allocation allows them.

        Where that cannot be done, start over with the room of the most waves that were reached.
        """
        function, attempts = self._function, [self._input]
        waves = function.occupancy
        limits = limits_for(function, waves, self._input.registers)
        for _ in range(_MOST_ATTEMPTS):
            attempts.append(attempt := self._attempt(limits, attempts[-1], effort))
            if attempt.waves >= waves:
                break
            if not (limits := self._tightened(limits, attempt, waves)):
                best = max(attempts, key=lambda each: each.waves)
                waves, limits = best.waves, limits_for(function, best.waves, best.registers)
        most = max(attempts, key=lambda each: each.waves)
        limits = limits_for(function, most.waves, most.registers)
        rivals = (self._under(limits, each) for each in attempts if each.waves == most.waves)
        return self._result(min(rivals, key=_Attempt.rating))

    def _attempt(self, limits: Mapping[str, int], previous: _Attempt, effort: int) -> _Attempt:
        results = []
        for known, restatement in zip(
            previous.results, self._under(limits, previous).results, strict=True
        ):
            is_tighter = all(limits[bank] <= old for bank, old in known.problem.limits.items())
            is_settled = previous is not self._input and is_tighter and not restatement.after.excess
            results.append(restatement if is_settled else best_order(restatement, effort))
        blocks = [list(instrs) for instrs in self._blocks]
        for index, result in zip(self._block_of, results, strict=True):
            region = result.problem.region
            blocks[index][region.start : region.end] = (
                region.instrs[n] for n in result.after.order
            )
        registers = allocated(self._function, blocks, self._live_out)
        return _Attempt(results, registers, waves_with(self._function, registers))

    def _tightened(
        self, limits: Mapping[str, int], attempt: _Attempt, waves: int
    ) -> dict[str, int]:
        """Lower limits for the banks that took too much; none if these were already out of reach."""
        room, lower = limits_for(self._function, waves, attempt.registers), dict(limits)
        for bank, limit in limits.items():
            if (over := attempt.registers[bank] - room[bank]) > 0:
                if (peak := attempt.peak(bank)) > limit:
                    return {}
                lower[bank] = max(1, peak - (over + 1) // 2 - 1)
        return {} if lower == limits else lower

    def _under(self, limits: Mapping[str, int], attempt: _Attempt) -> _Attempt:
        results = []
        for result in attempt.results:
            problem = copy(result.problem)
            problem.limits = dict(limits)
            results.append(restated(problem, result))
        return attempt._replace(results=results)

    def _result(self, attempt: _Attempt) -> FunctionResult:
        function = self._function
        regions: list[list[RegionResult]] = [[] for _ in function.blocks]
        for index, result in zip(self._block_of, attempt.results, strict=True):
            regions[index].append(result)
        labels = (f"bb.{block.number}" for block in function.blocks)
        change = f"expected {_occupancy(self._input)} -> {_occupancy(attempt)}"
        return FunctionResult(
            name=function.name,
            target=function.target.name,
            model=self._model,
            blocks=list(map(BlockResult, regions, labels)),
            coverage=Coverage.of(instr for instrs in self._blocks for instr in instrs),
            rewrites=[Rewrite("occupancy", self._source.line(function.start), change)]
            * bool(function.classes),
        )


def _occupancy(attempt: _Attempt) -> str:
    counts = (f"{count} {bank.upper()}s" for bank, count in attempt.registers.items() if count)
    return f"{attempt.waves} waves ({', '.join(counts)})"


def _regions_from_the_end(
    instrs: Sequence[Instr], live_out: set[Reg]
) -> Iterator[tuple[Region, list[Reg]]]:
    live, position = live_out.copy(), len(instrs)
    for region in reversed(split(instrs)):
        live, position = live_before(instrs[region.end : position], live), region.end
        yield region, sorted(live, key=lambda reg: reg.name)
