"""Runs the halves of a mixed kernel on the three cores of a block."""

from collections.abc import Callable

from ptosched.check.sync.block import CUBE, VECTORS, Block
from ptosched.check.sync.run import machine
from ptosched.check.sync.run.inputs import Inputs
from ptosched.check.sync.run.machine import Patience
from ptosched.check.sync.run.numbers import Atoms, Chooser
from ptosched.check.sync.run.program import Program
from ptosched.check.sync.run.trace import Trace
from ptosched.check.sync.run.values import Launch, Seat
from ptosched.ir.ops import Op
from ptosched.pto.pipes import fifos
from ptosched.pto.pipes.cores import declared_core
from ptosched.pto.pipes.exchanges import FifoOp
from ptosched.pto.pipes.kernel import Kernel
from ptosched.pto.pipes.mixed import MixedKernel, paired_fifos, shared_arguments
from ptosched.pto.pipes.pipetable import CORES, Core

# Budgets count ops run.
_BUDGET = 12_000
_BUDGET_PER_OP = 12
_WHOLE_RUN = 2_500
_SHORTEST_RUN = 400


class Cores:
    """The halves of a mixed kernel, ready to be run together."""

    def __init__(self, kernel: Kernel, mixed: MixedKernel) -> None:
        self.kernel = kernel
        programs = {function: Program(kernel, function) for function in mixed}
        self.programs = {core: programs[mixed.half(core)] for core in CORES}
        self._size = sum(len(program.ops) for program in programs.values())
        self.arguments = shared_arguments(kernel, mixed)
        vector_ops = self.ops_of("vector")
        self.are_twins = not any(op.name == "pto.get_subblock_idx" for op in vector_ops)
        """Both vector cores run just the same ops on the same addresses."""
        exchanges = [exchange for op in vector_ops if (exchange := kernel.exchange(op))]
        uses = [exchange for exchange in exchanges if isinstance(exchange, FifoOp)]
        self._target = kernel.target(mixed.cube)
        # On the A5 an unsplit FIFO joins one vector core, and kernels of those launch only that.
        is_alone = self._target == "a5" and uses and not any(use.split for use in uses)
        self.seats = [CUBE, *(VECTORS[:1] if is_alone and self.are_twins else VECTORS)]
        self.rings: dict[tuple[Op | None, Core], Op] = {}
        makers = [[op for op in self.ops_of(core) if op.name in fifos.RINGS] for core in CORES]
        for consumer in CORES:
            shared = {op: op for op in makers[0] if op in makers[1]}
            own = ([op for op in ops if op not in shared] for ops in makers)
            for end, cube_end in (
                shared | paired_fifos(kernel, next(own), next(own), consumer)
            ).items():
                self.rings[end, consumer] = self.rings[cube_end, consumer] = cube_end

    def inputs(self, run: Callable[[Chooser], list[Trace]]) -> Inputs:
        budget = _BUDGET + _BUDGET_PER_OP * self._size
        return Inputs(list(dict.fromkeys(self.programs.values())), run, budget, overdraft=budget)

    def run_next(self, inputs: Inputs, choose: Chooser) -> Block:
        """Loops are shortened sooner once the budget is spent."""
        ops = _WHOLE_RUN if inputs.budget > 0 else _SHORTEST_RUN
        inputs.budget -= self._size // 4  # what even an empty run costs
        return self.run(Atoms(choose, inputs.hints), Patience(ops=ops + 2 * self._size))

    def run(self, atoms: Atoms, patience: Patience) -> Block:
        traces: dict[Seat, Trace] = {}
        for seat in self.seats:
            if seat == VECTORS[1] and self.are_twins:
                traces[seat] = traces[VECTORS[0]]
            else:
                launch = Launch(seat, self.arguments)
                traces[seat] = machine.run_core(self.programs[seat.kind], atoms, patience, launch)
        return Block(traces, self.rings, self._target)

    def ops_of(self, core: Core) -> list[Op]:
        program = self.programs[core]
        if not program.is_mixed:
            return program.ops
        return [op for op in program.ops if _core_of(self.kernel, op) in (None, core)]


def _core_of(kernel: Kernel, op: Op) -> Core | None:
    return declared_core(kernel.module, op) or kernel.core_of(op)
