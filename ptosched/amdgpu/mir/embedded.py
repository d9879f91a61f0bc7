"""The LLVM IR at the top of a MIR file: attributes, metadata, and how pointers are computed.

Only what bears on a schedule is read, and only when it is asked for. Whatever is not understood
has no `Definition`, and so is an unknown value.
"""

import re
from collections.abc import Container, Iterator
from functools import cached_property
from typing import Literal, NamedTuple

_NAME = r'(?:[\w$.-]+|"[^"\n]*")'
_FUNCTION = re.compile(rf"^[ \t]*define\b[^@\n]*@({_NAME})\((.*)", re.MULTILINE)
_FUNCTION_END = re.compile(r"^[ \t]*(?:\}|define\b)", re.MULTILINE)
_LOCAL = re.compile(rf"^[ \t]*(%{_NAME}) = ([^\r\n]*)", re.MULTILINE)
_GLOBAL = re.compile(rf"^[ \t]*(@{_NAME}) = ([^\[{{<\r\n]*)", re.MULTILINE)
_METADATA = re.compile(r"^[ \t]*(!\d+) = (?:distinct )?!\{(.*)\}", re.MULTILINE)
_ATTRIBUTE_GROUP = re.compile(r"^[ \t]*attributes (#\d+) = (.*)", re.MULTILINE)
_ATTRIBUTE = re.compile(r'"([^"]*)"="([^"]*)"')
_BRACKETS = re.compile(r'"[^"]*"|[][(){}<>,;]')
_TYPED_VALUE = re.compile(r"(?:ptr(?: addrspace\(\d+\))?|i\d+) (.+)")
_FLAGS = r"((?:(?:inbounds|nuw|nsw|nusw|nneg|disjoint) )*)"
_ARITHMETIC = re.compile(rf"(add|sub|mul|shl|or) {_FLAGS}i(?:32|64) ([^,]+), ([^,]+)")
_RESIZE = re.compile(rf"(?:zext|sext|trunc) {_FLAGS}i(?:32|64) (\S+) to i(?:32|64)\b")
_CAST = re.compile(r"(?:addrspacecast|bitcast) \(?ptr(?: addrspace\(\d+\))? (.+) to ptr")
_CONSTANT_LOAD = re.compile(r"load (?:ptr|i64|<)[^,]*, ptr addrspace\(4\) ")
_SEQUENCE = re.compile(r"([\[<])(\d{1,10}) x (.+)[\]>]")
_SCALAR_BYTES = {
    **{"i8": 1, "i16": 2, "i32": 4, "i64": 8, "half": 2, "bfloat": 2, "float": 4, "double": 8},
    **{"ptr": 8, "ptr addrspace(1)": 8, "ptr addrspace(4)": 8},
    **{"ptr addrspace(3)": 4, "ptr addrspace(5)": 4},
}
_TRIPLE = re.compile(r'target triple = "([^"\n]*)"')
_DYNAMIC_LDS = re.compile(r"= external [^\n]*addrspace\(3\) global \[0 x ")
_IMPLICIT_ARGUMENTS = "@llvm.amdgcn.implicitarg.ptr()"
_DEEPEST_TYPE = 8

Kind = Literal[
    "add", "sub", "mul", "shl", "resize", "index", "same-object", "argument", "preset", "variable"
]


class Definition(NamedTuple):
    """How a value comes about. Integers are 32 or 64 bits wide.

    `index` is the first operand plus each later one times its stride. `same-object` points into
    what one of its operands points into. A `preset` value comes from constant memory, as most
    kernel arguments do. `flags` has an argument's attributes.
    """

    kind: Kind
    operands: tuple[str, ...] = ()
    strides: tuple[int, ...] = ()
    flags: frozenset[str] = frozenset()


class IRModule:
    def __init__(self, text: str = "") -> None:
        self.text = text

    def function(self, name: str) -> "IRFunction":
        """An empty function if the IR has none of that name."""
        if not (found := self._functions.get(name)):
            return IRFunction(self, "", "")
        end = _FUNCTION_END.search(self.text, found.end())
        return IRFunction(self, found[2], self.text[found.end() : end.start() if end else None])

    def node(self, name: str) -> list[str]:
        """The items of a metadata node such as `!5`; none if it is not there."""
        return _items(self._metadata.get(name, ""))

    @cached_property
    def variables(self) -> set[str]:
        """The globals that have storage of their own: no alias, and none that is only declared."""
        declarations = ((name, set(rest.split())) for name, rest in _GLOBAL.findall(self.text))
        shared = {"alias", "ifunc", "external", "extern_weak"}
        return {name for name, words in declarations if words.isdisjoint(shared)}

    @cached_property
    def triple(self) -> str:
        return found[1] if (found := _TRIPLE.search(self.text)) else ""

    @cached_property
    def has_dynamic_lds(self) -> bool:
        return bool(_DYNAMIC_LDS.search(self.text))

    @cached_property
    def attribute_groups(self) -> dict[str, str]:
        return dict(_ATTRIBUTE_GROUP.findall(self.text))

    @cached_property
    def _functions(self) -> dict[str, re.Match[str]]:
        return {found[1].strip('"'): found for found in _FUNCTION.finditer(self.text)}

    @cached_property
    def _metadata(self) -> dict[str, str]:
        return dict(_METADATA.findall(self.text))


class IRFunction:
    """`signature` starts after the parenthesis that opens the arguments."""

    def __init__(self, module: IRModule, signature: str, body: str) -> None:
        self.module = module
        self._signature, self._body = signature, body
        self._definitions: dict[str, Definition | None] = {}

    @cached_property
    def attributes(self) -> dict[str, str]:
        groups = re.findall(r"#\d+", self._signature)
        texts = (self.module.attribute_groups.get(group, "") for group in groups)
        return dict(_ATTRIBUTE.findall(" ".join([*texts, self._signature])))

    def definition(self, value: str) -> Definition | None:
        """`value` is a name such as `%p` or `@table`, or the text of a constant."""
        if value not in self._definitions:
            if value in self.module.variables:
                self._definitions[value] = Definition("variable")
            elif self._is_preset(value):
                self._definitions[value] = Definition("preset")
            else:
                text = self._locals.get(value, value)
                self._definitions[value] = self._arguments.get(value) or _definition(text)
        return self._definitions[value]

    def inputs_first(self, value: str, known: Container[str]) -> Iterator[str]:
        """The value, after those that it is computed from. `known` must gain each in turn."""
        pending, entered = [value], set()
        while pending:
            value = pending[-1]
            if value in known:
                pending.pop()
            elif value in entered:
                yield pending.pop()
            else:
                entered.add(value)
                if (definition := self.definition(value)) and definition.kind != "same-object":
                    pending += (other for other in definition.operands if other not in entered)

    def may_read_implicit_argument(self, offset: int) -> bool:
        """False if the implicit arguments are only loaded, at other constant offsets."""
        pending = [(name, 0) for name, text in self._locals.items() if _IMPLICIT_ARGUMENTS in text]
        seen = set()
        while pending:
            pointer, distance = pending.pop()
            if distance == offset or pointer in seen:
                return True
            seen.add(pointer)
            users = rf"(?m)^[ \t]*(?:(%{_NAME}) = )?(\w.*[ (]{re.escape(pointer)}(?![\w$.-]).*)"
            for name, text in re.findall(users, self._body):
                if text.startswith("load "):
                    continue
                user = _definition(text)
                if not user or user.kind != "index":
                    return True
                indices = [number(index) for index in user.operands[1:]]
                if None in indices:
                    return True
                steps = zip(indices, user.strides, strict=True)
                pending.append((name, distance + sum((index or 0) * size for index, size in steps)))
        return False

    def _is_preset(self, value: str) -> bool:
        """LLVM may load several pointers at once, as a vector of integers."""
        text = self._locals.get(value, "")
        for step in ("inttoptr", "extractelement"):
            if found := re.match(rf"{step} [^%]*(%{_NAME})", text):
                text = self._locals.get(found[1], "")
        return bool(_CONSTANT_LOAD.match(text))

    @cached_property
    def _locals(self) -> dict[str, str]:
        return dict(_LOCAL.findall(self._body))

    @cached_property
    def _arguments(self) -> dict[str, Definition]:
        arguments = (item.split() for item in _items(self._signature))
        return {words[-1]: Definition("argument", flags=frozenset(words)) for words in arguments}


def _items(text: str) -> list[str]:
    """A list with commas, up to the bracket that closes it or a comment."""
    items, depth, start, end = [], 0, 0, len(text)
    for found in _BRACKETS.finditer(text):
        if found[0] in "([{<":
            depth += 1
        elif found[0] in ")]}>":
            depth -= 1
        if depth < 0 or found[0] == ";":
            end = found.start()
            break
        if found[0] == "," and not depth:
            items.append(text[start : found.start()])
            start = found.end()
    return [item.strip() for item in (*items, text[start:end]) if item.strip()]


def _definition(text: str) -> Definition | None:
    if found := re.match(rf"getelementptr {_FLAGS}\(?", text):
        return _element_pointer(_items(text[found.end() :]))
    items = _items(text) or [""]
    if found := _ARITHMETIC.match(", ".join(items)):
        return _arithmetic(found[1], found[2], found[3], found[4])
    if found := _RESIZE.match(text):
        return Definition("resize", (found[2],))
    if found := _CAST.match(text):
        return Definition("same-object", (found[1],))
    if text.startswith("phi ptr"):
        incoming = (_items(item.partition("[")[2]) for item in items if item[0] != "!")
        return Definition("same-object", tuple(pair[0] if pair else "" for pair in incoming))
    if text.startswith("select i1 ") and len(items) > 2:
        return Definition("same-object", (_value(items[1]), _value(items[2])))
    return None


def _arithmetic(opcode: str, flags: str, left: str, right: str) -> Definition | None:
    kinds: dict[str, Kind] = {"add": "add", "sub": "sub", "mul": "mul", "shl": "shl"}
    if opcode == "or":
        return Definition("add", (left, right)) if "disjoint" in flags else None
    if opcode == "shl" and not re.fullmatch(r"\d\d?", right):
        return None
    return Definition(kinds[opcode], (left, right))


def _element_pointer(items: list[str]) -> Definition | None:
    if len(items) < 2:
        return None
    element, base = items[0], _value(items[1])
    indices = [_value(item) for item in items[2:] if item[0] != "!"]
    strides = []
    for _ in indices:
        if not (stride := _size(element)):
            return Definition("same-object", (base,))
        strides.append(stride)
        element = inner[3] if (inner := _SEQUENCE.fullmatch(element)) else ""
    return Definition("index", (base, *indices), tuple(strides))


def _value(typed: str) -> str:
    return found[1] if (found := _TYPED_VALUE.fullmatch(typed)) else ""


def _size(type_text: str) -> int | None:
    """Bytes from one element to the next. Structures, and vectors with padding, are not known."""
    count = 1
    for _ in range(_DEEPEST_TYPE):
        if not (found := _SEQUENCE.fullmatch(type_text)):
            break
        if found[1] == "<" and int(found[2]).bit_count() != 1:
            return None
        count, type_text = count * int(found[2]), found[3]
    return count * _SCALAR_BYTES[type_text] if type_text in _SCALAR_BYTES else None


def number(value: str) -> int | None:
    """The integer that an operand spells, if it is one."""
    return int(value) if re.fullmatch(r"-?\d{1,20}", value) else None


def is_definite(value: str) -> bool:
    """Whether an operand is the same wherever it is named, as `undef` is not."""
    return value not in ("", "undef", "poison")
