"""What MLIR's integer ops compute from known operands."""

import operator
import re
from collections.abc import Callable, Sequence

CASTS = frozenset(["index_cast", "index_castui", "extsi", "extui", "trunci"])
UNSIGNED = frozenset(
    ["divui", "ceildivui", "remui", "shrui", "minui", "maxui", "extui", "index_castui"]
)
_LITERAL = re.compile(
    r"\s*(?:\{[^{}]*\}\s*|\(\)\s*<?\{[^{}]*?\bvalue\s*=\s*)?"
    r"(true|false|-?0x[0-9a-fA-F]{1,32}|-?\d{1,40})(?![\w.])"
)
_PREDICATES = ["eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"]
_PREDICATE = re.compile(rf'\s*"?({"|".join(_PREDICATES)})\b|.*?\bpredicate\s*=\s*(\d)\b', re.DOTALL)


def _towards_zero(a: int, b: int) -> int:
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


DIVISIONS: dict[str, Callable[[int, int], int]] = {
    "divsi": _towards_zero,
    "divui": operator.floordiv,
    "floordivsi": operator.floordiv,
    "ceildivsi": lambda a, b: -(-a // b),
    "ceildivui": lambda a, b: -(-a // b),
    "remsi": lambda a, b: a - b * _towards_zero(a, b),
    "remui": operator.mod,
}
_SHIFTS: dict[str, Callable[[int, int], int]] = {
    "shli": operator.lshift,
    "shrsi": operator.rshift,
    "shrui": operator.rshift,
}
_BINARY: dict[str, Callable[[int, int], int]] = {
    "addi": operator.add,
    "subi": operator.sub,
    "muli": operator.mul,
    "andi": operator.and_,
    "ori": operator.or_,
    "xori": operator.xor,
    "minsi": min,
    "minui": min,
    "maxsi": max,
    "maxui": max,
    **DIVISIONS,
    **_SHIFTS,
}
FOLDED = frozenset([*_BINARY, *CASTS, "cmpi", "select"])


def operation(op_name: str) -> str:
    """`addi` for arith.addi, and for pto.addi as newer PTOAS spells it; "" in other dialects."""
    dialect, _, name = op_name.partition(".")
    return name if dialect in ("arith", "pto") else ""


def signed(number: int, bits: int) -> int:
    """How integers are kept here: in two's complement, except that an i1 is 0 or 1."""
    number &= (1 << bits) - 1
    return number - (1 << bits) if bits > 1 and number >> (bits - 1) else number


def literal(header: str) -> int | None:
    """The number that an integer constant's text gives."""
    found = _LITERAL.match(header)
    if not found:
        return None
    word = {"true": "1", "false": "0"}.get(found[1], found[1])
    return int(word, 16 if "x" in word else 10)


def fold(name: str, header: str, operands: Sequence[int], bits: int, to_bits: int) -> int | None:
    """The result of the op from operands of `bits` bits; None where it is undefined or unknown."""
    if name == "select" and len(operands) == 3:
        return operands[1] if operands[0] else operands[2]
    if name in UNSIGNED:
        operands = [number & ((1 << bits) - 1) for number in operands]
    elif bits == 1:
        operands = [-number for number in operands]
    if name in CASTS and len(operands) == 1:
        return signed(operands[0], to_bits)
    if len(operands) != 2:
        return None
    left, right = operands
    if name == "cmpi":
        return _compare(header, left, right, bits)
    undefined = (name in DIVISIONS and right == 0) or (name in _SHIFTS and not 0 <= right < bits)
    return None if undefined or name not in _BINARY else signed(_BINARY[name](left, right), to_bits)


def predicate(header: str) -> str:
    """Of a `cmpi`, such as "slt"; "" if the text has none."""
    found = _PREDICATE.match(header)
    return found[1] or _PREDICATES[int(found[2])] if found else ""


def _compare(header: str, left: int, right: int, bits: int) -> int | None:
    relation = predicate(header)
    if not relation:
        return None
    if relation[0] == "u":
        left, right = left % (1 << bits), right % (1 << bits)
    return int(getattr(operator, relation[-2:])(left, right))
