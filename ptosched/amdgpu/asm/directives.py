"""What the directives of a file say: its target, its functions, and what is not plain code.

Macros, conditions, includes and data give the assembler other code than is written. None of them is
expanded. The reader asks `HiddenCode` about each statement, in order, and leaves a function alone
if there is anything in it that cannot be seen.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ptosched.amdgpu.asm.parser import Statement, assigned, directive
from ptosched.amdgpu.asm.program import Descriptor
from ptosched.amdgpu.isa.instruction import SourceLine
from ptosched.amdgpu.isa.opcodes import find_opcode
from ptosched.amdgpu.isa.operands import Unresolved, evaluate
from ptosched.ir.diagnostics import InputError
from ptosched.ir.source import Source

_INCLUDES = (".include", "#include", "#include_next", "#import")
_OPENS_BODY = (".macro", ".rept", ".rep", ".irp", ".irpc")
# These put no bytes among the instructions. Any other directive may.
_MAKES_NO_CODE = re.compile(
    r"#(?!include|import)\w+|\.(?:amd\w+|hsa\w+|end_am\w+|cfi_\w+|cv_\w+|addrsig\w*|set|equ|equiv"
    r"|text|data|rodata|bss|(?:push|pop|sub)?section|previous|globa?l|local|weak\w*|extern|hidden"
    r"|protected|internal|type|size|l?comm|symver|no_dead_strip|file|loc\w*|line|ident|pseudoprobe"
    r"|macro|purgem|(?:no)?altmacro|if\w*|else\w*|endif|err|error|warning|print|end)"
)
_ALIGNS = re.compile(r"\.(?:p2|b)?align[wl]?")
_NOP = 0xBF800000
_NAME = re.compile(r"[\w.$]+")
_MAY_ASSIGN = re.compile(r"(?i)\.(?:set|equ)|=")
_TARGET = re.compile(
    r'"?(?:[\w.-]*-)?(?P<chip>[a-z]+\d\w*(?:(?:-\d)?-generic)?(?::[\w:+-]*)?)"?|"(?P<other>[^"]*)"'
)
_CLOSERS = {".macro": ".endm", **dict.fromkeys((".rept", ".rep", ".irp", ".irpc"), ".endr")}
_FOREIGN = (".amdgpu_metadata", ".amdgpu_pal_metadata", ".amd_kernel_code_t")
_FILE = re.compile(r'(\d+)\s+(?:"[^"]*"\s+)?"([^"]*)"')
_LOC = re.compile(r"(\d{1,9})\s+(\d{1,9})(?:\s+(\d{1,9}))?\b")
# A kernel's entry in the metadata starts at this indent, and its keys are indented once more.
_METADATA_ENTRY = re.compile(r"(?m)^  - ")
_METADATA_KEY = re.compile(r"(?m)^(?:    )?\.(\w+):[ \t]+(\S+)")
_UNNAMED = "<unnamed>"


class HiddenCode:
    """`statements` are all of the file's, with the bodies of its macros and repeats.

    `symbols` has the values that are known at the statement last given to `step`. `is_absent`
    says that every label and instruction of the file is in plain sight.
    """

    def __init__(self, statements: Sequence[Statement]) -> None:
        self.symbols: dict[str, int | None] = {}
        self.is_absent = True
        self._conditions = 0
        self._macros: set[str] = set()
        self._variables: set[str] = set()
        self._includes = False
        self._assigns_any_symbol = False
        self._mentioned: set[str] = set()
        self._survey(statements)

    @property
    def is_conditional(self) -> bool:
        return self._conditions > 0

    def mentions(self, label: str) -> bool:
        """Whether a macro or a repeat names the label, and so may branch to it."""
        return label in self._mentioned

    def step(self, statement: Statement) -> None:
        """Take the next statement that is outside every body."""
        name, arguments = directive(statement)
        if name.startswith((".if", "#if")):
            self._conditions += 1
        elif name in (".endif", "#endif"):
            self._conditions -= 1
        if symbol := assigned(statement):
            is_sure = not self.is_conditional and symbol not in self._variables
            self.symbols[symbol] = self.value(arguments.partition(",")[2]) if is_sure else None
        elif self._assigns_any_symbol and self._expands(statement):
            self.symbols.update(dict.fromkeys(self.symbols))

    def value(self, expression: str) -> int | None:
        try:
            return evaluate(expression.strip(), self.symbols)
        except Unresolved:
            return None

    def macro_in(self, statement: Statement) -> str:
        """Why the statement may stand for any code at all, labels included; or nothing."""
        if statement.hidden:
            return statement.hidden
        name = directive(statement)[0] or statement.head.lower()
        if statement.kind not in ("instruction", "directive"):
            return ""
        if name in self._macros:
            return f"it uses the macro '{statement.head.split()[0]}'"
        is_unknown = statement.kind == "instruction" and "unknown" in find_opcode(name).traits
        return f"'{name}' may be an included macro" if self._includes and is_unknown else ""

    def may_add_code(self, statement: Statement) -> bool:
        """Whether a directive may put bytes here, other than padding with s_nop."""
        name, arguments = directive(statement)
        if _ALIGNS.fullmatch(name):
            fill = [*arguments.split(","), ""][1].strip()
            return bool(fill) and not (name.endswith("l") and self.value(fill) == _NOP)
        return bool(name) and (assigned(statement) == "." or not _MAKES_NO_CODE.fullmatch(name))

    def _expands(self, statement: Statement) -> bool:
        return bool(self.macro_in(statement)) or self.may_add_code(statement)

    def _survey(self, statements: Iterable[Statement]) -> None:
        depth = 0
        for statement in statements:
            name, arguments = directive(statement)
            if depth or name in ("#define", ".irp") or self.macro_in(statement):
                self._note_mentions(statement)
            if depth and (symbol := assigned(statement)):
                self._variables.add(symbol)
                self._assigns_any_symbol |= "\\" in symbol
            if name == ".macro":
                self._macros.add(re.split(r"[\s,]", arguments)[0].lower())
            elif name in _INCLUDES:
                self._includes = self._assigns_any_symbol = True
            elif name == ".altmacro" or (name.startswith("#") and _MAY_ASSIGN.search(arguments)):
                self._assigns_any_symbol = True
            if name in (*_INCLUDES, *_OPENS_BODY, "#define") or statement.hidden:
                self.is_absent = False
            if name in _OPENS_BODY:
                depth += 1
            elif depth and name.startswith((".endm", ".endr")):
                depth -= 1

    def _note_mentions(self, statement: Statement) -> None:
        if statement.kind != "label":
            text = " ".join([statement.head, *(word.text for word in statement.words)])
            self._mentioned.update(_NAME.findall(text))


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
        self.descriptors = defaultdict[str, Descriptor](Descriptor)
        self._files: dict[str, str] = {}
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
                self._note_for_reports(statement, hidden)

    def is_declared(self, label: str) -> bool:
        """Whether a directive makes it a function or a kernel."""
        return label in self._declared or label in self.kernels

    def source_line(self, loc: Statement) -> SourceLine:
        arguments = directive(loc)[1]
        if not (found := _LOC.match(arguments)):  # it may have symbols, and is repeated as it is
            return SourceLine("", 0, arguments, loc.start)
        file, line, column = found.groups("0")
        name = self._files.get(file, f"file {file}")
        return SourceLine(name, int(line), f"{file} {line} {column}", loc.start)

    def _note_for_reports(self, statement: Statement, hidden: HiddenCode) -> None:
        name, arguments = directive(statement)
        if name == ".file" and (found := _FILE.match(arguments)):
            self._files[found[1]] = found[2]
        elif name == ".amdhsa_group_segment_fixed_size":
            self.descriptors[self._kernel].lds_bytes = hidden.value(arguments)
        elif name == ".amdhsa_private_segment_fixed_size":
            self.descriptors[self._kernel].scratch_bytes = hidden.value(arguments)
        elif name == ".amdgpu_metadata":
            for entry in _METADATA_ENTRY.split(arguments):
                keys = dict(_METADATA_KEY.findall(entry))
                descriptor = self.descriptors[keys.get("name", "")]
                descriptor.threads = hidden.value(keys.get("max_flat_workgroup_size", ""))
                descriptor.vector_spills = hidden.value(keys.get("vgpr_spill_count", ""))
                descriptor.scalar_spills = hidden.value(keys.get("sgpr_spill_count", ""))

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
