"""Comments by which an author accepts a finding: `// ptosched: accept race, flag-left-set`.

One counts for the op that it stands above, or on the first or last line of.
"""

import re
from collections.abc import Iterator

from ptosched.ir.ops import Op
from ptosched.pto.syntax import editing
from ptosched.pto.syntax.module import Module

COMMENT = re.compile(r"//[ \t]*ptosched:[ \t]*accept[ \t]+([\w-]+(?:[ \t]*,[ \t]*[\w-]+)*)")


def codes_in(comment: re.Match[str]) -> Iterator[str]:
    return (code.strip() for code in comment[1].split(","))


def is_accepted(module: Module, code: str, op: Op) -> bool:
    source = module.source
    start, end = editing.extent(source, op)
    if op.regions:
        end = source.line_end(op.regions[0].start)
    return any(code in codes_in(comment) for comment in COMMENT.finditer(source.text, start, end))
