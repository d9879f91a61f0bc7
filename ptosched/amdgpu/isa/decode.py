"""From a mnemonic and its operands to what an instruction reads, writes and counts."""

import re
from collections.abc import Sequence
from dataclasses import replace

from ptosched.amdgpu.isa.counters import ANY_EVENT, counters_of
from ptosched.amdgpu.isa.instruction import Instruction
from ptosched.amdgpu.isa.modifiers import address_of, variant, widened
from ptosched.amdgpu.isa.opcodes import UNKNOWN_TRAITS, Opcode, find_opcode, sched_class
from ptosched.amdgpu.isa.operands import (
    EXEC,
    VCC,
    BadOperand,
    Operand,
    Symbols,
    Unresolved,
    Word,
    evaluate,
    is_vector,
    is_virtual,
    parse_operand,
)
from ptosched.amdgpu.isa.targets import Target, facts
from ptosched.ir.diagnostics import InputError
from ptosched.ir.source import Source

_MODIFIER = re.compile(
    r"(?i)(\w+)\s*:\s*(.*)|((?:no)?(?:glc|slc|dlc|scc|sc0|sc1|nt)|lds|gds|offen|idxen|tfe|lwe"
    r"|clamp|high|unorm|da|d16|a16|r128|row_(?:half_)?mirror)"
)
# These name a register, except on an instruction with the trait given.
_ALSO_REGISTERS = {"scc": "vmem", "a16": "image"}
_DEPCTR_FIELD = re.compile(r"depctr_(\w+)\s*\(\s*(\w+)\s*\)")
_VCC_NAMES = ("vcc", "vcc_lo")
_FLAT_SCRATCH = ("flat_scratch_lo", "flat_scratch_hi")
# The values of cbsz and blgp that give an f8f6f4 factor 6 or 4 bits.
_NARROW_FORMATS = ("2", "3", "4")


class Decoder:
    """Decodes the instructions of one function. `wide_masks`: VCC and EXEC take two registers."""

    def __init__(self, source: Source, target: Target, wide_masks: bool, symbols: Symbols) -> None:
        self._source, self._target, self._symbols = source, target, symbols
        self._counters = counters_of(target.generation)
        halves = 2 if wide_masks else 1
        self._implied = {"vcc": VCC[:halves], "exec": EXEC[:halves], "flat_scratch": _FLAT_SCRATCH}
        self._operands: dict[str, Operand] = {}

    def symbols_changed(self) -> None:
        self._operands.clear()

    def decode(self, mnemonic: str, words: Sequence[Word], start: int) -> Instruction:
        """Raises Unresolved where a register or a count depends on an unknown symbol."""
        name = mnemonic.lower()
        joint = next((index for index, word in enumerate(words) if word.text == "::"), len(words))
        found = self._single(name, words[:joint], start)
        if name.startswith("v_dual_") and joint == len(words):
            raise self._error(start, "a dual instruction needs '::' and a second half")
        if joint < len(words):
            head, *rest = words[joint + 1 :]
            found = _dual(found, self._single(head.text.lower(), rest, head.start))
        spelled = (" ".join(word.text.split()) + ("," if word.comma else "") for word in words)
        found.text = " ".join([mnemonic, *spelled])
        found.start = start
        return found

    def _error(self, offset: int, message: str) -> InputError:
        return InputError(self._source.locate(offset), message)

    def _operand(self, word: Word) -> Operand:
        if word.text not in self._operands:
            try:
                self._operands[word.text] = parse_operand(word.text, self._target, self._symbols)
            except BadOperand as error:
                raise self._error(word.start, str(error)) from None
        return self._operands[word.text]

    def _single(self, name: str, words: Sequence[Word], start: int) -> Instruction:
        opcode = find_opcode(name)
        if "wait" in opcode.traits:
            try:
                counts = self._counters.read(name, [word.text for word in words], self._symbols)
            except BadOperand as error:
                raise self._error(words[0].start if words else start, str(error)) from None
            return Instruction(name, "", opcode.traits, counts=counts)
        if not opcode.traits.isdisjoint(("hint", "alu-wait", "jump", "branch")) and words:
            whole = Operand(" ".join(word.text for word in words))
            traits = opcode.traits
            if "alu-wait" in traits:
                traits |= self._drains(whole.text)
            return Instruction(name, "", traits, (whole,), reads=self._expand(opcode.reads))
        positional, modifiers = self._split(words, opcode.traits)
        operands = [self._operand(word) for word in positional]
        opcode = variant(opcode, name, operands, modifiers)
        if len(operands) > opcode.operands or "unknown" in opcode.traits:
            return self._unknown(name, operands)
        self._require(opcode, name, positional, start)
        return self._known(name, opcode, widened(opcode, operands), modifiers)

    def _drains(self, operand: str) -> set[str]:
        """A trait for each field of an ALU wait that is 0."""
        masks = facts("counters")["depctr"]
        if named := dict(_DEPCTR_FIELD.findall(operand.lower())):
            drained = {field for field, value in named.items() if value in ("0", "0x0")}
            waited = set(named)
        else:
            try:
                number = evaluate(operand, self._symbols)
            except Unresolved:
                return set()
            drained = {field for field, mask in masks.items() if not number & mask}
            waited = {field for field, mask in masks.items() if number & mask != mask}
        traits = {f"drains-{field}" for field in drained}
        if self._target.generation == "gfx12" and waited <= {"sa_sdst", "va_sdst", "va_vcc"}:
            traits.add("scalar-wait")
        return traits

    def _split(
        self, words: Sequence[Word], traits: frozenset[str]
    ) -> tuple[list[Word], dict[str, str]]:
        positional, modifiers = list[Word](), dict[str, str]()
        for word in words:
            found = _MODIFIER.fullmatch(word.text)
            trait = _ALSO_REGISTERS.get(word.text.lower())
            if not found or (trait and trait not in traits):
                positional.append(word)
            elif found[2] == "":
                raise self._error(word.start, f"'{word.text}' needs a value")
            else:
                modifiers[(found[1] or found[3]).lower()] = found[2] or ""
        return positional, modifiers

    def _require(self, opcode: Opcode, name: str, words: Sequence[Word], start: int) -> None:
        lacking = opcode.operands - len(words)
        is_cut = bool(words and words[-1].comma)
        if lacking and not opcode.traits.isdisjoint(("compare", "carry")):
            # The short form leaves out VCC, so one that names it there has lost its end.
            place = 1 if "carry" in opcode.traits else 0
            is_cut |= any(word.text.lower() in _VCC_NAMES for word in words[place : place + 1])
            is_cut |= lacking < opcode.optional
        if "phi" in opcode.traits:
            is_cut |= len(words) % 2 == 0
        if lacking > opcode.optional or (lacking and is_cut):
            end = words[-1].start + len(words[-1].text) if words else start + len(name)
            raise self._error(end, f"too few operands for '{name}'")
        for word in words[: _results(opcode, len(words))]:
            if not self._operand(word).registers and word.text.lower() not in ("null", "off"):
                raise self._error(word.start, f"expected a register, not '{word.text}'")

    def _expand(self, names: Sequence[str]) -> tuple[str, ...]:
        return tuple(part for name in names for part in self._implied.get(name, (name,)))

    def _unknown(self, name: str, operands: Sequence[Operand]) -> Instruction:
        named = _registers(operands)
        found = Instruction(name, "", UNKNOWN_TRAITS, tuple(operands), sources=named)
        found.reads = found.writes = named
        if name.startswith("v_"):  # no vector arithmetic raises a counter
            found.traits -= {"opaque"}
        else:
            found.event, found.counters = ANY_EVENT, self._counters.raised_by(ANY_EVENT)
        return found

    def _known(
        self, name: str, opcode: Opcode, operands: list[Operand], modifiers: dict[str, str]
    ) -> Instruction:
        traits, results = opcode.traits, _results(opcode, len(operands))
        writes, sources = _registers(operands[:results]), _registers(operands[results:])
        if "tied" in traits:
            sources += writes
        if len(operands) < opcode.operands:
            vcc = self._implied["vcc"]
            sources += vcc if "select" in traits or "carry-in" in traits else ()
            only_exec = "exec" in opcode.writes and self._target.generation != "gfx9"
            writes += vcc if "carry" in traits or ("compare" in traits and not only_exec) else ()
        if "div-fmas" in traits:
            sources += self._implied["vcc"]
        if "hwreg" in traits:
            register = _hardware_register(operands[0 if "setreg" in traits else 1])
            sources += register
            writes += register if "setreg" in traits else ()
        writes += self._expand(opcode.writes)
        if "exec_lo" in writes or "exec_hi" in writes:
            traits |= {"fixed", "writes-exec"}
        if "mfma" in traits:
            traits |= {self._passes(name, modifiers)}
        if self._target.generation in ("gfx11", "gfx12") and _is_idle_move(
            name, operands, modifiers
        ):
            traits |= {"idle-move"}
        found = Instruction(name, "", traits, tuple(operands), modifiers, sources, writes=writes)
        found.reads = sources + self._expand(opcode.reads)
        if "keeps-half" in traits:
            found.reads += tuple(r for r in writes if is_vector(r) and not is_virtual(r))
        if not traits.isdisjoint(("load", "store", "atomic")):
            found.address = address_of(opcode.name, traits, operands, modifiers, self._symbols)
        if event := _event(opcode.name, traits, bool(results)):
            found.event, found.counters = event, self._counters.raised_by(event)
        return found

    def _passes(self, name: str, modifiers: dict[str, str]) -> str:
        """An MFMA's passes, as a trait."""
        passes = int(sched_class(name, self._target).removeprefix("mfma-"))
        is_narrow = all(modifiers.get(key) in _NARROW_FORMATS for key in ("cbsz", "blgp"))
        return f"mfma-{passes // 2 if 'f8f6f4' in name and is_narrow else passes}"


def _hardware_register(operand: Operand) -> tuple[str, ...]:
    """`hwreg(NAME)`, whichever of its bits are meant; nothing where it is given as a number."""
    name = re.split(r"[,)]", operand.text)[0]
    return (f"{name})",) if "(" in name else ()


def _is_idle_move(name: str, operands: Sequence[Operand], modifiers: dict[str, str]) -> bool:
    """A move of a register to itself, which is padding where v_nop does not help."""
    is_move = name in ("v_mov_b32", "v_mov_b32_e32") and not modifiers
    return is_move and operands[0].plain and operands[0] == operands[1]


def _registers(operands: Sequence[Operand]) -> tuple[str, ...]:
    return tuple(register for operand in operands for register in operand.registers)


def _results(opcode: Opcode, operands: int) -> int:
    is_short = operands < opcode.operands and not opcode.traits.isdisjoint(("compare", "carry"))
    return opcode.results - 1 if is_short else opcode.results


def _event(name: str, traits: frozenset[str], has_result: bool) -> str:
    """What it counts as in counters.toml."""
    if "call" in traits:
        return ANY_EVENT
    if "smem" in traits or "message" in traits:
        return "scalar"
    if "vmem" not in traits:
        return "lds" if "lds" in traits else ""
    if "cache" in traits:
        if name in ("buffer_wbl2", "global_wb", "global_wbinv"):
            return "write-back"
        return "invalidate" if name == "global_inv" else ""
    if "sampler" in traits or "bvh" in traits:
        return "sample" if "sampler" in traits else "bvh"
    direction = "load" if has_result or "load" in traits else "store"
    return f"flat-{direction}" if "flat" in traits else direction


def _dual(first: Instruction, second: Instruction) -> Instruction:
    """Both halves read before either writes."""
    if "unknown" in second.traits:
        first, second = second, first
    return replace(
        first,
        traits=first.traits | second.traits | {"dual"},
        operands=first.operands + second.operands,
        sources=first.sources + second.sources,
        reads=first.reads + second.reads,
        writes=first.writes + second.writes,
    )
