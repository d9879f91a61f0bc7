"""Measure --sched=on on AMDGPU assembly with llvm-mca, which shares no model code with ptosched.

usage: amdgpu_mca.py [--loops] [--relaxed-memory] FILE...

Each file runs once from top to bottom, on llvm-mca 19. That reads wait counts on gfx90a, gfx942 and
gfx1030 only; files for other chips, and those that it cannot assemble, are passed over.

With --loops, the figure is the sum of one trip of each innermost loop, or one pass where there is
no loop, on llvm-mca 22 and for any chip. Barriers are left out, since it knows one wave only.
"""

import argparse
import re
import subprocess
import sys
from pathlib import Path
from statistics import geometric_mean

import ptosched
from ptosched.amdgpu.asm.reader import read
from ptosched.amdgpu.isa.instruction import Instruction
from ptosched.amdgpu.isa.operands import Operand, is_virtual
from ptosched.ir.diagnostics import InputError
from ptosched.ir.source import Source
from ptosched.passes.asm.flow import innermost_loops

_CHIPS = ("gfx90a", "gfx942", "gfx1030")
# Virtual registers take turns in these ranges, above the physical ones that Booth uses.
_TRIPS = 8
_POOLS = {"s": range(32, 100), "v": range(8, 256)}


def _physical(operand: Operand) -> str:
    names = []
    for register in operand.registers:
        pool = _POOLS[register[2]] if is_virtual(register) else None
        names.append(f"{register[2]}{pool[int(register[3:]) % len(pool)]}" if pool else register)
    if not operand.plain or not re.fullmatch(r"[sv]\d+", names[0]):
        return operand.text
    return f"[{', '.join(names)}]" if len(names) > 1 else names[0]


def _line(instruction: Instruction) -> str:
    """Booth's text as llvm-mc takes it."""
    operands = instruction.operands
    if not any(operand.registers for operand in operands) or "dual" in instruction.traits:
        return "s_nop 0" if instruction.text == "s_nop" else instruction.text
    modifiers = [f"{key}:{value}" if value else key for key, value in instruction.modifiers.items()]
    if "lds" in instruction.traits and operands[-1].value is not None:
        operands, modifiers = operands[:-1], [f"offset:{operands[-1].value}"]
    return " ".join([instruction.name, ", ".join(map(_physical, operands)), *modifiers])


def _mca(version: int, chip: str, lines: list[str], runs: int) -> float | None:
    options = "-mtriple=amdgcn", f"-mcpu={chip}", f"-iterations={runs}", "--all-views=0"
    command = [f"llvm-mca-{version}", *options, "--summary-view"]
    done = subprocess.run(command, input="\n".join(lines), text=True, capture_output=True)
    total = re.search(r"Total Cycles: +(\d+)", done.stdout)
    return int(total[1]) / runs if total and not done.returncode else None


def cycles(name: str, text: str) -> float | None:
    functions = read(Source(name, text)).functions
    if not functions or functions[0].target.name not in _CHIPS:
        return None
    code = [i for f in functions for i in f.instructions() if i.traits.isdisjoint(("phi", "note"))]
    return _mca(19, functions[0].target.name, list(map(_line, code)), runs=1)


def loop_cycles(name: str, text: str) -> float | None:
    total = 0.0
    for function in read(Source(name, text)).functions:
        loops = innermost_loops(function)
        for blocks in loops or [function.blocks]:
            code = (i for block in blocks for i in block.instructions if not i.ends_block)
            lines = [_whole_registers(i) for i in code if i.traits.isdisjoint(("barrier", "note"))]
            if not (found := _mca(22, function.target.name, lines, _TRIPS if loops else 1)):
                return None
            total += found
    return total


def _whole_registers(instruction: Instruction) -> str:
    """llvm-mca takes no v0.l or v0.h, so a plain VALU instruction stands in."""
    if not re.search(r"v\d+\.[lh]", instruction.text):
        return instruction.text
    operands = [*re.findall(r"\bv\d+", instruction.text), "0", "0", "0"]
    return f"v_fma_f32 {', '.join(operands[:4])}"


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("paths", nargs="+")
    parser.add_argument("--loops", action="store_true")
    parser.add_argument("--relaxed-memory", action="store_true")
    given = parser.parse_args()
    measure = loop_cycles if given.loops else cycles
    options, ratios = ptosched.Options(sched="on", relaxed_memory=given.relaxed_memory), []
    for path in given.paths:
        text = Path(path).read_text(encoding="utf-8")
        try:
            before = measure(path, text)
        except InputError as error:
            print(error)
            continue
        if before:
            if (after := measure(path, ptosched.run(text, options, name=path).output)) is None:
                sys.exit(f"{path}: llvm-mca takes the input, but not the output")
            print(f"{path}: {before:g} -> {after:g}")
            ratios.append(after / before)
    if not ratios:
        sys.exit("llvm-mca could time none of these files")
    mean, count = geometric_mean(ratios), f"{len(ratios)} of {len(given.paths)}"
    print(f"llvm-mca cycles x{mean:.3f} (worst x{max(ratios):.3f}) on {count}")


if __name__ == "__main__":
    main()
