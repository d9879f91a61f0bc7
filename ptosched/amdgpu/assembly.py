"""The reader of AMDGPU assembly, allocated or with Booth's virtual registers."""

import re
from collections.abc import Sequence

from ptosched.amdgpu.decode import Decoder
from ptosched.amdgpu.flow import link
from ptosched.amdgpu.layout import Layout, Routine, directive
from ptosched.amdgpu.opcodes import UNKNOWN_TRAITS
from ptosched.amdgpu.operands import Unresolved, evaluate, is_virtual
from ptosched.amdgpu.parser import Statement, parse
from ptosched.amdgpu.program import Block, Function, Instruction, Program
from ptosched.amdgpu.targets import Target, find_target
from ptosched.ir.diagnostics import Diagnostic, InputError
from ptosched.ir.source import BYTE_ORDER_MARK, Location, Source

_MAKES_CODE = re.compile(
    r"\.([248]?byte|short|h?word|int|long|quad|octa|fill|space|zero|skip|org|incbin"
    r"|if\w*|else\w*|endif|rept|irpc?|include)"
)
_SECTIONS = (".text", ".data", ".rodata", ".bss", ".section", ".pushsection", ".popsection")
_WHOLE_MASK = re.compile(r"(?i)vcc|exec")
_UPPER_HALF = re.compile(r"(?i)(vcc|exec)_hi")


def read(source: Source, mcpu: str | None = None, only_function: str | None = None) -> Program:
    layout = Layout(source, parse(source))
    program = Program(source, mcpu, only_function, [], [], [])
    if not (layout.target or any(s.kind == "instruction" for s in layout.statements)):
        return program
    reader = _Reader(source, layout, *_target(program, layout))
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
    if not mcpu or mcpu == stated.partition(":")[0]:
        return find_target(stated, place), stated
    target = find_target(mcpu, Location(source.name))
    if target.name != stated.partition(":")[0]:
        message = f"the file is for {stated}, but is read for {target.name} as --mcpu asks"
        program.warnings.append(Diagnostic("warning", place, message))
    return target, mcpu


class _Reader:
    def __init__(self, source: Source, layout: Layout, target: Target, target_id: str) -> None:
        self._source, self._layout, self._target = source, layout, target
        self._replays = target.generation == "gfx9" and "xnack-" not in target_id
        self._symbols: dict[str, int | None] = {}
        self._conditions = 0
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
        )
        if self._is_entered and not function.is_kernel:
            function.obstruct(function.start, "the code before it runs on into it")
        self._fill(
            function, routine, Decoder(self._source, self._target, wide_masks, self._symbols)
        )
        instructions = list(function.instructions())
        function.is_allocated = not _join_spellings(instructions)
        traits = set[str]().union(*(instruction.traits for instruction in instructions))
        function.is_kernel |= "end" in traits and "indirect" not in traits
        self._functions.append(function)
        return function

    def finish(self) -> None:
        link(self._source, self._functions, self._layout)
        instructions = [i for function in self._functions for i in function.instructions()]
        is_foreign = self._layout.is_self_contained and not self._layout.target
        if is_foreign and instructions and all("unknown" in i.traits for i in instructions):
            place = self._source.locate(instructions[0].start)
            raise InputError(place, "this file has no AMDGPU instruction; is it another language?")

    def _fill(self, function: Function, routine: Routine, decoder: Decoder) -> None:
        blocks, is_reached, has_code = function.blocks, True, False
        line_table: int | None = None
        for statement in routine.statements:
            block, name = blocks[-1], directive(statement)[0]
            if statement.kind == "instruction":
                instruction = self._instruction(function, statement, decoder)
                self._lead(instruction, block, line_table)
                block.instructions.append(instruction)
                is_reached, has_code, line_table = instruction.falls_through, True, None
                if instruction.ends_block:
                    blocks.append(Block(len(blocks), block.label))
            elif name == ".loc":  # it describes the next instruction, and moves with it
                line_table = statement.line.start if line_table is None else line_table
            else:
                is_label, line_table = statement.kind == "label", None
                label = statement.head if is_label else block.label
                blocks.append(Block(len(blocks), label, is_label, statement.start))
                is_reached |= is_label and statement.head in self._layout.branch_targets
                is_reached &= not (has_code and name in _SECTIONS)
                self._directive(function, statement, decoder, is_reached)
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
        self, function: Function, statement: Statement, decoder: Decoder
    ) -> Instruction:
        name, layout = statement.head.lower(), self._layout
        if self._conditions:
            function.obstruct(statement.start, "it is assembled under a condition")
        try:
            if name not in layout.macros:
                instruction = decoder.decode(statement)
                if "unknown" in instruction.traits and layout.includes:
                    function.obstruct(statement.start, f"'{name}' may be an included macro")
                return instruction
            function.obstruct(statement.start, f"it uses the macro '{statement.head}'")
        except Unresolved as error:
            function.obstruct(statement.start, f"the value of '{error}' is not known")
        return Instruction(name, name, UNKNOWN_TRAITS, start=statement.start, line=statement.line)

    def _directive(
        self, function: Function, statement: Statement, decoder: Decoder, is_reached: bool
    ) -> None:
        name, arguments = directive(statement)
        self._conditions += name.startswith(".if") - (name == ".endif")
        if name in (".set", ".equ", ".equiv"):
            symbol, _, expression = (part.strip() for part in arguments.partition(","))
            try:
                value: int | None = evaluate(expression, self._symbols)
            except Unresolved:
                value = None
            self._symbols[symbol] = None if symbol in self._layout.variables else value
            decoder.symbols_changed()
        elif is_reached and _MAKES_CODE.fullmatch(name):
            function.obstruct(
                statement.start, f"'{name}' may add instructions that are not in sight"
            )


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
