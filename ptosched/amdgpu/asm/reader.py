"""The reader of AMDGPU assembly, allocated or with Booth's virtual registers."""

import re
from collections.abc import Sequence

from ptosched.amdgpu.asm.directives import HiddenCode, Layout, Routine
from ptosched.amdgpu.asm.parser import Statement, directive, parse
from ptosched.amdgpu.asm.program import Block, Function, Program
from ptosched.amdgpu.isa.decode import Decoder
from ptosched.amdgpu.isa.instruction import Instruction, SourceLine
from ptosched.amdgpu.isa.opcodes import UNKNOWN_TRAITS
from ptosched.amdgpu.isa.operands import Unresolved, is_keyword, is_virtual
from ptosched.amdgpu.isa.targets import Target, find_target
from ptosched.ir.diagnostics import Diagnostic, InputError
from ptosched.ir.source import BYTE_ORDER_MARK, Location, Source

_SECTION = re.compile(r"\.(text|data|rodata|bss|previous|(push|pop|sub)?section)")
_STEERS = re.compile("branch|subvector|setvskip|setpc|s_rfe")
_WHOLE_MASK = re.compile(r"(?i)vcc|exec")
_UPPER_HALF = re.compile(r"(?i)(vcc|exec)_hi")


def read(source: Source, mcpu: str | None = None, only_function: str | None = None) -> Program:
    statements = parse(source)
    layout = Layout(source, statements)
    program = Program(source, mcpu, only_function, [], [], [])
    if not (layout.target or any(s.kind == "instruction" for s in layout.statements)):
        return program
    reader = _Reader(source, layout, HiddenCode(statements), *_target(program, layout))
    for routine in layout.routines():
        function = reader.function(routine)
        if any(block.instructions for block in function.blocks):
            program.function_names.append(function.name)
            if only_function in (None, function.name):
                program.functions.append(function)
    reader.finish()
    return program


def _target(program: Program, layout: Layout) -> tuple[Target, str]:
    """The chip, and its name with features such as `:xnack-`."""
    source, mcpu = program.source, program.mcpu
    if not layout.target:
        if mcpu:
            return find_target(mcpu, Location(source.name)), mcpu
        first = next(s for s in layout.statements if s.kind == "instruction")
        advice = 'pass --mcpu, or add a line such as .amdgcn_target "amdgcn-amd-amdhsa--gfx942"'
        raise InputError(source.locate(first.start), f"no AMDGPU target is named; {advice}")
    stated, offset = layout.target
    place = source.locate(offset)
    if layout.other_target is not None and not mcpu:
        problem = f"the file also names the target {stated}; pass --mcpu to choose one"
        raise InputError(source.locate(layout.other_target), problem)
    if not mcpu or mcpu == stated.partition(":")[0]:
        return find_target(stated, place), stated
    target = find_target(mcpu, Location(source.name))
    if target.name != stated.partition(":")[0]:
        message = f"the file is for {stated}, but is read for {target.name} as --mcpu asks"
        program.warnings.append(Diagnostic("warning", place, message, code="other-target"))
    return target, mcpu


class _Reader:
    def __init__(
        self, source: Source, layout: Layout, hidden: HiddenCode, target: Target, target_id: str
    ) -> None:
        self._source, self._layout, self._target = source, layout, target
        self._replays = target.generation == "gfx9" and "xnack-" not in target_id
        self._is_from_llvm = "-- Begin function" in source.text and "#ASMSTART" not in source.text
        self._demands_replay = "xnack+" in target_id or self._is_from_llvm
        self._hidden = hidden
        self._functions: list[Function] = []
        self._is_entered = False

    def function(self, routine: Routine) -> Function:
        words = {word.text for statement in routine.statements for word in statement.words}
        seen_size = 64 if any(map(_WHOLE_MASK.fullmatch, words)) else self._target.wave_size
        wave_size = self._layout.wave_sizes.get(routine.name, seen_size)
        wide_masks = max(wave_size, seen_size) == 64 or any(map(_UPPER_HALF.search, words))
        function = Function(
            routine.name,
            routine.statements[0].start if routine.statements else 0,
            self._target.with_wave_size(wave_size),
            [Block(0, routine.name)],
            is_kernel=routine.name in self._layout.kernels,
            is_allocated=True,
            replays=self._replays,
            demands_replay=self._demands_replay,
            splits_groups=routine.name in self._layout.split_kernels,
            is_from_llvm=self._is_from_llvm,
            descriptor=self._layout.descriptors[routine.name],
        )
        if self._is_entered and not function.is_kernel:
            function.obstruct(function.start, "the code before it runs on into it")
        if (offset := self._layout.unknown_wave_sizes.get(routine.name)) is not None:
            function.obstruct(offset, "its wave size is not known")
        self._fill(
            function, routine, Decoder(self._source, self._target, wide_masks, self._hidden.symbols)
        )
        instructions = list(function.instructions())
        function.is_allocated = not _join_spellings(instructions)
        traits = set[str]().union(*(instruction.traits for instruction in instructions))
        function.is_kernel |= "end" in traits and "indirect" not in traits
        self._functions.append(function)
        return function

    def finish(self) -> None:
        _link(self._source, self._functions, self._layout)
        self._obstruct_jump_targets()
        instructions = [i for function in self._functions for i in function.instructions()]
        is_foreign = self._layout.is_self_contained and not self._layout.target
        if is_foreign and instructions and all("unknown" in i.traits for i in instructions):
            place = self._source.locate(instructions[0].start)
            raise InputError(place, "this file has no AMDGPU instruction; is it another language?")

    def _obstruct_jump_targets(self) -> None:
        """What follows a computed jump may belong to it, unless it is declared as a function."""
        jump: Instruction | None = None
        for function in self._functions:
            if self._layout.is_declared(function.name):
                jump = None
            elif jump:
                line = self._source.line(jump.start)
                function.obstruct(function.start, f"the jump in line {line} may lead into it")
            if function.obstacle:
                jumps = (i for i in function.instructions() if "indirect" in i.traits)
                jump = next((i for i in jumps if not i.is_return), jump)

    def _fill(self, function: Function, routine: Routine, decoder: Decoder) -> None:
        blocks, is_reached, has_code = function.blocks, True, False
        line_table: int | None = None
        source_line: SourceLine | None = None
        cut: int | None = None  # where the section changed in the middle of the code
        for statement in routine.statements:
            block, name = blocks[-1], directive(statement)[0]
            is_macro = self._obstruct_if_hidden(function, statement, is_reached)
            if is_macro or name not in ("", ".loc"):
                decoder.symbols_changed()
            if statement.kind == "instruction":
                if cut is not None:
                    function.obstruct(cut, "its section changes in the middle of its code")
                instruction = self._instruction(function, statement, decoder, is_macro)
                self._lead(instruction, block, line_table)
                instruction.source_line = source_line
                block.instructions.append(instruction)
                is_reached = instruction.falls_through or self._hidden.is_conditional
                has_code, line_table = True, None
                if instruction.ends_block:
                    blocks.append(Block(len(blocks), block.label))
            elif name == ".loc":  # it describes the next instruction, and moves with it
                line_table = statement.line.start if line_table is None else line_table
                source_line = self._layout.source_line(statement)
            else:
                is_label, line_table = statement.kind == "label", None
                label = statement.head if is_label else block.label
                blocks.append(Block(len(blocks), label, is_label, statement.start))
                is_reached |= is_label and statement.head in self._layout.branch_targets
                if is_macro:
                    is_reached = has_code = True
                elif has_code and is_reached and _SECTION.fullmatch(name):
                    is_reached, cut = False, statement.start
        self._is_entered = (
            has_code
            and is_reached
            and not any(directive(statement)[0] == ".size" for statement in routine.statements)
        )

    def _lead(self, instruction: Instruction, block: Block, line_table: int | None) -> None:
        """Comments at the top of a block belong to the block, and others to what follows them."""
        text = self._source.text
        if block.instructions:
            instruction.lead = text.index("\n", block.instructions[-1].line.end) + 1
        elif line_table is not None and text[line_table - 1] == "\n":
            instruction.lead = line_table
        elif instruction.lead == 0 and text.startswith(BYTE_ORDER_MARK):
            instruction.lead, instruction.line = 1, instruction.line._replace(start=1)

    def _instruction(
        self, function: Function, statement: Statement, decoder: Decoder, is_macro: bool
    ) -> Instruction:
        name = statement.head.lower()
        for word in statement.words:
            if word.text in self._hidden.symbols and is_keyword(word.text):
                function.obstruct(word.start, f"'{word.text}' is a symbol and a modifier")
                is_macro = True
        if not is_macro:
            try:
                instruction = decoder.decode(statement.head, statement.words, statement.start)
                instruction.line, instruction.lead = statement.line, statement.line.start
            except Unresolved as error:
                function.obstruct(statement.start, f"the value of '{error}' is not known")
            else:
                if "nop" in instruction.traits and not instruction.has_known_wait_states:
                    function.obstruct(statement.start, "the length of this padding is not known")
                return instruction
        return Instruction(name, name, UNKNOWN_TRAITS, start=statement.start, line=statement.line)

    def _obstruct_if_hidden(
        self, function: Function, statement: Statement, is_reached: bool
    ) -> bool:
        """Returns whether the statement is a macro."""
        hidden, start = self._hidden, statement.start
        hidden.step(statement)
        if macro := hidden.macro_in(statement):
            function.obstruct(start, macro)
        elif statement.kind in ("instruction", "label") and hidden.is_conditional:
            function.obstruct(start, "it is assembled under a condition")
        elif statement.kind == "label" and hidden.mentions(statement.head):
            if statement.head not in self._layout.kernels:
                function.obstruct(start, f"a macro or a repeat may branch to '{statement.head}'")
        elif is_reached and hidden.may_add_code(statement):
            name = directive(statement)[0]
            function.obstruct(start, f"'{name}' may add instructions that are not in sight")
        return bool(macro)


def _join_spellings(instructions: Sequence[Instruction]) -> bool:
    """Booth has one numbering, and may read as %vs5 what it wrote as %vv5.

    Returns whether there is any virtual register.
    """
    written = {r for instruction in instructions for r in instruction.writes if is_virtual(r)}
    read = {r for instruction in instructions for r in instruction.reads if is_virtual(r)}
    other = {r: ("%vv" if r[2] == "s" else "%vs") + r[3:] for r in read - written}
    renamed = {register: twin for register, twin in other.items() if twin in written}
    for instruction in instructions if renamed else ():
        instruction.sources = tuple(renamed.get(r, r) for r in instruction.sources)
        instruction.reads = tuple(renamed.get(r, r) for r in instruction.reads)
        instruction.operands = tuple(
            operand._replace(registers=tuple(renamed.get(r, r) for r in operand.registers))
            for operand in instruction.operands
        )
    return bool(written or read)


def _link(source: Source, functions: Sequence[Function], layout: Layout) -> None:
    """Join the blocks. A function whose paths cannot all be followed gets an obstacle."""
    owners = {b.label: function for function in functions for b in function.blocks if b.labelled}
    for function in functions:
        labels = _labels(source, function)
        for block, following in zip(function.blocks, [*function.blocks[1:], None], strict=True):
            targets = [following] if following and block.falls_through else []
            last = block.instructions[-1] if block.instructions else None
            if last and not last.traits.isdisjoint(("branch", "jump")):
                name = last.operands[0].text
                if name in labels:
                    targets.append(labels[name])
                elif name in owners:
                    function.obstruct(last.start, "it branches into another function")
                    owners[name].obstruct(last.start, "another function branches into it")
                elif name.startswith(".L") and name.isprintable() and layout.is_self_contained:
                    raise InputError(source.locate(last.start), f"there is no label '{name}'")
                else:
                    function.obstruct(last.start, f"the branch target '{name}' is not known")
            _refuse_hidden_jumps(function, block, labels)
            block.successors = list(dict.fromkeys(targets))
            for target in block.successors:
                target.predecessors.append(block)


def _labels(source: Source, function: Function) -> dict[str, Block]:
    labels: dict[str, Block] = {}
    for block in function.blocks:
        if block.labelled:
            if block.label in labels and not (function.obstacle or block.label.isdigit()):
                raise InputError(source.locate(block.start), f"'{block.label}' is defined twice")
            labels[block.label] = block
    return labels


def _refuse_hidden_jumps(function: Function, block: Block, labels: dict[str, Block]) -> None:
    for instruction in block.instructions:
        if "call" in instruction.traits and instruction.operands[-1].text in labels:
            function.obstruct(instruction.start, "it calls a label of its own")
        elif "unknown" in instruction.traits and (
            _STEERS.search(instruction.name) or any(o.text in labels for o in instruction.operands)
        ):
            function.obstruct(instruction.start, f"'{instruction.name}' may be a branch")
        elif "indirect" in instruction.traits and not instruction.is_return:
            is_tail_call = any("@rel32" in i.text or "@gotpc" in i.text for i in block.instructions)
            if not is_tail_call:
                function.obstruct(instruction.start, "it jumps to a computed address")
