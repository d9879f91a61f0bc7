"""Print ptosched/amdgpu/mir/opcodes.toml, from LLVM's own tables.

usage: mir_opcodes.py > ptosched/amdgpu/mir/opcodes.toml

Needs clang++-19 and LLVM 19's development files.
"""

import json
import re
import subprocess
import tempfile
import textwrap
from collections import defaultdict
from pathlib import Path
from typing import Any

from ptosched.amdgpu.mir.opcodes import stem

_PROGRAM = r"""
#include "llvm/MC/MCInstrInfo.h"
#include "llvm/MC/MCRegisterInfo.h"
#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/JSON.h"
using namespace llvm;
extern "C" void LLVMInitializeAMDGPUTargetInfo(), LLVMInitializeAMDGPUTargetMC();

int main() {
  LLVMInitializeAMDGPUTargetInfo(), LLVMInitializeAMDGPUTargetMC();
  std::string problem, amdgcn = "amdgcn-amd-amdhsa";
  auto &target = *TargetRegistry::lookupTarget(amdgcn, problem);
  auto &opcodes = *target.createMCInstrInfo();
  auto &names = *target.createMCRegInfo(amdgcn);
  std::vector<MCSubtargetInfo *> chips;
  for (auto chip : {"gfx90a", "gfx942", "gfx1200"})
    chips.push_back(target.createMCSubtargetInfo(amdgcn, chip, ""));
  for (unsigned number = 0; number < opcodes.getNumOpcodes(); ++number) {
    auto &op = opcodes.get(number);
    if (!op.isPseudo() && !opcodes.getName(number).starts_with("IMAGE_")) continue;
    json::Array implicit, latency;
    for (auto reg : op.implicit_defs()) implicit.push_back((Twine("=") + names.getName(reg)).str());
    for (auto reg : op.implicit_uses()) implicit.push_back(names.getName(reg));
    for (auto *chip : chips) {
      auto &timing = *chip->getSchedModel().getSchedClassDesc(op.getSchedClass());
      bool known = timing.isValid() && !timing.isVariant();
      latency.push_back(known ? MCSchedModel::computeInstrLatency(*chip, timing) : 0);
    }
    outs() << json::Value(json::Object{
        {"name", opcodes.getName(number)}, {"loads", op.mayLoad()}, {"stores", op.mayStore()},
        {"fixed", op.hasUnmodeledSideEffects() || op.isTerminator() || op.isCall()},
        {"implicit", std::move(implicit)}, {"latency", std::move(latency)}}) << "\n";
  }
}
"""

_HEADER = """\
# What the opcodes of AMDGPU's MIR do beyond their operands. Source: LLVM 19's instruction tables
# and scheduling models. Written by tools/mir_opcodes.py; a test compares the two.
#
# opcodes   names without the parts that choose an encoding or a form of address (_e64, _SADDR)
# class     the class in the machine model; opcodes that have none stay where they are
# class_on  another class for one model
# implicit  operands that every such instruction must spell out
"""
_FAMILY = re.compile(r"(?:V|S|DS|GLOBAL|FLAT|SCRATCH|T?BUFFER|IMAGE)_")
_MOVABLE_PSEUDOS = {
    **dict.fromkeys(("COPY", "WQM", "SOFT_WQM", "STRICT_WQM", "STRICT_WWM"), "copy"),
    **dict.fromkeys(("REG_SEQUENCE", "INSERT_SUBREG", "EXTRACT_SUBREG", "SUBREG_TO_REG"), "copy"),
    **dict.fromkeys(("IMPLICIT_DEF", "KILL"), "structural"),
    **dict.fromkeys(
        ("SI_PC_ADD_REL_OFFSET", "GET_GROUPSTATICSIZE", "S_MOV_B64_IMM_PSEUDO"), "salu"
    ),
}
# LLVM gives these no side effect, but their place matters or they reach registers that they do
# not name.
_ALSO_FIXED = re.compile(
    r"S_(?:CBRANCH|CLAUSE|CMOV|DELAY_ALU|GETPC|INST_PREFETCH|QUADMASK|RFE|SET|SINGLEUSE|VERSION|WAIT)"
    r"|[SV]_(?:MOVREL|SWAPREL|NOP)|DS_(?:DIRECT|PARAM)_LOAD"
)
_IMPLICIT = {"=SCC": "implicit-def $scc", "SCC": "implicit $scc", "EXEC": "implicit $exec"}
# By the latency on gfx942 and on gfx1200, which between them tell the classes apart.
_ARITHMETIC = {
    (1, 2): "salu",
    (0, 4): "salu-float",
    (1, 5): "valu",
    (1, 6): "valu-64",
    (1, 8): "multiply",
    (4, 8): "trans",
    (4, 5): "convert",
    (0, 7): "trans",
    (4, 10): "trans",
    (1, 38): "double",
    (4, 40): "double-trans",
}


def llvm_opcodes() -> list[dict[str, Any]]:
    flags = subprocess.check_output(["llvm-config-19", "--cxxflags", "--ldflags", "--libs"])
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "opcodes")
        command = ["clang++-19", "-xc++", "-", "-o", str(program), *flags.decode().split()]
        subprocess.run(command, input=_PROGRAM, text=True, check=True)
        return [json.loads(line) for line in subprocess.check_output([program]).splitlines()]


def _class_lines(name: str, variants: list[dict[str, Any]]) -> list[str]:
    if name in _MOVABLE_PSEUDOS:
        return [f'class = "{_MOVABLE_PSEUDOS[name]}"']
    if any(op["fixed"] for op in variants) or _ALSO_FIXED.match(name) or not _FAMILY.match(name):
        return []
    gfx90a, gfx942, gfx1200 = max(op["latency"] for op in variants)
    accesses = [f"{key} = true" for key in ("loads", "stores") if any(op[key] for op in variants)]
    if "MFMA" in name:
        passes = gfx942 if gfx942 > 1 else gfx90a  # 1 where the chip lacks the opcode
        differs = gfx90a not in (1, passes)
        return [f'class = "mfma-{passes}"', *[f'class_on.gfx90a = "mfma-{gfx90a}"'] * differs]
    if "WMMA" in name:
        sched_class = "wmma"
    elif name[:2] not in ("S_", "V_"):
        sched_class = "lds" if name.startswith("DS_") else "vmem"
    else:
        sched_class = "smem" if accesses else _ARITHMETIC[gfx942, gfx1200]
    return [f'class = "{sched_class}"', *accesses]


def table() -> str:
    variants_of = defaultdict(list)
    for op in llvm_opcodes():
        if not op["name"].startswith("G_"):
            variants_of[stem(op["name"])].append(op)
    groups = defaultdict(list)
    for name, variants in sorted(variants_of.items()):
        lines = _class_lines(name, variants)
        always = (key for key in _IMPLICIT if all(key in op["implicit"] for op in variants))
        implicit = [_IMPLICIT[key] for key in always if key == "EXEC" or name.startswith("S_")]
        if implicit and ((lines and _FAMILY.match(name)) or name.startswith("S_CBRANCH")):
            lines.append(f"implicit = {json.dumps(implicit)}")
        groups[tuple(lines)].append(name)
    parts = [_HEADER]
    for keys, names in sorted(groups.items()):
        listed = textwrap.wrap(" ".join(names), 100)
        parts.append("\n".join(["[[group]]", *keys, "opcodes = '''", *listed, "'''", ""]))
    return "\n".join(parts)


if __name__ == "__main__":
    print(table(), end="")
