"""The time of a mixed kernel: the longest path through the graph of its three cores."""

from collections import Counter, defaultdict

from ptosched.check.sync.block import CUBE, Block, Node
from ptosched.check.sync.cores import Cores
from ptosched.check.sync.run.machine import Patience
from ptosched.check.sync.run.numbers import Atoms
from ptosched.check.sync.run.trace import Exchanged, Issue
from ptosched.check.sync.run.values import Seat
from ptosched.ir.ops import Op
from ptosched.passes.sync.costs import Assumptions, Costs, Inputs
from ptosched.passes.sync.section import (
    BlockEstimate,
    CoreTime,
    CoreWait,
    PipeLoad,
    Signalling,
    Slot,
)
from ptosched.passes.sync.timing import FlagClock, PipeSimulator, assume_inputs, chooser
from ptosched.pto.memory.runs import covered
from ptosched.pto.pipes.kernel import Kernel
from ptosched.pto.pipes.mixed import mixed_kernel
from ptosched.pto.pipes.pipetable import PIPES
from ptosched.pto.syntax.module import Module

_PATIENCE = Patience(ops=6_000)
_MAX_SLOTS = 20_000

Span = tuple[int, int]


def estimate_block(kernel: Kernel, function: Op, assumed: Assumptions) -> BlockEstimate | None:
    """None unless the function is a mixed kernel, or the half of one that comes last."""
    mixed, module = mixed_kernel(kernel, function), kernel.module
    if mixed is None or any(half.start > function.start for half in mixed):
        return None
    cores = Cores(kernel, mixed)
    atoms = Atoms(chooser(module, _inputs(cores, assumed)), {})
    block = cores.run(atoms, _PATIENCE)
    costs = {seat: Costs(kernel, mixed.half(seat.kind), assumed) for seat in cores.seats}
    timer = _Timer(module, costs)
    for node in block.order:
        timer.time(node)
    if not timer.slots:
        return None
    last = max(cores.seats, key=lambda seat: timer.core(seat, 1).end)
    scale = _scale(block, last, costs[last])
    times = [timer.core(seat, scale) for seat in cores.seats]
    hangs = any(node.lacks and block.is_whole(node.lacks.sender) for node in block.nodes)
    is_whole = all(map(block.is_whole, cores.seats))
    hangs |= is_whole and len(block.order) < len(block.nodes)
    return BlockEstimate(
        functions=list(dict.fromkeys(map(module.symbol, mixed))),
        inputs=[(value.name, number) for value, number in atoms.inputs.items()],
        complete=not hangs and all(trace.finished for trace in block.traces.values()),
        cycles=round(costs[CUBE].model.launch) + max(core.end for core in times),
        cores=times,
        waits=[
            CoreWait(_name(seat), op.name, module.line(op), round(cycles * scale))
            for (seat, op), cycles in timer.stalls.most_common()
        ],
        slots=timer.slots[:_MAX_SLOTS],
        signals=[signal for signal in timer.signals if signal.second < _MAX_SLOTS],
    )


def _inputs(cores: Cores, assumed: Assumptions) -> Inputs:
    """Each half's own, of which the cube's count for the arguments that they share."""
    line = cores.kernel.module.line
    cube, *others = (
        assumed.inputs.get(line(program.function)) or assume_inputs(program, assumed.arg)
        for program in dict.fromkeys(cores.programs.values())
    )
    return cube._replace(numbers={**others[0].numbers, **cube.numbers}) if others else cube


def _scale(block: Block, seat: Seat, costs: Costs) -> float:
    """Trips that were left out are taken to slow the block down as much as they do this core."""
    if not any(trace.shortened for trace in block.traces.values()):
        return 1
    simulator = PipeSimulator(costs)
    timed, _ = block.news(seat)
    return max(1, simulator.cycles(block.traces[seat]) / max(1, simulator.cycles(timed)))


def _name(seat: Seat) -> str:
    return "cube" if seat == CUBE else f"vector{seat.subblock}"


class _Timer:
    def __init__(self, module: Module, costs: dict[Seat, Costs]) -> None:
        self.slots: list[Slot] = []
        self.signals: list[Signalling] = []
        self.stalls: Counter[tuple[Seat, Op]] = Counter()
        self._module = module
        self._clocks = {seat: FlagClock(own) for seat, own in costs.items()}
        self._ends: dict[Node, tuple[int, int]] = {}
        """When each node is over, and the last slot on the longest path to it."""
        self._arriving: dict[tuple[Seat, str], list[tuple[str, int]]] = defaultdict(list)
        self._working: dict[tuple[Seat, str], list[Span]] = defaultdict(list)
        self._stalled: dict[Seat, list[Span]] = defaultdict(list)

    def time(self, node: Node) -> None:
        (seat, pipe), event = node.lane, node.event
        own = (self._ends[other] for other in node.after if other is not node.post)
        ready, slot = max(own, default=(0, -1))
        if isinstance(event, Issue) and node.is_work:
            cycles = self._clocks[seat].issue(event).cycles
            self._working[node.lane].append((ready, ready + cycles))
            slot = self._slot(event.step.op.name, event.step.op, node, ready, cycles)
            for lane in (node.lane, (seat, "S")):
                self.signals += [Signalling(*one, slot) for one in self._arriving.pop(lane, ())]
            ready += cycles
        elif node.post and isinstance(event, Exchanged):
            posted, cause = self._ends[node.post]
            if cause >= 0:
                self._arriving[node.lane].append((f"{_name(node.post.lane[0])} to {pipe}", cause))
            if posted > ready:
                self._stalled[seat].append((ready, posted))
                self.stalls[seat, event.op] += posted - ready
                self._slot(f"wait in {event.op.name}", event.op, node, ready, posted - ready)
                ready, slot = posted, cause
        self._ends[node] = ready, slot

    def core(self, seat: Seat, scale: float) -> CoreTime:
        lanes = {pipe: spans for pipe in PIPES if (spans := self._working[seat, pipe])}
        working = [span for spans in lanes.values() for span in spans]
        active = working + self._stalled[seat]
        loads = [
            PipeLoad(pipe, round(len(spans) * scale), round(covered(spans) * scale))
            for pipe, spans in lanes.items()
        ]
        end, waiting = (
            max((end for _, end in active), default=0),
            covered(active) - covered(working),
        )
        return CoreTime(_name(seat), round(end * scale), round(waiting * scale), loads)

    def _slot(self, name: str, op: Op, node: Node, start: int, cycles: int) -> int:
        track = f"{_name(node.lane[0])} {node.lane[1]}"
        self.slots.append(Slot(name, self._module.line(op), track, start, start, cycles))
        return len(self.slots) - 1
