"""Taking an operand apart: the registers that it names, and the number that it stands for.

A register is given as its 32-bit parts, so that `v[2:3]` is v2 and v3, and `vcc` its two halves.
"""

import ast
import operator
import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import NamedTuple

from ptosched.amdgpu.isa.targets import Target

Symbols = Mapping[str, int | None]
"""What `.set` has defined so far; None where the value is not known."""

VCC = ("vcc_lo", "vcc_hi")
EXEC = ("exec_lo", "exec_hi")

_PAIRS = ("vcc", "exec", "flat_scratch", "xnack_mask", "tba", "tma")
_SPECIAL = {
    **{name: (f"{name}_lo", f"{name}_hi") for name in _PAIRS},
    **{f"{name}_{half}": (f"{name}_{half}",) for name in _PAIRS for half in ("lo", "hi")},
    **{f"{prefix}scc": ("scc",) for prefix in ("", "src_")},
    **{f"{prefix}vccz": VCC for prefix in ("", "src_")},
    **{f"{prefix}execz": EXEC for prefix in ("", "src_")},
    "m0": ("m0",),
    **{f"{prefix}lds_direct": ("m0",) for prefix in ("", "src_")},  # M0 holds the address
}
_REGISTER = re.compile(
    r"(?<![\w.$@%])(?:(?P<file>%v[sv]|[vsa]|acc|ttmp)"
    r"(?:(?P<number>\d+)(?P<half>\.[lh])?|\s*\[(?P<range>[^\]]*)\])"
    rf"|(?P<special>{'|'.join(_SPECIAL)}))(?![\w.$@])|(?P<broken>%[\w.]*)",
    re.IGNORECASE,
)
# A name, other than a relocation's or one that starts with a dot.
_SYMBOL = re.compile(r"(?<![\w.$@%\\])[A-Za-z_][\w.$]*+(?!@)")
_KEYWORD = re.compile(
    r"off|null|(?:no)?(?:glc|slc|dlc|scc|sc[01]|nt)|lds|gds|offen|idxen|addr64|tfe|lwe|clamp|high"
    r"|unorm|da|[ad]16|r128|row_(?:half_)?mirror|done|compr|vm|row_en|(?:src_)?pops_exiting_wave_id"
    r"|(?:src_)?(?:shared|private)_(?:base|limit)|attr\d+\.[xyzw]|p[12]?0|mrt[\dz]|(?:pos|param)\d+"
    r"|(?:vm|lgkm|exp)cnt(?:_sat)?|v_dual_\w+|abs|neg|sext|lit(?:64)?|max|or"
)
_HAS_OWN_NAMES = re.compile(r"\w+\s*:|(?:hwreg|sendmsg|instid\d|instskip|gpr_idx|depctr_\w+)\s*\(")
_PLAIN_NUMBER = re.compile(r"0|[1-9][0-9]{0,17}|0x[0-9a-fA-F]{1,16}")
_TRAP_REGISTERS = 16
_VIRTUAL_REGISTERS = 10**9
_WIDEST = 32
_REMEMBERED = 4096
_LONGEST_EXPRESSION = 200
_ARITHMETIC: dict[type, Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
}


class BadOperand(Exception):
    """A fault in the text; the reader adds its place."""


class Unresolved(Exception):
    """An expression that the assembler may take, but whose value is not known here."""


class Word(NamedTuple):
    """An operand, or the `::` and second mnemonic of a dual instruction."""

    text: str
    start: int
    comma: bool


class Operand(NamedTuple):
    """`plain` is set for a whole register with no modifier such as `-v1`, `|v1|` or `v1.l`."""

    text: str
    registers: tuple[str, ...] = ()
    plain: bool = False
    value: int | None = None


def is_vector(register: str) -> bool:
    return register.startswith("%vv") or (register[0] in "va" and register[1].isdigit())


def is_scalar(register: str) -> bool:
    """Scalar registers proper, VCC, EXEC and M0 included."""
    return not is_vector(register) and register not in ("scc", "mode") and "(" not in register


def is_virtual(register: str) -> bool:
    return register[0] == "%"


def file_of(register: str) -> str:
    """v, s or a for the registers that are allocated; nothing for VCC and the like."""
    if is_virtual(register):
        return register[2]
    return register[0] if register[0] in "vsa" and register[1:].isdigit() else ""


def continues(first: str, second: str) -> bool:
    """Whether the assembler reads two words with only a space between them as one expression."""
    if (second[0] != "-" and first[-1] != "-") or len(first) > _LONGEST_EXPRESSION:
        return False
    return first == "-" or not (_REGISTER.search(first) or _REGISTER.search(second))


def is_keyword(word: str) -> bool:
    return bool(_KEYWORD.fullmatch(word.lower()))


@lru_cache(_REMEMBERED)
def symbols_in(text: str) -> tuple[str, ...]:
    """The names in an operand that the assembler itself does not know."""
    if _HAS_OWN_NAMES.match(text):
        return ()
    rest = _REGISTER.sub(" ", text)
    return tuple(name for name in _SYMBOL.findall(rest) if not is_keyword(name))


def parse_operand(text: str, target: Target, symbols: Symbols) -> Operand:
    registers: list[str] = []
    plain = False
    for found in _REGISTER.finditer(text):
        if found[0] not in symbols or found[0].islower():
            if registers and not text.startswith("["):
                raise BadOperand(f"'{text}' is more than one operand; put a comma between them")
            registers += _parts(found, target, symbols)
            plain = found[0] == text and not found["half"]
    if registers:
        return Operand(text, tuple(registers), plain)
    if text in ("v", "s"):
        raise BadOperand(f"the register '{text}' has no number")
    try:
        return Operand(text, value=evaluate(text, symbols))
    except Unresolved:
        return Operand(text)


def _parts(found: re.Match[str], target: Target, symbols: Symbols) -> tuple[str, ...]:
    if found["broken"]:
        raise BadOperand(f"'{found[0]}' is no register; virtual ones are written %vs1 or %vv1")
    if found["special"]:
        return _SPECIAL[found[0].lower()]
    file = found["file"].lower().replace("acc", "a")
    bounds = (found["number"] or found["range"]).split(":")
    if len(bounds) > 2 or not all(bound.strip() for bound in bounds):
        raise BadOperand(f"'{found[0]}' is no register range; write it as {file}[4:7]")
    if found["number"]:
        # These digits are part of a name, so `v010` is v10. `v[010]` has an expression, and is v8.
        first = last = int(found["number"].lstrip("0")[:20] or "0")
    else:
        first, last = evaluate(bounds[0], symbols), evaluate(bounds[-1], symbols)
    count = {
        "v": target.vector_registers,
        "a": target.accumulator_registers,
        "s": target.scalar_registers,
        "ttmp": _TRAP_REGISTERS,
    }.get(file, _VIRTUAL_REGISTERS)
    if not count:
        raise BadOperand(f"{target.name} has no accumulator registers such as '{found[0]}'")
    if not 0 <= first <= last < first + _WIDEST:
        raise BadOperand(f"'{found[0]}' must run upwards over at most {_WIDEST} registers")
    if last >= count:
        raise BadOperand(f"'{found[0]}' is past {file}{count - 1}, the last on {target.name}")
    return tuple(f"{file}{number}" for number in range(first, last + 1))


def evaluate(text: str, symbols: Symbols) -> int:
    """Sums and products of numbers and symbols; the other operators bind otherwise in Python."""

    def as_python(found: re.Match[str]) -> str:
        word = found[0]
        if re.fullmatch(r"0[0-7]+", word):
            return str(int(word, 8))
        if re.fullmatch(r"(?ai)[1-9]\d*|0|0x[\da-f]+|0b[01]+", word):
            return word
        if (value := symbols.get(word)) is None:
            raise Unresolved(text)
        return f"({value})"

    def value_of(node: ast.expr) -> int:
        match node:
            case ast.Constant(int(number)):
                return number
            case ast.UnaryOp(ast.USub(), inner):
                return -value_of(inner)
            case ast.BinOp(left, action, right) if type(action) in _ARITHMETIC:
                return _ARITHMETIC[type(action)](value_of(left), value_of(right))
        raise Unresolved(text)

    if _PLAIN_NUMBER.fullmatch(text):
        return _signed(int(text, 0))
    if len(text) > _LONGEST_EXPRESSION or not re.fullmatch(r"[\w.$\s()*+-]+", text):
        raise Unresolved(text)
    try:
        tree = ast.parse(re.sub(r"[\w.$]+", as_python, text).strip(), mode="eval")
    except SyntaxError:
        raise Unresolved(text) from None
    if abs(value := value_of(tree.body)) >= 2**64:
        raise Unresolved(text)
    return _signed(value)


def _signed(value: int) -> int:
    """The assembler computes in 64 bits, so 0xfffffffffffffffc is -4."""
    return (value + 2**63) % 2**64 - 2**63
