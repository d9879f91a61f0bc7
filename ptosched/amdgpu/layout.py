"""What the directives of a file say: its target, its functions, and what is not plain code."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ptosched.amdgpu.hidden import HiddenCode
from ptosched.amdgpu.opcodes import find_opcode
from ptosched.amdgpu.parser import Statement, directive
from ptosched.ir.diagnostics import InputError
from ptosched.ir.source import Source

_TARGET = re.compile(r'"?(?:[\w.-]*-)?(?P<chip>[a-z]+\d\w*(?::[\w:+-]*)?)"?|"(?P<other>[^"]*)"')
_CLOSERS = {".macro": ".endm", **dict.fromkeys((".rept", ".rep", ".irp", ".irpc"), ".endr")}
_FOREIGN = (".amdgpu_metadata", ".amdgpu_pal_metadata", ".amd_kernel_code_t")
_UNNAMED = "<unnamed>"


class Routine(NamedTuple):
    """The statements from a function's label up to the next one's."""

    name: str
    statements: list[Statement]


class Layout:
    """`statements` leaves out the bodies of macros and repeats, which are not code as they stand.

    `unknown_wave_sizes` has the place of each, by kernel. `other_target` is the place of a second
    target, which a condition may choose instead.
    """

    def __init__(self, source: Source, statements: Sequence[Statement]) -> None:
        self.target: tuple[str, int] | None = None
        self.kernels: set[str] = set()
        self.split_kernels: set[str] = set()
        self.wave_sizes: dict[str, int] = {}
        self.unknown_wave_sizes: dict[str, int] = {}
        self.other_target: int | None = None
        self._declared: set[str] = set()
        self._kernel = ""
        self.statements = list(self._without_bodies(source, statements))
        self.branch_targets = {
            s.words[0].text for s in self.statements if s.words and "branch" in s.head.lower()
        }
        hidden = HiddenCode(statements)
        self.is_self_contained = hidden.is_absent
        for statement in self.statements:
            hidden.step(statement)
            if statement.kind == "directive":
                self._note(statement, hidden)

    def is_declared(self, label: str) -> bool:
        """Whether a directive makes it a function or a kernel."""
        return label in self._declared or label in self.kernels

    def _without_bodies(
        self, source: Source, statements: Sequence[Statement]
    ) -> Iterator[Statement]:
        opened: list[Statement] = []
        for statement in statements:
            name, arguments = directive(statement)
            if not opened:
                yield statement
            if name in _CLOSERS:
                opened.append(statement)
            elif opened and name.startswith(_CLOSERS[directive(opened[-1])[0]]):
                opened.pop()
            elif name in _FOREIGN and ".end_am" not in arguments:
                opened.append(statement)
                break
        if opened:
            name = directive(opened[-1])[0]
            raise InputError(source.locate(opened[-1].start), f"this '{name}' is never ended")

    def _note(self, statement: Statement, hidden: HiddenCode) -> None:
        name, arguments = directive(statement)
        symbol = arguments.partition(",")[0].strip()
        if name in (".amdgcn_target", ".amd_amdgpu_isa"):
            found = _TARGET.fullmatch(arguments)
            stated = found["chip"] or found["other"] if found else arguments
            self.target = self.target or (stated, statement.start)
            if stated != self.target[0]:
                self.other_target = statement.start
        elif name in (".amdhsa_kernel", ".amdgpu_hsa_kernel"):
            self._kernel = symbol
            self.kernels.add(symbol)
        elif name == ".amdhsa_wavefront_size32":
            is_wave32 = hidden.value(arguments)
            self.wave_sizes[self._kernel] = 32 if is_wave32 else 64
            if is_wave32 is None or hidden.is_conditional:
                self.unknown_wave_sizes[self._kernel] = statement.start
        elif name == ".amdhsa_tg_split" and hidden.value(arguments) != 0:
            self.split_kernels.add(self._kernel)
        elif name in (".globl", ".global") or (name == ".type" and "func" in arguments.lower()):
            self._declared.add(symbol)

    def routines(self) -> Iterator[Routine]:
        """A function starts at a label that is declared as one, or that nothing else can reach."""
        targets = self.branch_targets
        current, has_code, is_reached = Routine(_UNNAMED, []), False, False
        for statement in self.statements:
            name = statement.head
            if statement.kind == "label":
                if self.is_declared(name):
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
