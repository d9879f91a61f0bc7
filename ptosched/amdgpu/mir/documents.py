"""The YAML around the code: its documents, and the text of each top-level key."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ptosched.ir.diagnostics import InputError
from ptosched.ir.source import BYTE_ORDER_MARK, Source, Span

_UNINDENTED = re.compile(r"(?:^|(?<=\A\ufeff))[^\s\ufeff].*", re.MULTILINE)
_KEY = re.compile(r"([A-Za-z][\w-]*)[ \t]*:(?!\S)")
_MARKER = re.compile(r"(---|\.\.\.)(?:[ \t]+(\|)[-+]?)?(?:\s+#.*|\s*)")
_CONTENT = re.compile(r"^[ \t]*+([^#\s].*)", re.MULTILINE)
_LLVM_IR = re.compile(r"; ModuleID|source_filename\b|target (?:triple|datalayout)\b|define\b")


class Documents(NamedTuple):
    """The embedded IR, and for each machine function the span of each key's value."""

    ir: Span
    functions: list[dict[str, Span]]


def split_documents(source: Source) -> Documents:
    ir = Span(0, 0)
    documents: list[dict[str, Span]] = [{}]
    is_ir_open = False
    for line, entry in _entries(source.text):
        marker, key = _MARKER.fullmatch(line), _KEY.match(line)
        rest = Span(entry.start + len(line), entry.end)
        if marker:
            documents.append({})
            is_ir_open = bool(marker[2])
        if marker and marker[2]:
            ir = rest
        elif key and not is_ir_open:
            if key[1] in documents[-1]:
                problem = f"a second '{key[1]}:' in one function; is a '---' line missing?"
                raise InputError(source.locate(entry.start), problem)
            documents[-1][key[1]] = Span(entry.start + key.end(), entry.end)
        elif not marker and line[:1] not in ("", "#"):
            raise _not_mir(source, entry.start)
        elif stray := _CONTENT.search(source.text, *rest):
            raise _not_mir(source, stray.start(1))
    if is_ir_open:
        raise InputError(source.locate(ir.end), "the file ends inside its embedded LLVM IR")
    return Documents(ir, [document for document in documents if document])


def _entries(text: str) -> Iterator[tuple[str, Span]]:
    """Each line that starts in the first column, with a span that takes in the indented ones."""
    line, start = "", int(text.startswith(BYTE_ORDER_MARK))
    for found in _UNINDENTED.finditer(text):
        yield line, Span(start, found.start())
        line, start = found[0], found.start()
    yield line, Span(start, len(text))


def _not_mir(source: Source, offset: int) -> InputError:
    line = source.text[offset : source.line_end(offset)]
    if _LLVM_IR.match(line):
        problem = "this is LLVM IR, not MIR; run it through 'llc -stop-before=machine-scheduler'"
    else:
        problem = "expected '---' or a key such as 'name:'; a body's lines are all indented"
    return InputError(source.locate(offset), problem)
