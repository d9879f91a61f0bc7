"""Print what LLVM's own tables say about every AMDGPU opcode, one JSON object a line.

usage: amdgpu_llvm_tables.py

Needs clang++-19 and LLVM 19's development files. The tests compare ptosched's opcode facts
with this output.
"""

import subprocess
import tempfile
from pathlib import Path

_PROGRAM = r"""
#include "llvm/MC/MCAsmInfo.h"
#include "llvm/MC/MCInst.h"
#include "llvm/MC/MCInstPrinter.h"
#include "llvm/MC/MCInstrInfo.h"
#include "llvm/MC/MCRegisterInfo.h"
#include "llvm/MC/MCTargetOptions.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/JSON.h"
using namespace llvm;
extern "C" void LLVMInitializeAMDGPUTargetInfo();
extern "C" void LLVMInitializeAMDGPUTargetMC();

int main() {
  LLVMInitializeAMDGPUTargetInfo();
  LLVMInitializeAMDGPUTargetMC();
  std::string error, triple = "amdgcn-amd-amdhsa";
  auto *target = TargetRegistry::lookupTarget(triple, error);
  auto *table = target->createMCInstrInfo();
  auto *registers = target->createMCRegInfo(triple);
  auto *syntax = target->createMCAsmInfo(*registers, triple, MCTargetOptions());
  auto *printer = target->createMCInstPrinter(Triple(triple), 0, *syntax, *table, *registers);
  for (unsigned opcode = 0; opcode < table->getNumOpcodes(); ++opcode) {
    auto &facts = table->get(opcode);
    MCInst instruction;
    instruction.setOpcode(opcode);
    const char *mnemonic = printer->getMnemonic(&instruction).first;
    json::Array reads, writes;
    for (auto number : facts.implicit_uses()) reads.push_back(registers->getName(number));
    for (auto number : facts.implicit_defs()) writes.push_back(registers->getName(number));
    bool tied = false;
    for (unsigned index = 0; index < facts.getNumOperands(); ++index)
      tied |= facts.getOperandConstraint(index, MCOI::TIED_TO) == 0;
    outs() << json::Value(json::Object{
        {"name", table->getName(opcode)}, {"mnemonic", mnemonic ? mnemonic : ""},
        {"pseudo", facts.isPseudo()}, {"results", facts.getNumDefs()}, {"tied", tied},
        {"reads", std::move(reads)}, {"writes", std::move(writes)},
        {"loads", facts.mayLoad()}, {"stores", facts.mayStore()},
        {"control", facts.isBranch() || facts.isCall() || facts.isReturn()}}) << "\n";
  }
}
"""


def _llvm_config(*options: str) -> list[str]:
    return subprocess.check_output(["llvm-config-19", *options], text=True).split()


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "tables")
        compile_it = ["clang++-19", *_llvm_config("--cxxflags"), "-xc++", "-", "-o", str(program)]
        libraries = _llvm_config("--ldflags", "--libs")
        subprocess.run([*compile_it, *libraries], input=_PROGRAM, text=True, check=True)
        subprocess.run([program], check=True)


if __name__ == "__main__":
    main()
