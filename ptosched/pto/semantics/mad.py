"""The typed view of a semantic MAD, in custom or generic form, by dialect/mad.toml."""

import re
import tomllib
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from ptosched.ir.diagnostics import InputError
from ptosched.ir.ops import Op, Value
from ptosched.pto.semantics.registers import Override
from ptosched.pto.syntax import spelling
from ptosched.pto.syntax.module import Module
from ptosched.pto.syntax.rewriter import Builder, NewValue

_TABLE = Path(__file__).parents[1] / "dialect" / "mad.toml"
SIZES = ("m", "n", "k")
_OPERANDS = re.compile(r"\s*%(?:\s*,\s*%)*")
_CLAUSE = re.compile(r"\s*([^\s(){:]+)\s*(?:\(\s*([^()]*?)\s*\))?")
_DICTIONARY = re.compile(r"[\s<>]*\{")
_SEGMENTS = re.compile(r"array<\s*i32\s*:((?:\s*[01]\s*,)*\s*[01]\s*)>")
_LOCATION = re.compile(r"\bloc\s*\(")


class TypedOperand(NamedTuple):
    value: Value
    type: str


class Mad(NamedTuple):
    """`extra` is the attributes that mean nothing here, and `location` is the op's `loc(...)`."""

    raw: str
    pointers: list[TypedOperand]
    fields: dict[str, TypedOperand | int]
    modes: Override
    extra: list[str]
    location: str


class _Parts(NamedTuple):
    clauses: list[str]
    run_time: list[str]
    attributes: list[str]
    rest: str
    """From the colon on."""


@cache
def mad_table() -> dict[str, Any]:
    return tomllib.loads(_TABLE.read_text(encoding="utf-8"))


def read_mad(module: Module, op: Op) -> Mad:
    table = mad_table()
    entry = table["ops"][op.name]
    parts = _split(module, op)
    count = len(entry["spaces"])
    located = _LOCATION.search(parts.rest)
    operands = _operands(module, op, parts, count + len(SIZES))
    elements = _elements(module, op, operands[:count], entry["spaces"])
    for operand in operands[count:]:
        if not re.fullmatch(r"index|i([1-9]|[1-5]\d|6[0-4])", operand.type):
            problem = f"{operand.value.name} must be a signless integer, not '{operand.type}'"
            raise _error_at(module, op, operand.value.name, problem)
        if (
            spelling.integer_bits(defined := module.type_of(operand.value))
            and defined != operand.type
        ):
            problem = f"{operand.value.name} is an '{defined}', but is listed as '{operand.type}'"
            raise _error_at(module, op, operand.value.name, problem)

    fields: dict[str, TypedOperand | int] = dict(entry.get("fields", {}))
    modes = Override.clearing(_mask(table["modes"]["always"]))
    if (bit := table["modes"]["element_bits"].get(elements[0])) is not None:
        modes = modes.then(Override.setting(1 << bit))
    for clause in _checked_clauses(module, op, parts.clauses, elements):
        fields |= clause.get("fields", {})
        modes = modes.then(Override.clearing(_mask(clause.get("zeros", []))))
        modes = modes.then(Override.setting(_mask(clause.get("ones", []))))
    names = [*SIZES, *(table["run_time"][word] for word in parts.run_time)]
    fields |= zip(names, operands[count:], strict=True)
    location = parts.rest[located.start() :].strip() if located else ""
    return Mad(entry["raw"], operands[:count], fields, modes, parts.attributes, location)


def build_raw_mad(builder: Builder, mad: Mad, packed: NewValue, generic: bool) -> None:
    operands = ", ".join([*(pointer.value.name for pointer in mad.pointers), packed.name])
    types = ", ".join([*(pointer.type for pointer in mad.pointers), packed.type])
    extra = f" {{{', '.join(mad.extra)}}}" if mad.extra else ""
    if generic:
        text = f'"{mad.raw}"({operands}){extra} : ({types}) -> ()'
    else:
        text = f"{mad.raw} {operands}{extra} : {types}"
    builder.op(f"{text} {mad.location}".rstrip())


def _mask(positions: list[int]) -> int:
    return sum(1 << position for position in positions)


def _split(module: Module, op: Op) -> _Parts:
    """Clauses that are written as attributes come back as clauses."""
    shape = module.shape(op)
    clauses: list[str] = []
    run_time: list[str] = []
    if op.generic:
        at = shape.find(")") + 1
    else:
        listed = _OPERANDS.match(shape)
        at = listed.end() if listed else 0
        while found := _CLAUSE.match(shape, at):
            if found[2] == "%" and found[1] in mad_table()["run_time"]:
                run_time.append(found[1])
            else:
                clauses.append(found[1] if found[2] is None else f"{found[1]}({found[2]})")
            at = found.end()
    extra = []
    while opener := _DICTIONARY.match(shape, at):
        inside = spelling.enclosed(shape, opener.end() - 1)
        at = opener.end() + len(inside) + 1
        for attribute in spelling.split_list(inside + ","):
            key, _, value = (part.strip().strip('"') for part in attribute.partition("="))
            if key == "operandSegmentSizes":
                run_time = run_time or _present_at_run_time(module, op, value)
            elif clause := _clause_of_attribute(key, spelling.keyword_of(value)):
                clauses.append(clause)
            elif "<" in opener[0]:  # a property, which only the op itself can have
                clauses.append(key)
            else:
                extra.append(attribute)
    return _Parts(clauses, run_time, extra, shape[at:].lstrip("> \t\r\n"))


def _present_at_run_time(module: Module, op: Op, segment_sizes: str) -> list[str]:
    words, found = list(mad_table()["run_time"]), _SEGMENTS.fullmatch(segment_sizes)
    sizes = [int(size) for size in found[1].split(",")] if found else []
    fixed = len(mad_table()["ops"][op.name]["spaces"]) + len(SIZES)
    if len(sizes) != fixed + len(words) or not all(sizes[:fixed]):
        problem = f"operandSegmentSizes must be {fixed} ones, and then {len(words)} zeros or ones"
        raise _error_at(module, op, "operandSegmentSizes", problem)
    return [word for word, size in zip(words, sizes[fixed:], strict=True) if size]


def _clause_of_attribute(key: str, value: str) -> str | None:
    choices = {
        clause.get("word", ""): text
        for text, clause in mad_table()["clauses"].items()
        if clause["attribute"] == key
    }
    word = "" if value == "unit" else "".join(value.split()[-1:])
    return choices.get(word, f"{key}({word})") if choices else None


def _checked_clauses(
    module: Module, op: Op, written: list[str], elements: list[str]
) -> list[dict[str, Any]]:
    without = mad_table()["ops"][op.name].get("without", [])
    known = {k: v for k, v in mad_table()["clauses"].items() if v["attribute"] not in without}
    given: dict[str, str] = {}
    for text in written:
        word = text.partition("(")[0]
        if text not in known:
            choices = [*known, *(f"{keyword}(%value)" for keyword in mad_table()["run_time"])]
            alike = [choice for choice in choices if choice.partition("(")[0] == word]
            problem = f"unknown clause '{text}'; '{op.name}' takes {', '.join(alike or choices)}"
            raise _error_at(module, op, word, problem)
        clause = known[text]
        if earlier := given.get(clause["attribute"]):
            raise _error_at(module, op, word, f"clause '{text}' cannot follow '{earlier}'")
        given[clause["attribute"]] = text
        pattern, noun = clause.get("elements", (".*", ""))
        if not all(re.fullmatch(pattern, element) for element in elements[:3]):
            raise _error_at(module, op, word, f"clause '{text}' is for {noun} matrices only")
    return [known[text] for text in written]


def _operands(module: Module, op: Op, parts: _Parts, fixed: int) -> list[TypedOperand]:
    # The operands come first, so that a value in an unknown clause is reported as that clause.
    wanted = fixed + len(parts.run_time)
    stray = sum(clause.count("%") for clause in parts.clauses)
    if len(op.operands) - stray != wanted or op.results or op.regions:
        problem = f"'{op.name}' takes {fixed - len(SIZES)} pointers, then m, n and k; no results"
        raise module.error(op, problem)
    if stray:
        _checked_clauses(module, op, parts.clauses, [])
    if twice := [word for word in parts.run_time if parts.run_time.count(word) > 1]:
        raise _error_at(module, op, twice[0], f"clause '{twice[0]}' appears twice")
    listed = parts.rest.removeprefix(":").strip()
    types = spelling.split_list(
        spelling.enclosed(listed, 0) if op.generic else spelling.bare_type(listed)
    )
    if not parts.rest.startswith(":") or len(types) not in (fixed, wanted):
        raise module.error(op, f"'{op.name}' needs a colon and the types of its {wanted} operands")
    # A flag's own definition knows its type best: the list has them in one fixed order.
    types[fixed:] = [
        module.type_of(value) or "".join(types[position : position + 1])
        for position, value in enumerate(op.operands[fixed:], fixed)
    ]
    return [TypedOperand(*pair) for pair in zip(op.operands, types, strict=True)]


def _elements(module: Module, op: Op, pointers: list[TypedOperand], spaces: list[str]) -> list[str]:
    elements = []
    for operand, space in zip(pointers, spaces, strict=True):
        pointer = spelling.pointer_type(operand.type)
        if not pointer or pointer.space != space:
            problem = f"{operand.value.name} must point into {space}, but is '{operand.type}'"
            raise _error_at(module, op, operand.value.name, problem)
        elements.append(pointer.element)
    for element in mad_table()["modes"]["element_bits"]:
        if elements[:2].count(element) == 1:
            raise module.error(op, f"both matrices must be {element}, or neither")
    return elements


def _error_at(module: Module, op: Op, word: str, problem: str) -> InputError:
    pattern = re.compile(rf"(?<![\w%]){re.escape(word)}(?!\w)")
    found = pattern.search(module.source.text, op.name_end, op.end)
    return InputError(module.source.locate(found.start() if found else op.name_start), problem)
