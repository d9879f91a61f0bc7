"""What each op of a module does on which pipe."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from ptosched.ir.ops import Op, Value
from ptosched.pto import syntax
from ptosched.pto.module import Module
from ptosched.pto.optable import footprint_bytes
from ptosched.pto.sync import facts
from ptosched.pto.sync.facts import ALL, ExtentRule, Route, Rule, StepRule, Target
from ptosched.pto.sync.handles import Handle, handle_of
from ptosched.pto.sync.signals import Signal, read_signal

_PIPE_OF_HELPER = {"cube": "M", "vector": "V", "simd": "V"}
_LETTER_OF_EFFECT = {"read": "r", "write": "w", "readwrite": "x", "none": "-"}
_LETTER_OF_MEMORY = {"read": "r", "write": "w", "any": "s"}
_OUTS = re.compile(r"\bouts\s*\(")
_LOOP_GROUP = re.compile(r"\bloop\s*\(([^()]*)\)")
_DIST = re.compile(r'"(\w+)"')
_UNIT_FLAG = re.compile(r"\bunit_flag|(?:acc|st)_phase\W+(?:partial|final)")
_A5_DEVICES = ("Ascend950", "Ascend910_95")
_SYMBOL_USERS = ("func.call", "pto.simt_launch")
_MAX_CALL_DEPTH = 32


class Extent(NamedTuple):
    """What is touched through a pointer: rows whose length is `scale` times the `factors`.

    A scale of 0 is one element, or with no factors an unknown length.
    """

    scale: int = 0
    factors: tuple[Value, ...] = ()
    rows: tuple[tuple[Value, Value], ...] = ()
    gaps: bool = False
    offset: Value | None = None
    unit: int = 0
    """The bytes that one step of the offset is worth; 0 for an element."""
    masked: bool = False
    scattered: bool = False


class Use(NamedTuple):
    """An access through an operand. With no operand, it may be anywhere in the space."""

    operand: Value | None
    space: str
    writes: bool
    reads: bool
    doubtful: bool = False
    """Some targets or forms do not make this access."""
    extent: Extent | None = None


class Step(NamedTuple):
    """An op's work on one pipe. An op that nothing describes has one step, on ALL."""

    op: Op
    phase: int
    pipe: str
    uses: tuple[Use, ...]


class Work(NamedTuple):
    steps: tuple[Step, ...] = ()
    own_flags: tuple[tuple[Route, int], ...] = ()
    loop_registers: str = ""
    waiver: str = ""
    """A rule's, or "registers" for vector code, which only `mem_bar` orders with its like."""
    unit_flag: bool = False
    """The hardware orders this op's use of the accumulator with the next one's that says so too."""


NO_WORK = Work()


class Kernel:
    """A module, with each answer kept."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self._handles: dict[Value, Handle | None] = {}
        self._works: dict[Op, Work] = {}
        self._signals: dict[Op, Signal | None] = {}
        self._targets: dict[Op, tuple[Target, bool]] = {}
        self._summaries: dict[Op, dict[str, list[Use]] | None] = {}
        self._call_depth = 0

    def handle(self, value: Value) -> Handle | None:
        if value not in self._handles:
            is_number = value.op and value.op.name == "arith.constant"
            self._handles[value] = None if is_number else handle_of(self.module.type_of(value))
        return self._handles[value]

    def signal(self, op: Op) -> Signal | None:
        if op not in self._signals:
            self._signals[op] = read_signal(self.module, op)
        return self._signals[op]

    def work(self, op: Op) -> Work:
        if (work := self._works.get(op)) is None:
            work = self._works[op] = self._read_work(op)
        return work

    def target(self, op: Op) -> Target:
        return self._target(op)[0]

    def target_is_assumed(self, op: Op) -> bool:
        return self._target(op)[1]

    def has_address(self, op: Op) -> bool:
        if op.name not in ("pto.alloc_tile", "pto.alloc_multi_tile"):
            return False
        if op.generic:
            return bool(op.operands) and self.module.type_of(op.operands[0]) == "i64"
        return bool(re.search(r"\baddr\s*=\s*%", self.module.header(op)))

    def unplanned(self, function: Op) -> list[Op]:
        """Tiles that have no address yet, and that no `tassign` gives one."""
        ops = list(function.walk())
        assigned = {op.operands[0].op for op in ops if op.name == "pto.tassign" and op.operands}
        tiles = (op for op in ops if op.name in ("pto.alloc_tile", "pto.alloc_multi_tile"))
        return [op for op in tiles if not self.has_address(op) and op not in assigned]

    def post_update(self, op: Op) -> Value | None:
        """The elements by which a vector access advances the pointer that it returns."""
        known = self.module.facts(op)
        advances = known.footprint and not known.offset_bytes and self._returns_pointer(op)
        return self._offset_operand(op) if advances else None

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
    def called(self) -> set[Op]:
        """The functions that another one calls."""
        return {
            callee
            for function in self.module.all_functions
            for op in function.walk()
            if op.name in _SYMBOL_USERS and (callee := self._named(op)) and callee is not function
        }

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
        function = next((outer for outer in op.ancestors() if outer.name == "func.func"), op)
        if function not in self._targets:
            named = self.module.target(function)
            device = self.module.inherited_attribute(function, "pto.device-spec") or ""
            is_a5 = named.lower() == "a5" if named else device.startswith(_A5_DEVICES)
            self._targets[function] = "a5" if is_a5 else "a3", not (named or is_a5)
        return self._targets[function]

    def _read_work(self, op: Op) -> Work:
        known = self.module.facts(op)
        if op.name.startswith("func.call"):
            return self._call(op)
        if op.regions or known.terminates or known.pure:
            return NO_WORK
        ins, outs = self._memory_operands(op)
        if not (ins or outs):
            return NO_WORK
        for rule in facts.rules().get(op.name, ()):
            if self._fits(rule, op, ins, outs):
                return self._apply(rule, op, ins, outs)
        if known.level == "tile":
            return self._apply(facts.TILE_RULE, op, ins, outs)
        if known.memory:
            letter = _LETTER_OF_MEMORY[known.memory]
            rule = Rule([StepRule("V" if known.level else "S", letter)], scattered=True)
            return self._apply(rule, op, ins, outs)
        return Work((Step(op, 0, ALL, ()),))

    def _memory_operands(self, op: Op) -> tuple[list[Value], list[Value]]:
        memory = [value for value in op.operands if self.handle(value)]
        if op.name.startswith("pto.tpop_from"):
            return [value for value in op.results if self.handle(value)], []
        if self.module.facts(op).level != "tile" or not memory:
            return memory, []
        if op.generic and not re.match(r"pto\.(comm\.|tpush|tpop)", op.name):
            written = range(len(memory))[facts.generic_destinations(op.name)]
            return [v for n, v in enumerate(memory) if n not in written], [
                memory[n] for n in written
            ]
        shape = self.module.shape(op)
        found = _OUTS.search(shape)
        split = shape.count("%", 0, found.start()) if found else len(op.operands)
        ins = [value for value in op.operands[:split] if self.handle(value)]
        return ins, memory[len(ins) :]

    def _space(self, values: Sequence[Value]) -> str:
        handle = self.handle(values[0]) if values else None
        return handle.space if handle else ""

    def _fits(self, rule: Rule, op: Op, ins: list[Value], outs: list[Value]) -> bool:
        header = self.module.header(op)
        return (
            rule.source in ("", self._space(ins))
            and rule.destination in ("", self._space(outs))
            and rule.operands in (0, len(ins) + len(outs))
            and (not rule.target or rule.target == self.target(op))
            and (not rule.given or bool(re.search(rule.given, header, re.DOTALL)))
            and not (rule.unless and re.search(rule.unless, header))
        )

    def _apply(self, rule: Rule, op: Op, ins: list[Value], outs: list[Value]) -> Work:
        tiles = [value for value in ins if self._space([value]) != "gm"]
        steps = []
        for index, step in enumerate(rule.steps):
            plain = [value for value in ins if not (step.tiles and value in tiles)]
            lettered = [*_lettered(plain, step.ins), *_lettered(outs, step.outs)]
            lettered += _lettered(tiles, step.tiles) if step.tiles else ()
            uses = [
                use
                for position, (value, letter) in enumerate(lettered)
                for use in self._uses(value, letter, self._extent(rule, op, value, position))
            ]
            pipe = "V" if step.pipe == "S" and self._runs_on_vector_unit(op) else step.pipe
            steps.append(Step(op, index, pipe, tuple(uses)))
        own = [(facts.route_of(route), n) for route, ids in rule.flags.items() for n in ids]
        own += [(facts.route_of(r), n) for r in rule.flag_per_tile for n in range(len(tiles))]
        unit_flag = bool(_UNIT_FLAG.search(self.module.header(op)))
        in_registers = self.module.facts(op).level in ("vector", "vmi")
        waiver = "registers" if in_registers else rule.waiver
        return Work(tuple(steps), tuple(own), rule.loop_registers, waiver, unit_flag)

    def _runs_on_vector_unit(self, op: Op) -> bool:
        return any(
            self.module.facts(outer).vector_scope or outer.name == "pto.section.simt"
            for outer in op.ancestors()
        )

    def _uses(self, value: Value, letter: str, extent: Extent | None) -> Iterator[Use]:
        space = self._space([value])
        if letter != "-":
            yield Use(value, space, letter in "wx", letter != "w", extent=extent)
        if letter == "s":
            yield Use(value, space, writes=True, reads=False, doubtful=True, extent=extent)

    def _extent(self, rule: Rule, op: Op, value: Value, position: int) -> Extent | None:
        handle, known = self.handle(value), self.module.facts(op)
        if not handle or handle.kind != "pointer":
            return None
        offset = None if self._returns_pointer(op) else self._offset_operand(op)
        if rule.element and handle.element:
            return Extent(handle.element, offset=offset)
        if known.footprint and known.level == "vector":
            dist = _DIST.search(self.module.shape(op))
            if size := footprint_bytes(known.footprint, dist[1] if dist else "-"):
                return Extent(size, offset=offset, unit=known.offset_bytes, masked=True)
        if position < len(rule.extents) and (not op.generic or op.name.startswith("pto.copy_")):
            return self._rows(rule.extents[position], op, position)
        return Extent(scattered=rule.scattered or rule.element)

    def _rows(self, rule: ExtentRule, op: Op, position: int) -> Extent:
        operands = op.operands
        if max(*rule.bytes, *rule.rows, 0) >= len(operands):
            return Extent()
        rows = [(operands[rule.rows[0]], operands[rule.rows[1]])] if rule.rows else []
        named = {value.name: value for value in operands}
        for group in _LOOP_GROUP.findall(self.module.header(op)):
            values = [named[name] for name in syntax.split_list(group) if name in named]
            if len(values) != 3:
                return Extent()
            rows.append((values[0], values[1 + position % 2]))
        scale = 0 if rule.elements else 32 if rule.blocks else 1
        return Extent(scale, tuple(operands[n] for n in rule.bytes), tuple(rows), rule.blocks)

    def _returns_pointer(self, op: Op) -> bool:
        return any(self.handle(result) for result in op.results)

    def _offset_operand(self, op: Op) -> Value | None:
        """What follows the pointer, as in `%p[%i]`."""
        pairs = zip(op.operands, op.operands[1:], strict=False)
        return next((offset for pointer, offset in pairs if self.handle(pointer)), None)

    def _call(self, call: Op) -> Work:
        memory = [value for value in call.operands if self.handle(value)]
        function = self._named(call) if call.name == "func.call" else None
        if function and (pipe := self.helper_pipe(function)):
            listed = self.module.attribute(function, "pto.tileop.effects") or ""
            effects = [_LETTER_OF_EFFECT.get(word, "s") for word in _DIST.findall(listed)]
            effects = effects if len(effects) == len(call.operands) else ["x"] * len(call.operands)
            uses = [
                use
                for value, letter in zip(call.operands, effects, strict=True)
                if value in memory
                for use in self._uses(value, letter, self._extent(facts.TILE_RULE, call, value, 0))
            ]
            return Work((Step(call, 0, pipe, tuple(uses)),))
        callee = self.callee(call)
        summary = self._summary(callee) if callee else None
        if summary is None or ALL in summary:
            return Work((Step(call, 0, ALL, ()),))
        steps: list[Step] = []
        for pipe, kinds in summary.items():
            uses = []
            for kind in kinds:
                given = [value for value in memory if self._space([value]) == kind.space]
                extent = Extent(scattered=True)
                uses += [kind._replace(operand=value, extent=extent) for value in given]
                uses += [kind] * (kind.space != "gm" or not given)
            steps.append(Step(call, len(steps), pipe, tuple(uses)))
        return Work(tuple(steps))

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


def _lettered(values: Sequence[Value], letters: str) -> list[tuple[Value, str]]:
    return [(value, letters[min(n, len(letters) - 1)]) for n, value in enumerate(values)]
