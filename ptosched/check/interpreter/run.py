"""One function, ready to be run on any inputs."""

from functools import partial

from ptosched.check.interpreter.any_op import SEEN_BY_OTHERS, Effect, outside
from ptosched.check.interpreter.core import Core, Inputs
from ptosched.check.interpreter.machine import Action, Datum, Limits, Machine, Values
from ptosched.check.interpreter.memory import fingerprint
from ptosched.check.interpreter.tile_ops import BY_NAME, TileOp
from ptosched.check.interpreter.vector_ops import VectorOp
from ptosched.check.interpreter.vectors import opaque
from ptosched.ir.ops import Op, Value
from ptosched.pto.pipes.kernel import Kernel
from ptosched.pto.syntax import spelling


class Runnable:
    def __init__(self, kernel: Kernel, function: Op) -> None:
        self.kernel, self.function = kernel, function
        self.machine = Machine(kernel, self._action)
        self._core = Core(kernel, lambda made, bits: 0)
        self._leaves_local_memory = leaves_local_memory(kernel, function)

    def run(self, inputs: Inputs, limits: Limits) -> Core:
        core = self._core = Core(self.kernel, inputs)
        arguments = [self._argument(value) for value in self.function.blocks()[0].arguments]
        returned = self.machine.run(self.function, arguments, limits)
        core.show(self.function, core.of(returned), self._leaves_local_memory)
        return core

    def _argument(self, value: Value) -> Datum:
        name, written = argument_fingerprint(value), self.kernel.module.type_of(value)
        if self.kernel.handle(value):
            self._core.name_buffer(value, name)
            return outside(self.kernel, value, {}, name)
        if spelling.vector_element(written) or spelling.is_mask(written):
            return opaque(name)
        return self._core.scalar(name, spelling.integer_bits(written))

    def _action(self, op: Op) -> Action | None:
        effect = _effect_of(self.kernel, op)

        def action(values: Values) -> None:
            assert effect
            effect(self._core, values)

        return action if effect else None


def argument_fingerprint(value: Value) -> int:
    return fingerprint(value.index, 0)


def leaves_local_memory(kernel: Kernel, function: Op) -> bool:
    """Whether anyone may read its local memory once it has returned.

    A kernel that the host launches hands its results over in global memory, or through a FIFO.
    """
    handles = (kernel.handle(value) for value in function.blocks()[0].arguments)
    if function in kernel.called or any(handle and handle.space != "gm" for handle in handles):
        return True
    uses = (use for op in function.walk() for step in kernel.work(op).steps for use in step.uses)
    hands_over = any(SEEN_BY_OTHERS.match(op.name) for op in function.walk())
    return not (hands_over or any(use.writes and use.space == "gm" for use in uses))


def _effect_of(kernel: Kernel, op: Op) -> Effect | None:
    """None for an op that only orders others."""
    facts = kernel.module.facts(op)
    if kernel.signal(op) or op.name == "pto.mem_bar":
        return None
    if facts.level == "vector" and (effect := VectorOp(kernel, op).effect()):
        return effect
    reader = TileOp(kernel, op)
    if op.name in BY_NAME:
        return partial(BY_NAME[op.name], reader)
    if facts.level == "tile" and not SEEN_BY_OTHERS.match(op.name) and reader.is_computation():
        return reader.tile_op
    if facts.pure and any(map(kernel.handle, op.results)):
        return reader.view
    return reader.pure_op if facts.pure and not facts.state else reader.other_op
