"""What the directives of a file say: its target, its functions, and what is not plain code."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ptosched.amdgpu.opcodes import find_opcode
from ptosched.amdgpu.parser import Statement
from ptosched.ir.diagnostics import InputError
from ptosched.ir.source import Source

_TARGET = re.compile(r'"?(?:[\w-]*-)?(?P<chip>[a-z]+\d\w*(?::[\w:+-]*)?)"?|"(?P<other>[^"]*)"')
_CLOSERS = {".macro": ".endm", ".rept": ".endr", ".irp": ".endr", ".irpc": ".endr"}
_FOREIGN = (".amdgpu_metadata", ".amdgpu_pal_metadata", ".amd_kernel_code_t")
_UNNAMED = "<unnamed>"


class Routine(NamedTuple):
    """The statements from a function's label up to the next one's."""

    name: str
    statements: list[Statement]


def directive(statement: Statement) -> tuple[str, str]:
    """A directive's name and arguments; `x = 1` reads as `.set x, 1`."""
    if statement.kind == "assignment":
        return ".set", statement.head.replace("=", ",", 1)
    if statement.kind != "directive":
        return "", ""
    name, *rest = statement.head.split(maxsplit=1)
    return name.lower(), "".join(rest).strip()


class Layout:
    """`statements` leaves out the bodies of macros and repeats, which are not code as they stand.

    `variables` are the symbols whose values depend on such a body or on a condition.
    """

    def __init__(self, source: Source, statements: Sequence[Statement]) -> None:
        self.target: tuple[str, int] | None = None
        self.kernels: set[str] = set()
        self.wave_sizes: dict[str, int] = {}
        self.macros: set[str] = set()
        self.variables: set[str] = set()
        self.includes = False
        self._declared: set[str] = set()
        self._kernel = ""
        self._has_bodies = False
        self.statements = list(self._without_bodies(source, statements))
        self.branch_targets = {
            s.words[0].text for s in self.statements if s.words and "branch" in s.head.lower()
        }
        for statement in self.statements:
            if statement.kind == "directive":
                self._note(statement, *directive(statement))

    @property
    def is_self_contained(self) -> bool:
        """Whether every label and instruction is in plain sight."""
        return not (self.includes or self._has_bodies)

    def _without_bodies(
        self, source: Source, statements: Sequence[Statement]
    ) -> Iterator[Statement]:
        opened: list[Statement] = []
        conditions = 0
        for statement in statements:
            name, arguments = directive(statement)
            if not opened:
                yield statement
            conditions += name.startswith(".if") - (name == ".endif")
            if name in (".set", ".equ", ".equiv") and (opened or conditions):
                self.variables.add(arguments.partition(",")[0].strip())
            if name == ".macro":
                self.macros.add(re.split(r"[\s,]", arguments)[0].lower())
            if name in _CLOSERS:
                self._has_bodies = True
                opened.append(statement)
            elif opened and name.startswith(_CLOSERS[directive(opened[-1])[0]]):
                opened.pop()
            elif name in _FOREIGN and ".end_am" not in arguments:
                opened.append(statement)
                break
        if opened:
            name = directive(opened[-1])[0]
            raise InputError(source.locate(opened[-1].start), f"this '{name}' is never ended")

    def _note(self, statement: Statement, name: str, arguments: str) -> None:
        symbol = arguments.partition(",")[0].strip()
        if name in (".amdgcn_target", ".amd_amdgpu_isa") and not self.target:
            found = _TARGET.fullmatch(arguments)
            self.target = (found["chip"] or found["other"] if found else arguments), statement.start
        elif name in (".amdhsa_kernel", ".amdgpu_hsa_kernel"):
            self._kernel = symbol
            self.kernels.add(symbol)
        elif name == ".amdhsa_wavefront_size32" and arguments in ("0", "1"):
            self.wave_sizes[self._kernel] = 32 if arguments == "1" else 64
        elif name in (".globl", ".global") or (name == ".type" and "func" in arguments.lower()):
            self._declared.add(symbol)
        self.includes |= name == ".include"

    def routines(self) -> Iterator[Routine]:
        """A function starts at a label that is declared as one, or that nothing else can reach."""
        targets = self.branch_targets
        current, has_code, is_reached = Routine(_UNNAMED, []), False, False
        for statement in self.statements:
            name = statement.head
            if statement.kind == "label":
                if name in self._declared or name in self.kernels:
                    is_start = True
                elif name.startswith(".") or name.isdigit():
                    is_start = False
                elif has_code:
                    is_start = not (is_reached or name in targets)
                else:
                    is_start = current.name == _UNNAMED
                if is_start:
                    yield current
                    current, has_code = Routine(name, []), False
                is_reached |= name in targets
            elif statement.kind == "instruction":
                traits = find_opcode(name.lower()).traits
                has_code, is_reached = True, traits.isdisjoint(("jump", "indirect", "end"))
            current.statements.append(statement)
        yield current
