"""Reading and verifying a guard, and building the ops that stand for one."""

import re
from typing import NamedTuple

from ptosched.ir.diagnostics import InputError, Log, note
from ptosched.ir.ops import Op
from ptosched.pto.semantics.arithmetic import signed
from ptosched.pto.semantics.registers import (
    ALL_BITS,
    WIDTH,
    WORD_TYPE,
    Override,
    Register,
    guarded_by,
)
from ptosched.pto.syntax import spelling
from ptosched.pto.syntax.module import Module
from ptosched.pto.syntax.rewriter import Builder, NewValue

_KEYS = ("controlled_bits", "required_bits")
_CLAUSE = re.compile(r"(\w+)\s*(?:\([^()]*\))?")
_NUMBER = re.compile(r"\s*(-?)(?:0x([0-9a-fA-F]{1,20})|([0-9]{1,24}))\s*(?::\s*i64\s*)?")


class RegisterOps(NamedTuple):
    """Builds a register's own ops: with `generic`, in MLIR's generic form."""

    register: Register
    generic: bool

    def guard(self, builder: Builder, bits: Override) -> Builder:
        """Returns its body."""
        name = self.register.guard
        pairs = [(key, signed(number, WIDTH)) for key, number in zip(_KEYS, bits, strict=True)]
        if self.generic:
            attributes = ", ".join(f"{key} = {number} : {WORD_TYPE}" for key, number in pairs)
            return builder.region(f'"{name}"() (', f") {{{attributes}}} : () -> ()")
        return builder.region(" ".join([name, *(f"{key}({number})" for key, number in pairs)]))

    def read(self, builder: Builder, stem: str) -> NewValue:
        name = self.register.query
        text = f'"{name}"() : () -> {WORD_TYPE}' if self.generic else f"{name} : {WORD_TYPE}"
        return builder.value(stem, text, WORD_TYPE)

    def write(self, builder: Builder, word: NewValue) -> None:
        if self.generic:
            builder.op(f'"{self.register.write}"({word.name}) : ({WORD_TYPE}) -> ()')
        else:
            builder.op(f"{self.register.write} {word.name} : {WORD_TYPE}")

    def bit_op(
        self, builder: Builder, name: str, word: NewValue, position: NewValue, stem: str
    ) -> NewValue:
        """`name` is the register's `set_bit` or `clear_bit`."""
        operands, types = f"{word.name}, {position.name}", f"{WORD_TYPE}, {WORD_TYPE}"
        if self.generic:
            return builder.value(
                stem, f'"{name}"({operands}) : ({types}) -> {WORD_TYPE}', WORD_TYPE
            )
        return builder.value(stem, f"{name} {operands} : {types} -> {WORD_TYPE}", WORD_TYPE)


def word_constant(builder: Builder, bits: int, stem: str) -> NewValue:
    return builder.constant(signed(bits, WIDTH), WORD_TYPE, stem)


def guard_bits(module: Module, op: Op) -> Override:
    header = module.header(op)
    if not op.generic:
        words = _CLAUSE.findall(header.partition("{")[0])
        for position, word in enumerate(words):
            if word not in _KEYS or word in words[:position]:
                problem = "appears twice" if word in _KEYS else "is unknown"
                raise module.error(op, f"'{op.name}' clause '{word}' {problem}")
    read = spelling.attribute if op.generic else spelling.clause
    return Override(*(_number(module, op, key, read(header, key)) for key in _KEYS))


def verify_guard(module: Module, op: Op, log: Log) -> None:
    register = guarded_by(op)
    assert register
    try:
        _verify_bits(module, op)
        _verify_place(module, op)
        _verify_body(module, op, register)
    except InputError as error:
        log.diagnostics.append(error.diagnostic)


def _number(module: Module, op: Op, key: str, text: str | None) -> int:
    if text is None:
        raise module.error(op, f"'{op.name}' needs {key}(N)")
    if found := _NUMBER.fullmatch(text):
        number = int(found[1] + found[2], 16) if found[2] else int(found[1] + found[3])
        if -(1 << WIDTH - 1) <= number <= ALL_BITS:
            return number & ALL_BITS
    raise module.error(op, f"{key} must be an integer of {WIDTH} bits, not '{text.strip()[:40]}'")


def _verify_bits(module: Module, op: Op) -> None:
    controlled, required = guard_bits(module, op)
    if not controlled:
        raise module.error(op, f"'{op.name}' must control at least one bit")
    if stray := [str(bit) for bit in range(WIDTH) if (required & ~controlled) >> bit & 1]:
        problem = f"'{op.name}' requires bits that it does not control: {', '.join(stray)}"
        raise module.error(op, problem)


def _verify_place(module: Module, op: Op) -> None:
    for outer in op.ancestors():
        if outer.name == op.name:
            around = note(module.locate(outer), "the outer guard is here")
            raise InputError(module.locate(op), f"'{op.name}' cannot be nested", around)
        if outer.name == "func.func":
            return
    raise module.error(op, f"'{op.name}' must be inside a function")


def _verify_body(module: Module, op: Op, register: Register) -> None:
    blocks = op.blocks()
    if op.results or op.operands:
        raise module.error(op, f"'{op.name}' has no operands and no results")
    if len(op.regions) != 1 or len(blocks) != 1 or blocks[0].arguments:
        raise module.error(op, f"'{op.name}' needs a body of one block with no arguments")
    held = [inner for inner in op.walk() if inner.name in register.guarded]
    # A guard inside this one has an error of its own, which says more.
    if len(held) != 1 and not any(map(guarded_by, op.walk())):
        problem = f"'{op.name}' must hold exactly one {register.guarded_noun}, not {len(held)}"
        raise module.error(op, problem)
    for inner in op.walk():
        if (access := register.access(module, inner)) not in (None, "consume"):
            does = "reads" if access == "query" else "may change"
            problem = f"'{inner.name}' {does} {register.name}, so it cannot be in a guard"
        elif inner.parent is op and module.facts(inner).terminates:
            problem = f"a guard's body has no terminator; remove '{inner.name}'"
        else:
            continue
        raise InputError(
            module.locate(inner), problem, note(module.locate(op), "the guard is here")
        )
