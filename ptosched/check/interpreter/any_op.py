"""What any op does to a core, as far as the tables say. An op is read once, and run often."""

import re
from collections.abc import Callable

from ptosched.check.interpreter import vectors
from ptosched.check.interpreter.core import Core, RunNumbers
from ptosched.check.interpreter.machine import CannotRunError, Datum, Values
from ptosched.check.interpreter.memory import fingerprint, of_text
from ptosched.check.interpreter.tiles import Tile
from ptosched.ir.ops import Op, Value
from ptosched.pto.memory import views
from ptosched.pto.pipes.kernel import Kernel
from ptosched.pto.pipes.pipetable import ALL
from ptosched.pto.semantics.ops import access_of, memory_operands
from ptosched.pto.syntax import spelling

Effect = Callable[[Core, Values], None]

_NO_MEANING = re.compile(r",\s*ptosched\.copy = \d+ : i32|ptosched\.copy = \d+ : i32,?|\s+")
SEEN_BY_OTHERS = re.compile(
    r"pto\.(comm\.|fence\.|cmo\.|tpush|tpop|tfree|talloc|t?print|dcci|dsb|tsync)"
)
HANDS_OVER_MEMORY = re.compile(r"pto\.(sync\.|syncall|(set|wait)_(cross|intra)_block|trap)")
_WRITES_OTHER_CORE = re.compile(
    r"pto\.(copy_matrix_cc_to_ub|mte_l0c_ub|copy_[cu]buf_to_[cu]buf|mte_(ub_l1|l1_ub))"
)


def meaning(kernel: Kernel, op: Op) -> int:
    return of_text(op.name + _NO_MEANING.sub("", kernel.module.shape(op)).replace("{}", ""))


class AnyOp:
    def __init__(self, kernel: Kernel, op: Op) -> None:
        self.kernel, self.module, self.op = kernel, kernel.module, op
        self.meaning = meaning(kernel, op)
        self.memory = memory_operands(self.module, op)
        self.uses = [use for step in kernel.work(op).steps for use in step.uses]
        self.scalars = [value for value in op.operands if not kernel.handle(value)]
        self.origin = self.module.source.origin(op.name_start)

    def define(self, core: Core, values: Values, made: int) -> None:
        """Give the op's results values that nothing more is known of."""
        for result in self.op.results:
            written, own = self.module.type_of(result), fingerprint(made, result.index)
            if handle := self.kernel.handle(result):
                values[result] = outside(
                    self.kernel, result, values, own if handle.kind == "tile" else None
                )
            elif spelling.vector_element(written) or spelling.is_mask(written):
                values[result] = vectors.opaque(own)
            else:
                values[result] = core.scalar(own, spelling.integer_bits(written))

    def number(self, values: Values, value: Value) -> int:
        if not isinstance(number := values[value], int):
            raise CannotRunError(self.op)
        return number

    def tile(self, values: Values, value: Value) -> Tile:
        if not isinstance(tile := values[value], Tile):
            raise CannotRunError(self.op)
        return tile

    def pure_op(self, core: Core, values: Values) -> None:
        self.define(
            core, values, fingerprint(self.meaning, core.of(values[v] for v in self.op.operands))
        )

    def other_op(self, core: Core, values: Values) -> None:
        """By the bytes that the table of pipes says it touches."""
        op, facts, work = self.op, self.module.facts(self.op), self.kernel.work(self.op)
        numbers, uses = RunNumbers(values), self.uses
        named = [use for use in uses if use.operand in op.operands or use.operand is None]
        touched = [
            values[use.operand] if use.operand and use.extent is None else use.touched(numbers)
            for use in named
        ]
        if work.loop_registers and core.registers[work.loop_registers]:
            touched = [place.anywhere() for place in touched]
        staged, places = work.staging_tiles, zip(named, touched, strict=True)
        read = [
            core.read(place) for use, place in places if use.reads and use.operand not in staged
        ]
        state = [core.registers[name] for kind, name in facts.state if kind != "write"]
        made = fingerprint(self.meaning, core.of(values[v] for v in self.scalars), *read, *state)
        if uses and facts.level != "vector":
            made = fingerprint(made, core.modes)
        is_unknown = not facts.known or any(step.pipe == ALL for step in work.steps)
        hands_over = is_unknown or bool(HANDS_OVER_MEMORY.match(op.name))
        if hands_over or SEEN_BY_OTHERS.match(op.name) or self._writes_other_core():
            addressed = [v for v in op.operands if hands_over or not isinstance(values[v], Tile)]
            made = core.show(
                op, fingerprint(made, core.of(values[v] for v in addressed)), hands_over
            )
        elif not (uses or facts.pure or facts.level == "vector"):
            core.modes = fingerprint(core.modes, made)
        for position, (use, place) in enumerate(zip(named, touched, strict=True)):
            if use.writes:
                core.write(op, place, fingerprint(made, position), surely=not use.doubtful)
        for kind, name in facts.state:
            if kind in ("write", "clobber"):
                core.registers[name] = made
        if op.name.startswith("pto.set_loop_size_"):
            core.registers[op.name.rpartition("_")[2]] = any(values[v] != 1 for v in op.operands)
        self.define(core, values, made)
        if facts.footprint and (access := access_of(self.module, op)) and access.advanced:
            self.pointer(values, access.advanced)

    def pointer(self, values: Values, result: Value) -> None:
        """Or a view of global memory."""
        handle = self.kernel.handle(result)
        assert handle
        values[result] = views.result_place(self.module, result, handle, RunNumbers(values))

    def _writes_other_core(self) -> bool:
        return bool(_WRITES_OTHER_CORE.match(self.op.name)) and "ubuf_to_ubuf" not in self.op.name


def outside(kernel: Kernel, value: Value, values: Values, buffer: int | None) -> Datum:
    """A tile, view or pointer that is not made from another."""
    handle = kernel.handle(value)
    assert handle
    if handle.kind != "tile":
        return views.outside_place(value, handle, RunNumbers(values), handle.space == "gm")
    if len(handle.shape) != 2 or not (handle.shape[0] and handle.shape[1]):
        raise CannotRunError(value.op or value.block.parent)
    return Tile.of(handle, (handle.shape[0], handle.shape[1]), buffer)
