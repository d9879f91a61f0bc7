"""Taking apart the text of one op: its types, attributes and clauses."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

_STRING = r'"(?:[^"\\\n]|\\.)*"'
_COMMENT = re.compile(rf"({_STRING})|//[^\n]*")
_STRUCTURE = re.compile(rf"{_STRING}|->|[<>]=|\bto\b|[(\[{{<>}}\]),:]")
_AFTER_TYPE = re.compile(r"\s*(?:\bloc\s*\(|\battributes\b|\{).*", re.DOTALL)
_POINTER = re.compile(r"(?:!pto\.ptr)?<\s*((?:[^,<>]|<[^<>]*>)+?)\s*(?:,\s*(.+?)\s*)?>")
_MEMREF = re.compile(r"memref<(?:[\d?*]+x)*([^,]+?)\s*(,.*)?>", re.DOTALL)
_FLAT_MEMREF = re.compile(r"memref<[\d?]+x[a-z!][\w.]*\s*(?:,\s*#pto\.address_space<\w+>\s*)?>")
_POSITIONAL_STRING = re.compile(r'[^{"]*"(\w*)"')
_VECTOR_REGISTER = re.compile(r"(?:!pto\.vreg)?<\s*\d+\s*x\s*([^,]+?)\s*>")
_MASK = re.compile(r"!pto\.mask\b|<b\d+>")
_SPACE_ATTRIBUTE = re.compile(r"#pto\.address_space<\s*(\w+)")
_SCALAR = re.compile(r"(?:[su]?i|b?f)(\d+)(?:E\d\w*)?")
_SPACE_OF_SYNONYM = {
    "vec": "ub",
    "mat": "l1",
    "left": "l0a",
    "right": "l0b",
    "acc": "l0c",
    "bias": "bt",
    "scaling": "fb",
}
_BYTES_OF_PACKED = {
    "!pto.hif8": 1,
    "!pto.f8E8M0": 1,
    "!pto.f4E1M2x2": 1,
    "!pto.f4E2M1x2": 1,
    "!pto.hif8x2": 2,
    "!pto.bf16x2": 4,
}


class PointerType(NamedTuple):
    """`space` is one of gm, ub, l1, l0a, l0b, l0c, bt and fb, or None if it cannot be told."""

    element: str
    space: str | None


def without_comments(text: str) -> str:
    return _COMMENT.sub(lambda found: found[1] or "", text) if "//" in text else text


def _outside_brackets(text: str) -> Iterator[re.Match[str]]:
    """The commas, colons, arrows and `to`s that no bracket or string encloses."""
    depth = 0
    for found in _STRUCTURE.finditer(text):
        mark = found[0]
        if mark in ("(", "[", "{", "<"):
            depth += 1
        elif mark in (")", "]", "}", ">"):
            depth -= 1
        elif depth == 0:
            yield found


def split_list(text: str) -> list[str]:
    """The items of a list with commas, with or without parentheses around it."""
    text = text.strip()
    if text.startswith("(") and text.endswith(")"):
        text = text[1:-1]
    cuts = [found.start() for found in _outside_brackets(text) if found[0] == ","]
    ends = zip([-1, *cuts], [*cuts, len(text)], strict=True)
    return [item for start, end in ends if (item := text[start + 1 : end].strip())]


def enclosed(text: str, opener: int) -> str:
    """What stands between the bracket at `opener` and its partner."""
    depth = 0
    for found in _STRUCTURE.finditer(text, opener):
        depth += (found[0] in ("(", "[", "{", "<")) - (found[0] in (")", "]", "}", ">"))
        if depth == 0:
            return text[opener + 1 : found.start()]
    return text[opener + 1 :]


def clause(header: str, keyword: str) -> str | None:
    """What stands in the brackets of `keyword(...)` or `keyword = [...]`."""
    found = re.search(rf"(?<![\w%.@#!]){re.escape(keyword)}\s*(?:\(|=\s*\[)", header)
    return enclosed(header, found.end() - 1) if found else None


def attribute(header: str, key: str) -> str | None:
    """The value of `key = value` as written, less its quotes; "" for a unit attribute."""
    found = key in header and re.search(rf'[{{,]\s*"?{re.escape(key)}"?\s*(=|[,}}])', header)
    if not found:
        return None
    if found[1] != "=":
        return ""
    values = split_list(enclosed("{" + header[found.end() :], 0) + ",")
    return values[0].strip('"') if values else ""


def keyword_of(value: str) -> str:
    """The word in any of `"vector"`, `<vector>` and `#pto.kernel_kind<vector>`."""
    return value.rpartition("<")[2].strip('>" \t\r\n')


@lru_cache(maxsize=4096)
def result_types(shape: str) -> tuple[str, ...]:
    """The types after an op's `->` or `to`, or else after its colon, where results come last."""
    marks = list(_outside_brackets(shape))
    arrows = [found for found in marks if found[0] == "->"]
    colons = [found for found in marks if found[0] == ":"]
    if not (arrows or colons):
        return ()
    start = (arrows or colons)[-1].end()
    end = len(shape)
    for found in marks:
        if found.start() >= start and found[0] == "to":
            start = found.end()
        elif found.start() >= start and found[0] == ":":
            end = found.start()
    return tuple(map(bare_type, split_list(bare_type(shape[start:end]))))


def has_arrow(shape: str) -> bool:
    return "->" in shape and any(found[0] == "->" for found in _outside_brackets(shape))


def bare_type(text: str) -> str:
    """A type without the attributes, location or region that follow it."""
    return _AFTER_TYPE.sub("", text).strip()


@lru_cache(maxsize=1024)
def pointer_type(text: str) -> PointerType | None:
    """Reads `!pto.ptr<f32, ub>`, the printer's short `<f32, ub>`, and a memref."""
    if memref := _MEMREF.fullmatch(text):
        named = _SPACE_ATTRIBUTE.search(memref[2] or "")
        return PointerType(memref[1], memory_space(named[1]) if named else None)
    found = _POINTER.fullmatch(text)
    if not found or is_mask(text) or vector_element(text):
        return None
    return PointerType(found[1], memory_space(keyword_of(found[2] or "gm")))


def memory_space(word: str) -> str:
    """Tiles and pointers have different words for one memory; this gives the pointers' word."""
    return _SPACE_OF_SYNONYM.get(word.lower(), word.lower())


@lru_cache(maxsize=1024)
def vector_element(text: str) -> str | None:
    """The element type of a vector register; None for any other type."""
    found = _VECTOR_REGISTER.fullmatch(text)
    return found[1] if found else None


def is_mask(text: str) -> bool:
    return bool(_MASK.match(text))


@lru_cache(maxsize=1024)
def integer_bits(text: str) -> int | None:
    found = re.fullmatch(r"[su]?i(\d{1,3})", text)
    return 64 if text == "index" else int(found[1]) if found else None


@lru_cache(maxsize=1024)
def element_bytes(text: str) -> int | None:
    """None where the size is unknown, or not a whole number of bytes."""
    if lanes := re.fullmatch(r"vector<(\d{1,4})x([^<>]+)>", text):
        return int(lanes[1]) * (element_bytes(lanes[2]) or 0) or None
    found = _SCALAR.fullmatch(text)
    if found and found[1] in ("8", "16", "32", "64"):
        return int(found[1]) // 8
    return _BYTES_OF_PACKED.get(text)


def lane_bytes(text: str) -> int | None:
    """Of one element of a vector register; None for any other type."""
    return element_bytes(vector_element(text) or "")


def is_flat(text: str) -> bool:
    """False for a memref with several dimensions or a layout, whose offsets are not addresses."""
    return not text.startswith("memref") or bool(_FLAT_MEMREF.fullmatch(text))


def distribution(header: str) -> str:
    """An access's `dist`, given as an attribute or as its first string; "-" if it has none."""
    if (named := attribute(header, "dist")) is not None:
        return named
    positional = _POSITIONAL_STRING.match(header)
    return positional[1] if positional else "-"


def is_volatile(header: str) -> bool:
    values = (attribute(header, key) for key in ("volatile", "is_volatile"))
    return "volatile" in header and any(value not in (None, "false") for value in values)


def type_colon(text: str) -> int | None:
    """Where the colon before an op's types is."""
    return next((found.start() for found in _outside_brackets(text) if found[0] == ":"), None)
