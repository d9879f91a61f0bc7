"""Choosing an order for each region of a function, so that together they keep the most waves."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ptosched.amdgpu.mir.program import Function
from ptosched.ir.source import Source
from ptosched.passes.mir.aliasing import Aliasing, memory_edges
from ptosched.passes.mir.allocation import allocated
from ptosched.passes.mir.describe import Describer, instruction_of
from ptosched.passes.mir.liveness import live_before, live_out_of_blocks
from ptosched.passes.mir.occupancy import limits_for, waves_with
from ptosched.passes.mir.search import Option, RegionSearch
from ptosched.sched.cost import Cost
from ptosched.sched.instr import Instr, Reg
from ptosched.sched.model import Model
from ptosched.sched.regions import Coverage, Region, split
from ptosched.sched.search.problem import Problem
from ptosched.sched.search.result import BlockResult, FunctionResult, RegionResult, Rewrite

_MOST_LIMITS = 5
_DEAREST_STEP = 1.5
# Instructions for which the allocation is predicted, in trying one region's options at a time.
_WORK_PER_EFFORT = 16_000

Allocator = Callable[[Sequence[Option]], Mapping[str, int]]


class Choice(NamedTuple):
    """An order for each region, with the registers that LLVM would allocate for them all."""

    options: Sequence[Option]
    registers: Mapping[str, int]
    waves: int

    @property
    def cycles(self) -> int:
        return sum(option.cycles for option in self.options)

    def cost(self, limits: Mapping[str, int]) -> Cost:
        return Cost(self.cycles, (sum(option.excess(limits) for option in self.options),))

    def register_rank(self) -> tuple[int, int]:
        """Sorts by the most waves, and then by the fewest vector registers."""
        return -self.waves, self.registers["vgpr"] + self.registers["agpr"]

    def peak(self, bank: str) -> int:
        return max((option.peaks[bank] for option in self.options), default=0)


class OccupancySearch:
    def __init__(
        self, function: Function, searches: Sequence[RegionSearch], allocate: Allocator, effort: int
    ) -> None:
        self._function, self._searches, self._allocate = function, searches, allocate
        size = sum(len(block.instructions) for block in function.blocks)
        self._tries = _WORK_PER_EFFORT * effort // max(size, 1)

    def best(self, given: Choice) -> Choice:
        """It never has fewer waves than `given`, which is the input."""
        ceiling = self._function.occupancy
        tried = [given, *self._descent(ceiling, given)]
        if len(tried) == 2 and tried[-1].waves == ceiling == given.waves:
            return tried[-1]
        leanest = min(tried, key=Choice.register_rank)
        if leanest.waves < ceiling:
            leanest = self._with_fewer_registers(leanest)
            tried += leanest, *self._descent(leanest.waves, leanest)
        best = self._fastest(leanest.waves, tried)
        # Past the first step above the input's occupancy, a step has to be worth what it costs.
        if (fewer := self._one_step_down(best)) > given.waves:
            rival = self._fastest(fewer, [best, *self._descent(fewer, best)])
            if best.cycles > _DEAREST_STEP * rival.cycles:
                return rival
        return best

    def _fastest(self, waves: int, tried: Sequence[Choice]) -> Choice:
        """With at least so many waves, which one of `tried` has."""
        rivals = [choice for choice in tried if choice.waves >= waves]
        room = limits_for(self._function, waves, rivals[0].registers)
        best = min(rivals, key=lambda rival: rival.cost(room).rank)
        return self._with_fewer_cycles(best, waves)

    def _one_step_down(self, choice: Choice) -> int:
        """The most waves that allow more registers."""
        target = self._function.target
        return target.occupancy(target.budget(choice.waves).vector + 1, 0)

    def _descent(self, waves: int, start: Choice) -> list[Choice]:
        """Schedule for lower and lower limits, until the allocation allows the waves."""
        limits, choices = limits_for(self._function, waves, start.registers), []
        for _ in range(_MOST_LIMITS):
            choices.append(choice := self._choice([s.best(limits) for s in self._searches]))
            room = limits_for(self._function, waves, choice.registers)
            over = {
                b: choice.registers[b] - room[b] for b in limits if choice.registers[b] > room[b]
            }
            if choice.waves >= waves or not over or any(choice.peak(b) > limits[b] for b in over):
                break
            limits |= {bank: choice.peak(bank) - count // 2 - 2 for bank, count in over.items()}
        return choices

    def _with_fewer_registers(self, best: Choice) -> Choice:
        """Where the live values would fit one more wave, some other order may pack better."""
        room = limits_for(self._function, best.waves + 1, best.registers)
        fitting = [[o for o in search.options if not o.excess(room)] for search in self._searches]
        swaps = [(index, option) for index, options in enumerate(fitting) for option in options]
        swaps.sort(key=lambda swap: swap[1].peaks["vgpr"] - best.options[swap[0]].peaks["vgpr"])
        if not all(fitting):
            return best
        for index, option in swaps[: self._tries // 2]:
            if option is not best.options[index]:
                best = min(self._swapped(best, index, option), best, key=Choice.register_rank)
        return best

    def _with_fewer_cycles(self, best: Choice, waves: int) -> Choice:
        """One region at a time, from where most is to be gained: the fastest order that fits."""
        room, tries = limits_for(self._function, waves, best.registers), self._tries
        faster = {}
        for index, current in enumerate(best.options):
            roomy = (
                o for o in self._searches[index].options if o.excess(room) <= current.excess(room)
            )
            if options := [option for option in roomy if option.cycles < current.cycles]:
                faster[index] = sorted(options, key=lambda option: option.cycles)
        for index in sorted(faster, key=lambda i: faster[i][0].cycles - best.options[i].cycles):
            stride = 1 + 2 * len(faster[index]) // max(tries, 1)
            for option in faster[index][::stride][:tries]:
                tries -= 1
                if (rival := self._swapped(best, index, option)).waves >= waves:
                    best = rival
                    break
        return best

    def _swapped(self, choice: Choice, index: int, option: Option) -> Choice:
        return self._choice([*choice.options[:index], option, *choice.options[index + 1 :]])

    def _choice(self, options: Sequence[Option]) -> Choice:
        registers = self._allocate(options)
        return Choice(options, registers, waves_with(self._function, registers))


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
        search = OccupancySearch(self._function, self._searches, self._allocated, self._effort)
        return self._result(search.best(self._input))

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
