"""Measure --sched=on on AMDGPU assembly with llvm-mca, which shares no model code with ptosched.

usage: amdgpu_mca.py FILE...

Each file runs once from top to bottom. llvm-mca reads wait counts on gfx90a, gfx942 and gfx1030
only; files for other chips, and those that it cannot assemble, are passed over.
"""

import re
import subprocess
import sys
from pathlib import Path
from statistics import geometric_mean

import ptosched
from ptosched.amdgpu.asm.reader import read
from ptosched.amdgpu.isa.instruction import Instruction
from ptosched.amdgpu.isa.operands import Operand, is_virtual
from ptosched.ir.source import Source

_CHIPS = ("gfx90a", "gfx942", "gfx1030")
# Virtual registers take turns in these ranges, above the physical ones that Booth uses.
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


def cycles(name: str, text: str) -> int | None:
    functions = read(Source(name, text)).functions
    if not functions or functions[0].target.name not in _CHIPS:
        return None
    code = [_line(i) for f in functions for i in f.instructions() if "phi" not in i.traits]
    command = [
        "llvm-mca-19",
        "-mtriple=amdgcn",
        f"-mcpu={functions[0].target.name}",
        "-iterations=1",
    ]
    done = subprocess.run(command, input="\n".join(code), text=True, capture_output=True)
    total = re.search(r"Total Cycles: +(\d+)", done.stdout)
    return int(total[1]) if total and not done.returncode else None


def main(paths: list[str]) -> None:
    ratios = []
    for path in paths:
        text = Path(path).read_text(encoding="utf-8")
        if before := cycles(path, text):
            output = ptosched.run(text, ptosched.Options(sched="on"), name=path).output
            after = cycles(path, output)
            if after is None:
                sys.exit(f"{path}: llvm-mca takes the input, but not the output")
            print(f"{path}: {before} -> {after}")
            ratios.append(after / before)
    if not ratios:
        sys.exit(__doc__)
    mean = geometric_mean(ratios)
    print(
        f"llvm-mca cycles x{mean:.3f} (worst x{max(ratios):.3f}) on {len(ratios)} of {len(paths)}"
    )


if __name__ == "__main__":
    main(sys.argv[1:])
