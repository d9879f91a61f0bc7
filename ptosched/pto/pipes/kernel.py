"""What each op of a module does on which pipe, calls included."""

import re
from collections.abc import Iterator
from functools import cached_property

from ptosched.ir.ops import Op, Value
from ptosched.pto.memory.regions import SCATTERED, UNKNOWN_LENGTH, Use
from ptosched.pto.pipes import exchanges, pipetable
from ptosched.pto.pipes.cores import declared_core, has_sections, section_core
from ptosched.pto.pipes.exchanges import CoreFlag, Exchange, FifoOp
from ptosched.pto.pipes.fifos import FREES, POPS, Fifo, Fifos
from ptosched.pto.pipes.forms import Form
from ptosched.pto.pipes.pipetable import ALL, CORES, Core, Target
from ptosched.pto.pipes.signals import Signal, pipes_named, read_signal
from ptosched.pto.pipes.work import NO_WORK, Step, Work, lettered_uses, unknown_work, work_of
from ptosched.pto.semantics import control
from ptosched.pto.semantics.constants import Constants
from ptosched.pto.semantics.handles import Handle
from ptosched.pto.semantics.ops import allocation_of, handle, memory_operands
from ptosched.pto.syntax.module import Module

_PIPE_OF_HELPER = {"cube": "M", "vector": "V", "simd": "V"}
_LETTER_OF_EFFECT = {"read": "r", "write": "w", "readwrite": "x", "none": "-"}
_WORD = re.compile(r'"(\w+)"')
_A5_DEVICES = ("Ascend950", "Ascend910_95")
_CALLS = ("func.call", "pto.simt_launch")
_MAX_CALL_DEPTH = 32


class Kernel:
    """A module, with each answer kept."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self.constants = Constants(module)
        self._fifos: dict[Op, Fifos] = {}
        self._handles: dict[Value, Handle | None] = {}
        self._works: dict[Op, Work] = {}
        self._signals: dict[Op, Signal | None] = {}
        self._exchanges: dict[Op, Exchange] = {}
        self._targets: dict[Op, tuple[Target, bool]] = {}
        self._summaries: dict[Op, dict[str, list[Use]] | None] = {}
        self._call_depth = 0

    def handle(self, value: Value) -> Handle | None:
        if value not in self._handles:
            self._handles[value] = handle(self.module, value)
        return self._handles[value]

    def signal(self, op: Op) -> Signal | None:
        if op not in self._signals:
            self._signals[op] = read_signal(self.module, op)
        return self._signals[op]

    def exchange(self, op: Op) -> Exchange | None:
        if op.name in exchanges.NAMES and op not in self._exchanges:
            fifos = self._fifos_around(op)
            self._exchanges[op] = exchanges.read_exchange(self.module, op, self.target(op), fifos)
        return self._exchanges.get(op)

    def work(self, op: Op) -> Work:
        if (work := self._works.get(op)) is None:
            work = self._works[op] = self._read_work(op)
        return work

    def target(self, op: Op) -> Target:
        return self._target(op)[0]

    def target_is_assumed(self, op: Op) -> bool:
        return self._target(op)[1]

    def unplanned(self, function: Op) -> list[Op]:
        """Tiles that have no address yet, and that no `tassign` gives one."""
        ops = list(function.walk())
        assigned = {op.operands[0].op for op in ops if op.name == "pto.tassign" and op.operands}
        tiles = filter(None, (allocation_of(self.module, op) for op in ops))
        return [tile.op for tile in tiles if not tile.address and tile.op not in assigned]

    def callee(self, call: Op) -> Op | None:
        """The function with a body that a call runs as ordinary code."""
        function = self._named(call) if call.name == "func.call" else None
        has_body = function and any(block.ops for block in function.blocks())
        return function if function and has_body and not self.helper_pipe(function) else None

    def helper_pipe(self, function: Op) -> str | None:
        """The pipe of a function that stands for one op."""
        keys = "pto.tileop.kind", "pto.ptodsl.subkernel_helper"
        kinds = (self.module.attribute(function, key) for key in keys)
        if self.module.attribute(function, "pto.simt_entry") is not None:
            return "V"
        return next((_PIPE_OF_HELPER[kind] for kind in kinds if kind in _PIPE_OF_HELPER), None)

    @cached_property
    def called(self) -> dict[Op, list[Op]]:
        """The functions that another one calls, each with those calls."""
        calls: dict[Op, list[Op]] = {}
        for function in self.module.all_functions:
            for op in function.walk():
                if op.name in _CALLS and (callee := self._named(op)) and callee is not function:
                    calls.setdefault(callee, []).append(op)
        return calls

    def core_of(self, op: Op) -> Core | None:
        """By its section, or by what only one kind of core has. None if either may run it."""
        if callee := self.callee(op):
            return section_core(op) or declared_core(self.module, callee)
        exchange = self.exchange(op)
        if isinstance(exchange, FifoOp) and op.name.endswith(("_aic", "_aiv")):
            return "vector" if op.name.endswith("_aic") else "cube"
        steps = self.work(op).steps if not op.name.startswith("func.") else ()
        spaces = {use.space for step in steps for use in step.uses} - {"gm"}
        needed = {step.pipe for step in steps} | set(pipes_named(self.signal(op)))
        if isinstance(exchange, CoreFlag):
            needed.add(exchange.pipe)
        able = [core for core in CORES if needed <= pipetable.pipes_of(core)]
        if len(able) == 1:
            return section_core(op) or able[0]
        by_memory: Core | None = "vector" if "ub" in spaces else "cube" if spaces else None
        return section_core(op) or by_memory

    def is_mixed(self, function: Op) -> bool:
        """Whether parts of it are for one kind of core alone: sections, or calls of such code."""
        if has_sections(function):
            return True
        calls = (op for op in function.walk() if self.callee(op))
        return not declared_core(self.module, function) and any(map(self.core_of, calls))

    def origins(self, value: Value) -> list[Value]:
        """The arguments and allocations of which the value may be a view."""
        found, seen = [], {value}
        pending = [value]
        while pending:
            current = pending.pop()
            sources = control.merged(self.module, current)
            if sources is None and current.op and current.op.name not in _CALLS:
                sources = [operand for operand in current.op.operands if self.handle(operand)][:1]
            if not sources:
                found.append(current)
            pending += [source for source in sources or () if source not in seen]
            seen.update(sources or ())
        return found

    def may_alias(self, argument: Value, depth: int = _MAX_CALL_DEPTH) -> bool:
        """Whether a caller in the file may pass this buffer for another argument as well.

        The host that launches a kernel is taken not to.
        """
        function = argument.block.parent
        for call in self.called.get(function, ()) if function else ():
            passed = _passed(call)
            buffers = [v for v in passed if (handle := self.handle(v)) and handle.space == "gm"]
            origins = [origin for value in buffers for origin in self.origins(value)]
            if len(set(origins)) < len(origins) or not depth:
                return True
            if any(origin.op or self.may_alias(origin, depth - 1) for origin in origins):
                return True
        return False

    @cached_property
    def _functions(self) -> dict[tuple[Op | None, str], Op]:
        functions = (op for op in self.module.ops() if op.name == "func.func")
        return {(op.parent, self.module.symbol(op)): op for op in functions}

    @cached_property
    def _bodies(self) -> dict[str, Op]:
        return {self.module.symbol(function): function for function in self.module.all_functions}

    def _named(self, call: Op) -> Op | None:
        name = self.module.symbol(call)
        found = (self._functions.get((scope, name)) for scope in (*call.ancestors(), None))
        function = next(filter(None, found), None)
        # Where a file is split by back end, a declaration stands for a function of another module.
        return function if function and function.regions else self._bodies.get(name, function)

    def _target(self, op: Op) -> tuple[Target, bool]:
        function = function_of(op)
        if function not in self._targets:
            named = self.module.target(function)
            device = self.module.inherited_attribute(function, "pto.device-spec") or ""
            is_a5 = named.lower() == "a5" if named else device.startswith(_A5_DEVICES)
            self._targets[function] = "a5" if is_a5 else "a3", not (named or is_a5)
        return self._targets[function]

    def _read_work(self, op: Op) -> Work:
        known = self.module.facts(op)
        if op.name.startswith(_CALLS):
            return self._call(op)
        if op.regions or known.terminates or known.pure:
            return NO_WORK
        ins, outs, _ = memory_operands(self.module, op)
        if op.name in (*POPS, *FREES):
            return self._fifo_work(op, ins)
        if not (ins or outs):
            return NO_WORK
        return work_of(Form(self.constants, op, ins, outs), self.target(op))

    def fifo(self, op: Op) -> Fifo:
        """The one that a pop or a free works on."""
        return self._fifos_around(op).fifo(op)

    def _fifos_around(self, op: Op) -> Fifos:
        function = function_of(op)
        if function not in self._fifos:
            self._fifos[function] = Fifos(self.module, function, self.target(op))
        return self._fifos[function]

    def _fifo_work(self, op: Op, own: list[Value]) -> Work:
        """Besides its own tile, the op counts as writing the one whose slot it releases."""
        fifos = self._fifos_around(op)
        tiles = list(dict.fromkeys(own + fifos.released(op)))
        if not tiles:
            return NO_WORK
        work = work_of(Form(self.constants, op, tiles, [], fifos.fifo(op).on_chip), self.target(op))
        if not work.steps or fifos.is_sure(op):
            return work
        (step,) = work.steps
        uses = tuple(use._replace(doubtful=use.operand not in own) for use in step.uses)
        return work._replace(steps=(step._replace(uses=uses),))

    def _call(self, call: Op) -> Work:
        function = self._named(call) if call.name in _CALLS else None
        if function and (pipe := self.helper_pipe(function)):
            return Work((Step(call, 0, pipe, tuple(self._helper_uses(call, function))),))
        callee = self.callee(call)
        summary = self._summary(callee) if callee else None
        if summary is None or ALL in summary:
            return unknown_work(call)
        steps: list[Step] = []
        for pipe, kinds in summary.items():
            uses = []
            for kind in kinds:
                given = [value for value in call.operands if self._space(value) == kind.space]
                uses += [kind._replace(operand=value, extent=SCATTERED) for value in given]
                if kind.space != "gm" or not given:
                    uses.append(kind)
            steps.append(Step(call, len(steps), pipe, tuple(uses)))
        return Work(tuple(steps))

    def _space(self, value: Value) -> str:
        handle = self.handle(value)
        return handle.space if handle else ""

    def _helper_uses(self, call: Op, helper: Op) -> Iterator[Use]:
        """By the effects that the helper declares, or else by what its body does."""
        passed = _passed(call)
        listed = _WORD.findall(self.module.attribute(helper, "pto.tileop.effects") or "")
        letters = [_LETTER_OF_EFFECT.get(word, "s") for word in listed]
        if len(letters) != len(passed):
            letters, others = self._effects_of_body(helper)
            yield from others
        if len(letters) != len(passed):
            letters = ["s"] * len(passed)
        for value, letter in zip(passed, letters, strict=True):
            if handle := self.handle(value):
                extent = UNKNOWN_LENGTH if handle.kind == "pointer" else None
                yield from lettered_uses(value, handle.space, letter, extent)

    def _effects_of_body(self, helper: Op) -> tuple[list[str], list[Use]]:
        """A letter for each argument, and what else it touches. No letters if that is unknown."""
        summary = self._summary(helper) if helper.blocks() else None
        if summary is None or ALL in summary:
            return [], []
        arguments = helper.blocks()[0].arguments
        read, written = set[Value](), set[Value]()
        others: dict[Use, None] = {}
        for use in (u for op in helper.walk() for step in self.work(op).steps for u in step.uses):
            origins = self.origins(use.operand) if use.operand else []
            read.update(origins if use.reads else ())
            written.update(origins if use.writes else ())
            if not origins or any(origin not in arguments for origin in origins):
                others[Use(None, use.space, use.writes, use.reads, doubtful=True)] = None
        letters = {(False, False): "-", (True, False): "r", (False, True): "w", (True, True): "x"}
        return [letters[value in read, value in written] for value in arguments], list(others)

    def _summary(self, function: Op) -> dict[str, list[Use]] | None:
        """The kinds of access that a function makes on each pipe; None if it calls itself."""
        if function not in self._summaries and self._call_depth < _MAX_CALL_DEPTH:
            self._summaries[function] = None
            self._call_depth += 1
            kinds: dict[str, dict[Use, None]] = {}
            for step in (step for op in function.walk() for step in self.work(op).steps):
                found = (Use(None, use.space, use.writes, use.reads) for use in step.uses)
                kinds.setdefault(step.pipe, {}).update(dict.fromkeys(found))
            self._call_depth -= 1
            self._summaries[function] = {pipe: list(uses) for pipe, uses in kinds.items()}
        return self._summaries.get(function)


def function_of(op: Op) -> Op:
    return next((outer for outer in op.ancestors() if outer.name == "func.func"), op)


def _passed(call: Op) -> list[Value]:
    """A launch gives its three dimensions first."""
    return call.operands[3:] if call.name == "pto.simt_launch" else call.operands
