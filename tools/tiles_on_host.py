"""Runs tile kernels with numbers, before and after --sched=on, and compares what they write.

ptoas ($PTOAS_BIN) turns both versions into C++, which runs on the host with the CPU back end of
pto-isa (a checkout at $PTO_ISA). That honours addresses and order, ignores flags, and computes
bf16 as f16. A kernel that is unchanged, has several functions, or cannot run as it was written
is skipped.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import ptosched

HARNESS = Path(__file__).with_suffix(".cpp")
ARGUMENTS = ("1", "3")
_SECONDS = 120
# Built on LLVM 19, ptoas leaves out the brackets of a clamp that it prints inside a sum.
_BARE_CLAMP = re.compile(r"\b(v\d+) < (v\d+) \? (?:\2 : \1|\1 : \2)\b")


def to_cpp(text: str, arch: str) -> subprocess.CompletedProcess[str]:
    command = [os.environ["PTOAS_BIN"], f"--pto-arch={arch}", "--pto-level=level3", "-", "-o", "-"]
    return subprocess.run(command, input=text, capture_output=True, text=True, check=False)


def build(versions: dict[str, str], name: str, arch: str, program: Path) -> bool:
    parts = ["#include <cstdint>", '#include "pto/pto-inst.hpp"']
    for version, code in versions.items():
        code = _BARE_CLAMP.sub(r"(\g<0>)", re.sub("(?m)^#include .*", "", code))
        parts.append(f"namespace {version} {{\n{code}\n}}")
    command = [os.environ.get("CXX", "clang++-19"), "-std=c++20", "-w", "-x", "c++", "-"]
    command += [
        "-D__CPU_SIM",
        "-DPTO_CPU_MAX_THREADS=1u",
        "-D__DAV_VEC__",
        "-D__DAV_CUBE__",
        f"-DHOST_KERNEL={name}",
    ]
    command += [f"-DHOST_ARCH={'A5' if arch == 'a5' else 'A2A3'}", "-o", str(program)]
    command.append(f"-I{os.environ['PTO_ISA']}/include")
    source = "\n".join([*parts, f'#include "{HARNESS}"'])
    return not subprocess.run(command, input=source, capture_output=True, text=True).returncode


def written(program: Path, version: str, number: str) -> str | None:
    # A kernel that only just finished as written must not fail for a slower moment.
    seconds = _SECONDS if version == "before" else 3 * _SECONDS
    try:
        done = subprocess.run(
            [program, version, number], capture_output=True, text=True, timeout=seconds
        )
    except subprocess.TimeoutExpired:
        return None
    return None if done.returncode else done.stdout.strip()


def compare(path: Path, program: Path) -> tuple[str, str]:
    """The verdict, and why."""
    text = path.read_text(encoding="utf-8")
    names = re.findall(r"func\.func (?:\w+ )?@(\w+)", text)
    if len(names) != 1:
        return "skipped", "it has several functions"
    result = ptosched.run(text, ptosched.Options(sched="on"))
    if result.output == text:
        return "skipped", "it is unchanged"
    arch = "a5" if re.search(r'target_arch = "a5"', text) else "a3"
    before, after = to_cpp(text, arch), to_cpp(result.output, arch)
    if before.returncode:
        return "skipped", "ptoas refuses it as written"
    if after.returncode:
        return "failed", after.stderr.strip().partition("\n")[0]
    if not build({"before": before.stdout, "after": after.stdout}, names[0], arch, program):
        if build({"before": before.stdout, "after": before.stdout}, names[0], arch, program):
            return "failed", "only the scheduled version does not compile"
        return "skipped", "it does not compile for the host as written"
    runs = {n: was for n in ARGUMENTS if (was := written(program, "before", n))}
    if all(was.startswith("0 bytes") for was in runs.values()):
        return "skipped", "it writes nothing, or stops, as written"
    for number, was in runs.items():
        now = written(program, "after", number)
        if now is None:
            return "failed", f"with its integers {number}, it crashed or did not finish"
        if now != was:
            return "failed", f"with its integers {number}, it wrote {now}, not {was}"
    kinds = sorted(set(re.findall(r"change=(\w+)", result.report("text"))))
    return "same", ", ".join(kinds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kernels", nargs="+", type=Path)
    counts = Counter[str]()
    with tempfile.TemporaryDirectory() as folder:
        for path in parser.parse_args().kernels:
            verdict, why = compare(path, Path(folder, "kernel"))
            counts[verdict] += 1
            print(f"{path.name}: {verdict}: {why}", flush=True)
    print(", ".join(f"{count} {verdict}" for verdict, count in sorted(counts.items())))
    sys.exit(1 if counts["failed"] else 0)


if __name__ == "__main__":
    main()
