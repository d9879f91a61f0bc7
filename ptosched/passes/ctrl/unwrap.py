"""Taking guards away from around their bodies."""

import re
from collections import Counter

from ptosched.ir.ops import Op, Value
from ptosched.ir.source import Edit, Source
from ptosched.pto.syntax import editing

_LABEL = re.compile(r"\s*\^[^:]*:")


def unwrap(source: Source, function: Op, guards: list[Op], names: editing.Names) -> list[Edit]:
    edits = [edit for guard in guards for edit in _unwrap_one(source, guard)]
    return edits + _renamings(function, guards, names)


def _unwrap_one(source: Source, guard: Op) -> list[Edit]:
    """Remove the guard's own text, and move its body one level to the left."""
    text, region, ops = source.text, guard.regions[0], guard.blocks()[0].ops
    label = _LABEL.match(text, region.start + 1) if guard.blocks()[0].label else None
    opened = label.end() if label else region.start + 1
    body = text[opened : region.end - 1]
    start, end = opened + len(body) - len(body.lstrip()), opened + len(body.rstrip())
    # Whatever follows the guard on its line must not run into the body's last word or comment.
    is_exposed = not editing.ends_line(source, guard.end) and (
        end > ops[-1].end or not text[guard.end].isspace()
    )
    outer, inner = source.indent(guard.start), source.indent(ops[0].start)
    edits = [
        Edit(guard.start, start, ()),
        Edit(end, guard.end, [source.newline + outer] if is_exposed else ()),
    ]
    if inner != outer:
        lines = re.compile("\n" + re.escape(inner)).finditer(text, start, end)
        edits += [Edit(line.start() + 1, line.end(), [outer]) for line in lines]
    return edits


def _renamings(function: Op, guards: list[Op], names: editing.Names) -> list[Edit]:
    """A name that a guard kept to itself may be defined again after the guard."""
    freed = [op for guard in guards for op in guard.blocks()[0].ops if op.results]
    if not freed:
        return []
    ops = list(function.walk())
    values = [value for op in ops for value in op.results]
    values += [value for op in ops for block in op.blocks() for value in block.arguments]
    definitions = {value.start: _stem(value) for value in values}
    counts = Counter(definitions.values())
    starts = dict.fromkeys(v.start for op in freed for v in op.results if counts[_stem(v)] > 1)
    fresh = {start: names.fresh(definitions[start]) for start in starts}
    mentions = [(start, start) for start in fresh]
    for op in ops:
        uses = zip(op.operand_starts, op.operands, strict=True)
        mentions += [(at, value.start) for at, value in uses if value.start in fresh]
    return [Edit(at, at + len(definitions[start]), [fresh[start]]) for at, start in mentions]


def _stem(value: Value) -> str:
    return value.name.partition("#")[0]
