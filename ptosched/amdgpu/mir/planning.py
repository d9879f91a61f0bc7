"""One function, from its blocks to its regions and back to a result."""

from collections.abc import Iterator, Mapping, Sequence

from ptosched.amdgpu.mir.aliasing import Aliasing
from ptosched.amdgpu.mir.allocation import allocated
from ptosched.amdgpu.mir.describe import Describer, instruction_of
from ptosched.amdgpu.mir.fitting import Choice, Fitter
from ptosched.amdgpu.mir.liveness import live_before, live_out_of_blocks
from ptosched.amdgpu.mir.occupancy import limits_for, waves_with
from ptosched.amdgpu.mir.ordering import memory_edges
from ptosched.amdgpu.mir.program import Function
from ptosched.amdgpu.mir.search import Option, RegionSearch
from ptosched.ir.source import Source
from ptosched.sched.instr import Instr, Reg
from ptosched.sched.model import Model
from ptosched.sched.regions import Coverage, Region, split
from ptosched.sched.search.problem import Problem
from ptosched.sched.search.result import BlockResult, FunctionResult, RegionResult, Rewrite


class Planner:
    def __init__(self, source: Source, function: Function, model: Model, effort: int) -> None:
        self._source, self._function, self._model, self._effort = source, function, model, effort
        describer, aliasing = Describer(source, function, model), Aliasing(function.ir)
        self._blocks = [describer.block(block) for block in function.blocks]
        self._live_out = live_out_of_blocks(function.blocks, self._blocks)
        registers = allocated(function, self._blocks, self._live_out)
        limits = limits_for(function, function.occupancy, registers)
        self._regions: list[tuple[int, Region]] = []
        self._searches = []
        for index, instrs in enumerate(self._blocks):
            for region, live in reversed([*_regions_from_the_end(instrs, self._live_out[index])]):
                edges = memory_edges(list(map(instruction_of, region.instrs)), aliasing)
                problem = Problem(region, model, live, limits=limits, extra_edges=edges)
                self._searches.append(RegionSearch(problem, effort))
                self._regions.append((index, region))
        options = [search.given for search in self._searches]
        self._input = Choice(options, registers, waves_with(function, registers))

    def unchanged(self) -> FunctionResult:
        return self._result(self._input)

    def scheduled(self) -> FunctionResult:
        fitter = Fitter(self._function, self._searches, self._allocated, self._effort)
        return self._result(fitter.best(self._input))

    def _allocated(self, options: Sequence[Option]) -> Mapping[str, int]:
        blocks = [list(instrs) for instrs in self._blocks]
        for (index, region), option in zip(self._regions, options, strict=True):
            reordered = (region.instrs[node] for node in option.candidate.order)
            blocks[index][region.start : region.end] = reordered
        return allocated(self._function, blocks, self._live_out)

    def _result(self, choice: Choice) -> FunctionResult:
        function = self._function
        limits = limits_for(function, choice.waves, choice.registers)
        results: list[list[RegionResult]] = [[] for _ in function.blocks]
        chosen = zip(self._regions, self._searches, choice.options, strict=True)
        for (index, _), search, option in chosen:
            results[index].append(search.result(option, limits))
        labels = (f"bb.{block.number}" for block in function.blocks)
        change = f"expected {_occupancy(self._input)} -> {_occupancy(choice)}"
        occupancy = Rewrite("occupancy", self._source.line(function.start), change)
        return FunctionResult(
            name=function.name,
            target=function.target.name,
            model=self._model,
            blocks=list(map(BlockResult, results, labels)),
            coverage=Coverage.of(instr for instrs in self._blocks for instr in instrs),
            rewrites=[occupancy] if function.classes else [],
        )


def _occupancy(choice: Choice) -> str:
    counts = (f"{count} {bank.upper()}s" for bank, count in choice.registers.items() if count)
    return f"{choice.waves} waves ({', '.join(counts)})"


def _regions_from_the_end(
    instrs: Sequence[Instr], live_out: set[Reg]
) -> Iterator[tuple[Region, list[Reg]]]:
    live, position = live_out.copy(), len(instrs)
    for region in reversed(split(instrs)):
        live, position = live_before(instrs[region.end : position], live), region.end
        yield region, sorted(live, key=lambda reg: reg.name)
