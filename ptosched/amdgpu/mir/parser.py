"""Taking a MIR file apart: the YAML documents, and each body's blocks by grammar/mir.lark."""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from lark import Lark, Token, Transformer, UnexpectedCharacters, UnexpectedToken

from ptosched.amdgpu.mir.operands import parse_memory_operand, parse_operand
from ptosched.amdgpu.mir.program import Block, Instruction, Operand
from ptosched.ir.diagnostics import InputError
from ptosched.ir.grammar import load
from ptosched.ir.source import BYTE_ORDER_MARK, Source, Span

_UNINDENTED = re.compile(r"(?:^|(?<=\A\ufeff))[^\s\ufeff].*", re.MULTILINE)
_KEY = re.compile(r"([A-Za-z][\w-]*)[ \t]*:(?!\S)")
_MARKER = re.compile(r"(---|\.\.\.)(?:[ \t]+(\|)[-+]?)?(?:\s+#.*|\s*)")
_CONTENT = re.compile(r"^[ \t]*+([^#\s].*)", re.MULTILINE)
_LLVM_IR = re.compile(r"; ModuleID|source_filename\b|target (?:triple|datalayout)\b|define\b")
_BLOCK_REFERENCE = re.compile(r"%bb\.(\d{1,9})")
_WANTED = (
    ("OTHER", "an operand"),
    ("MEMORY", "a memory operand in parentheses"),
    ("EQUAL", "'='"),
    ("BUNDLE_END", "an instruction or '}'"),
    ("OPCODE", "an instruction"),
    ("RESULT", "a register"),
    ("COMMA", "',' or the end of the line"),
    ("LABEL", "a block such as 'bb.0:'"),
)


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


class _BadRegisterError(Exception):
    def __init__(self, offset: int, problem: str) -> None:
        self.offset, self.problem = offset, problem


class _Builder(Transformer[Token, list[Block]]):
    """`base` is where the body starts in the file."""

    base = 0

    def start(self, blocks: list[Block]) -> list[Block]:
        return blocks

    def block(self, items: list[Token | Instruction]) -> Block:
        label, *lists = (item for item in items if isinstance(item, Token))
        listed = [text for text in lists if text.type == "SUCCESSORS"]
        successors = tuple(map(int, _BLOCK_REFERENCE.findall(" ".join(listed))))
        return Block(
            number=int(re.findall(r"\d+", label)[0]),
            start=self._span(label).start,
            successors=successors if listed else None,
            instructions=[item for item in items if isinstance(item, Instruction)],
            live_ins=[self._span(text) for text in lists if text.type == "LIVE_INS"],
        )

    def bundle(self, items: list[Token | Instruction]) -> Instruction:
        members = [item for item in items if isinstance(item, Instruction)]
        closer = next(item for item in items if isinstance(item, Token))
        return Instruction(
            opcode="BUNDLE",
            span=Span(members[0].span.start, self._span(closer).end),
            operands=tuple(operand for member in members for operand in member.operands),
            places=tuple(place for member in members for place in member.places),
            branches_to=tuple(number for member in members for number in member.branches_to),
        )

    def instruction(self, tokens: list[Token]) -> Instruction:
        opcode, operands, places, memory, branches_to = "", [], [], [], []
        for token in tokens:
            kind = token.type
            if kind in ("REGISTER", "RESULT"):
                places.append(self.base + (token.start_pos or 0))
                operands.append(_operand(token.value, kind == "RESULT", places[-1]))
            elif kind == "OPCODE":
                opcode = token.value.split()[-1]
            elif kind == "MEMORY":
                memory.append(parse_memory_operand(token.value))
            elif found := _BLOCK_REFERENCE.match(token.value):
                branches_to.append(int(found[1]))
        span = Span(self._span(tokens[0]).start, self._span(tokens[-1]).end)
        return Instruction(
            opcode, span, tuple(operands), tuple(places), tuple(memory), tuple(branches_to)
        )

    def _span(self, token: Token) -> Span:
        return Span(self.base + (token.start_pos or 0), self.base + (token.end_pos or 0))


def _operand(text: str, is_result: bool, offset: int) -> Operand:
    try:
        return parse_operand(text, is_result)
    except ValueError as error:
        raise _BadRegisterError(offset, str(error)) from None


@cache
def _parser() -> tuple[Lark, _Builder]:
    builder = _Builder()
    return load("mir.lark", transformer=builder), builder


def parse_body(source: Source, body: Span) -> list[Block]:
    parser, builder = _parser()
    builder.base = body.start
    try:
        blocks: list[Block] = parser.parse(source.text[body.start : body.end] + "\n")  # type: ignore[assignment]
    except _BadRegisterError as error:
        raise InputError(source.locate(error.offset), error.problem) from None
    except UnexpectedCharacters as error:
        raise _unexpected(source, body.start + (error.pos_in_stream or 0), error.allowed) from None
    except UnexpectedToken as error:
        at = body.end if error.token.type == "$END" else body.start + (error.pos_in_stream or 0)
        raise _unexpected(source, at, error.expected) from None
    return blocks


def _unexpected(source: Source, offset: int, expected: set[str]) -> InputError:
    offset = min(offset, len(source.text))
    rest = source.text[offset : source.line_end(offset)].strip()
    if rest.startswith(("(", '"', "`")) and not expected.isdisjoint(("OTHER", "MEMORY", "COMMA")):
        return InputError(source.locate(offset), f"this '{rest[0]}' is never closed")
    wanted = next((words for name, words in _WANTED if name in expected), "the end of the line")
    found = f"'{rest.split()[0][:40]}'" if rest and rest[0] != ";" else "the end of the line"
    return InputError(source.locate(offset), f"expected {wanted}, found {found}")
