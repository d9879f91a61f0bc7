"""Checks --expand-mad against a second statement of what each semantic MAD means.

The pass builds from a table; this reads the op's text by patterns of its own, and takes the packed
operand of the result apart again. Everything else must be as it was.
"""

import re
from itertools import zip_longest
from typing import NamedTuple

from ptosched.check.ctrl import Finding, Problem
from ptosched.check.ctrl.machine import guard_numbers
from ptosched.ir.ops import Op, Value, walk
from ptosched.pto.semantics.constants import Constants
from ptosched.pto.syntax import spelling
from ptosched.pto.syntax.module import Module

_ONES = 2**64 - 1
_SEMANTIC = re.compile(r"pto\.mad(_mx)?(_acc|_bias)?")
_GUARD = "pto.ctrl_state_guard"
_STRING = re.compile(r'"(?:[^"\\\n]|\\.)*"(?!\s*=)')
_UNIT_FLAGS = {"check_only": 2, "check_and_set": 3}
# The lowest bit and the mask of each run-time clause, in the order of the generic form's operands.
_FLAGS = {
    "unit_flag_value": (55, 3),
    "acc_init": (63, 1),
    "disable_gemv_value": (61, 1),
    "bias_init": (62, 1),
}


class _Packed(NamedTuple):
    """The OR of a number and of `(value & mask) << shift` for each part; a value is its name."""

    number: int = 0
    parts: frozenset[tuple[str, int, int]] = frozenset()

    def joined(self, other: "_Packed") -> "_Packed":
        return _Packed(self.number | other.number, self.parts | other.parts)

    def placed(self, mask: int, shift: int) -> "_Packed":
        parts = ((name, old & mask >> at, at + shift) for name, old, at in self.parts)
        kept = frozenset((name, old & _ONES >> at, at) for name, old, at in parts)
        return _Packed((self.number & mask) << shift & _ONES, kept)


def check_expansion(before: Module, after: Module) -> Finding | None:
    old_names = {value.name for op in before.ops() for value in op.results}
    old, new = Constants(before), Constants(after)
    chosen = {op for function in before.functions for op in function.walk()}
    remaining = (op for op in after.ops() if not _is_added(op, old_names))
    for was, now in zip_longest(walk(before.top.ops), remaining):
        if was is None or now is None:
            return Finding(Problem.OP_COUNT, was or before.top.ops[-1])
        if was in chosen and _SEMANTIC.fullmatch(was.name):
            if finding := _difference(old, was, new, now, next(remaining, None), old_names):
                return finding
        elif (was.name, before.header(was)) != (now.name, after.header(now)):
            return Finding(Problem.CHANGED_OP, was)
    return None


def _is_added(op: Op, old_names: set[str]) -> bool:
    is_arithmetic = op.name.startswith("arith.") and len(op.results) == 1
    return is_arithmetic and op.results[0].name not in old_names


def _difference(
    old: Constants, mad: Op, new: Constants, guard: Op, raw: Op | None, old_names: set[str]
) -> Finding | None:
    pointer_count = 4 if mad.name.endswith("_bias") else 3
    name = mad.name.removesuffix("_acc") + "_raw"
    if guard.name != _GUARD or not raw or raw.name != name or guard.blocks()[0].ops != [raw]:
        return Finding(Problem.NO_GUARD, mad, name)
    pointers = [value.name for value in mad.operands[:pointer_count]]
    if [value.name for value in raw.operands[:-1]] != pointers:
        return Finding(Problem.POINTERS, mad)
    # Strings and symbols in attributes that mean nothing here must not pass for clauses.
    text = re.sub(r"@[\w$.-]+|\bloc\(.*", "", old.module.shape(mad), flags=re.DOTALL)
    text = _STRING.sub(lambda found: found[0] if _is_choice(text, found.start()) else "", text)
    if guard_numbers(new.module.header(guard)) != _modes(text):
        return Finding(Problem.MODES, mad)
    if _unpacked(new, raw.operands[-1], old_names) != _packed(old, mad, text, len(pointers)):
        return Finding(Problem.FIELDS, mad)
    return None


def _is_choice(text: str, start: int) -> bool:
    return bool(
        re.search(r'\b(sat|tf32|unit_flag)_mode"?\s*=\s*$', text[max(0, start - 40) : start])
    )


def _says(text: str, word: str) -> bool:
    return bool(re.search(rf"(?<![\w.]){word}(?![\w.])", text))


def _modes(text: str) -> tuple[int, int]:
    bits = {
        45: bool(re.search(r"<\s*!pto\.hif8\s*,", text)),
        46: _says(text, "tf32_mode"),
        47: _says(text, "round_away"),
        51: _says(text, "n_dir"),
    }
    if _says(text, "(no)?sat"):
        bits[48] = _says(text, "nosat")
    return sum(1 << bit for bit in bits), sum(1 << bit for bit, is_set in bits.items() if is_set)


def _packed(constants: Constants, mad: Op, text: str, pointers: int) -> _Packed:
    m, n, k, *values = (_leaf(constants, value) for value in mad.operands[pointers:])
    flags = {
        "unit_flag_value": next((n for word, n in _UNIT_FLAGS.items() if _says(text, word)), 0),
        "acc_init": not mad.name.endswith(("_acc", "_bias")),
        "disable_gemv_value": _says(text, "disable_gemv"),
        "bias_init": mad.name.endswith("_bias"),
    }
    given = re.findall(r"(\w+)\s*\(\s*%\s*\)", text)
    if not given and (segments := re.search(r"operandSegmentSizes[^:]*:([^>]*)>", text)):
        present = segments[1].split(",")[-len(_FLAGS) :]
        given = [flag for flag, size in zip(_FLAGS, present, strict=False) if size.strip() != "0"]
    at_run_time = dict(zip(given, values, strict=False))
    packed = m.joined(k.placed(_ONES, 12)).joined(n.placed(_ONES, 24))
    for flag, (shift, mask) in _FLAGS.items():
        packed = packed.joined(at_run_time.get(flag, _Packed(flags[flag])).placed(mask, shift))
    return packed


def _leaf(constants: Constants, value: Value) -> _Packed:
    """An operand of the semantic op, widened with zeros."""
    mask = (1 << (constants.bits(value) or 64)) - 1
    number = constants.constant(value)
    if number is None:
        return _Packed(0, frozenset([(value.name, mask, 0)]))
    return _Packed(number & mask)


def _unpacked(constants: Constants, value: Value, old_names: set[str]) -> _Packed | None:
    op = value.op
    if not op or not _is_added(op, old_names) or op.name == "arith.constant":
        return _leaf(constants, value)
    operands = [_unpacked(constants, operand, old_names) for operand in op.operands]
    left, right = operands[0], operands[-1]
    if left is None or right is None:
        return None
    if op.name in ("arith.extui", "arith.index_cast"):
        written = constants.module.shape(op).partition(":")[2].split()[0]
        return left.placed((1 << (spelling.integer_bits(written) or 0)) - 1, 0)
    if op.name == "arith.ori":
        return left.joined(right)
    if op.name == "arith.andi" and not right.parts:
        return left.placed(right.number, 0)
    if op.name == "arith.shli" and not right.parts and right.number < 64:
        return left.placed(_ONES, right.number)
    return None
