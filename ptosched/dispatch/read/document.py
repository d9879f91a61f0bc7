"""JSON values that know their place in the file, so that every complaint can point at one."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterator
from difflib import get_close_matches
from typing import Any

from ptosched.dispatch.model.machine import nanoseconds
from ptosched.dispatch.model.workload import MAX_MICROSECONDS
from ptosched.ir.diagnostics import InputError
from ptosched.ir.limits import MAX_NESTING
from ptosched.ir.source import BYTE_ORDER_MARK, Location, Source

_SEPARATORS = re.compile(r"[\s,:]*")
_NOT_TEXT = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_LONGEST_QUOTE = 40
_LONGEST_NAME = 1000
_MOST_CHOICES_SEARCHED = 20_000
_TOO_DEEP = f"lists and objects are nested deeper than the limit of {MAX_NESTING}"
MAX_ITEMS = 7_000_000  # keys and values; each can take a hundred times its text in memory


class _Ambiguous(dict[str, Any]):
    """An object in which a key stands twice."""

    repeated: str


def parse(source: Source) -> "Node":
    source = Source(source.name, source.text.removeprefix(BYTE_ORDER_MARK))
    whole_file = Location(source.name)
    if not source.text.strip():
        raise InputError(whole_file, "the file is empty")
    if sum(map(source.text.count, "[{,:")) > MAX_ITEMS:
        raise InputError(whole_file, f"more than the limit of {MAX_ITEMS:,} keys and values")
    try:
        value = json.loads(source.text, object_pairs_hook=_object)
    except json.JSONDecodeError as error:
        raise InputError(source.locate(error.pos), f"not JSON: {_cause(error)}") from None
    except RecursionError:
        raise InputError(whole_file, _TOO_DEEP) from None
    except ValueError:
        raise InputError(whole_file, "a number has too many digits") from None
    if _is_too_deep(value):
        raise InputError(whole_file, _TOO_DEEP)
    return Node(value, source)


def _is_too_deep(value: object) -> bool:
    level: list[Any] = [[value]]
    for _ in range(MAX_NESTING + 1):
        contents = (outer.values() if isinstance(outer, dict) else outer for outer in level)
        level = [item for items in contents for item in items if isinstance(item, (list, dict))]
    return bool(level)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        fields = _Ambiguous(fields)
        fields.repeated = Counter(key for key, _ in pairs).most_common(1)[0][0]
    return fields


def _cause(error: json.JSONDecodeError) -> str:
    before, rest = error.doc[: error.pos].rstrip(), error.doc[error.pos :].lstrip()
    if not rest:
        return "the file ends too soon; was it cut short?"
    if rest.startswith(("//", "/*", "#")):
        return 'JSON has no comments; a graph and its tasks may have a "comment" field'
    if before.endswith(",") and rest[0] in "]}":
        return "a comma may not follow the last item"
    return error.msg[0].lower() + error.msg[1:].removesuffix(" at")


def suggestion(word: str, choices: Collection[str]) -> str:
    if len(choices) > _MOST_CHOICES_SEARCHED or len(word) > _LONGEST_QUOTE:
        return ""
    close = get_close_matches(word.lower(), choices, 1) or get_close_matches(word, choices, 1)
    return f"; did you mean '{close[0]}'?" if close else ""


class Node:
    """A value. Each accessor returns it as one type, or raises an error that names the place."""

    __slots__ = ("_key", "_parent", "source", "value")

    def __init__(
        self, value: Any, source: Source, parent: "Node | None" = None, key: str | int = ""
    ) -> None:
        self.value = value
        self.source = source
        self._parent = parent
        self._key = key

    def error(self, message: str) -> InputError:
        return InputError(self.locate(), message)

    def expected(self, wanted: str) -> InputError:
        if isinstance(self.value, list | dict):
            found = "a list" if isinstance(self.value, list) else "an object"
        else:
            found = json.dumps(self.value, ensure_ascii=False)
        if len(found) > _LONGEST_QUOTE:
            found = found[:_LONGEST_QUOTE] + "..."
        return self.error(f"{self._path() or 'the file'} must be {wanted}, not {found}")

    def locate(self) -> Location:
        return self.source.locate(self._offset())

    def fields(self) -> Collection[str]:
        if not isinstance(self.value, dict):
            raise self.expected("an object")
        if isinstance(self.value, _Ambiguous):
            raise self.error(f"'{self.value.repeated}' is given twice in this object")
        return self.value

    def allow_only(self, known: Collection[str]) -> None:
        for key in self.fields():
            if key not in known:
                hint = suggestion(key, known) or f"; the fields are {', '.join(known)}"
                raise self[key].error(f"unknown field '{key}'{hint}")

    def __getitem__(self, key: str) -> "Node":
        if key not in self.fields():
            raise self.error(f"{self._path() or 'the file'} has no '{key}'")
        return Node(self.value[key], self.source, self, key)

    def get(self, key: str, default: object = None) -> "Node":
        """A field that is missing or null has the default."""
        value = self.value[key] if key in self.fields() else None
        return Node(default if value is None else value, self.source, self, key)

    @property
    def given(self) -> bool:
        return self.value is not None

    def __iter__(self) -> Iterator["Node"]:
        if not isinstance(self.value, list):
            raise self.expected("a list")
        return (Node(item, self.source, self, at) for at, item in enumerate(self.value))

    def columns(self, fewest: int, most: int) -> list["Node"]:
        columns = list(self)
        if not fewest <= len(columns) <= most:
            wanted = f"{fewest} to {most}" if fewest < most else f"{most}"
            raise self.error(f"{self._path()} must have {wanted} items, not {len(columns)}")
        return columns

    def integer(self, least: int = 0, most: int = 2**64 - 1) -> int:
        value = self.value
        if type(value) is float and value.is_integer() and abs(value) < 2**53:
            value = int(value)
        if type(value) is not int or not least <= value <= most:
            raise self.expected(f"a whole number from {least} to {most}")
        return value

    def time(self) -> int:
        """Microseconds in the file, nanoseconds here."""
        if type(self.value) not in (int, float) or not 0 <= self.value <= MAX_MICROSECONDS:
            raise self.expected(f"a number of microseconds from 0 to {MAX_MICROSECONDS:.0e}")
        return nanoseconds(self.value)

    def flag(self) -> bool:
        if not isinstance(self.value, bool):
            raise self.expected("true or false")
        return self.value

    def text(self) -> str:
        if not isinstance(self.value, str):
            raise self.expected("a string")
        return self.value

    def name(self) -> str:
        """Text that reports will show."""
        if _NOT_TEXT.search(self.text()) or len(self.value) > _LONGEST_NAME:
            raise self.expected(f"one line of at most {_LONGEST_NAME} plain characters")
        return self.text()

    def choice(self, choices: Collection[str]) -> str:
        """Either case will do."""
        if not isinstance(self.value, str) or self.value.lower() not in choices:
            raise self.expected(f"one of {', '.join(choices)}")
        return self.value.lower()

    def _path(self) -> str:
        if self._parent is None:
            return ""
        step = f"[{self._key}]" if isinstance(self._key, int) else f".{self._key}"
        return (self._parent._path() + step).removeprefix(".")

    def _offset(self) -> int:
        """Found by reading the text again, which only a diagnostic needs."""
        text = self.source.text
        if self._parent is None:
            return _next_value(text, 0)
        start = self._parent._offset()
        if isinstance(self._key, str) and self._key not in self._parent.value:
            return start
        decode, offset, index = json.JSONDecoder().raw_decode, _next_value(text, start + 1), 0
        while index != self._key:
            item, end = decode(text, offset)
            offset, index = _next_value(text, end), index + 1
            if index % 2 and item == self._key and isinstance(item, str):
                break  # keys and values take turns, and this was our key
        return offset


def _next_value(text: str, offset: int) -> int:
    separators = _SEPARATORS.match(text, offset)
    return separators.end() if separators else offset
