"""Compare ptosched with LLVM's scheduler on OpenCL kernels, through llc and llvm-mca.

usage: mir_compare.py [--mcpu=CHIP]... [--effort=N] [FILE.cl]...    (default: tests/mir/kernels)

Each function is finished three times from the same MIR: unscheduled, by LLVM's scheduler, and by
ptosched. Cycles are llvm-mca's for one pass through the text, branches ignored. It reads waits on
gfx90a, gfx942 and gfx1030 only. Needs clang-19, llc-19 and llvm-mca-19.
"""

import argparse
import re
import subprocess
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

import ptosched

CHIPS = ("gfx90a", "gfx942", "gfx1030", "gfx1100", "gfx1200")
KERNELS = Path(__file__).parents[1] / "tests" / "mir" / "kernels"


class Build(NamedTuple):
    """What llc made of one function. One that is not a kernel has no waves."""

    code: str
    waves: int
    vectors: int
    scratch: int


def run(*command: str, text: str = "", seconds: int = 120) -> str:
    done = subprocess.run(command, input=text, text=True, capture_output=True, timeout=seconds)
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed: {done.stderr[:2000]}")
    return done.stdout


def to_ir(kernel: Path, chip: str, *flags: str) -> str:
    target = "-target", "amdgcn-amd-amdhsa", f"-mcpu={chip}", "-nogpulib"
    return run(
        "clang-19", "-cl-std=CL2.0", *target, "-O2", *flags, "-S", "-emit-llvm", "-o-", str(kernel)
    )


def to_mir(ir: str, chip: str) -> str:
    return run("llc-19", f"-mcpu={chip}", "-stop-before=machine-scheduler", text=ir)


def to_assembly(mir: str, chip: str, llvm_schedules: bool = False) -> str:
    resume = "-x", "mir", "-start-before=machine-scheduler", "-verify-machineinstrs"
    scheduler = f"-enable-misched={int(llvm_schedules)}"
    return run("llc-19", f"-mcpu={chip}", *resume, scheduler, text=mir)


def with_readable_vcc(mir: str) -> str:
    return re.sub(r"(implicit[a-z -]*\$vcc)_lo", r"\1", mir)


def builds(assembly: str) -> dict[str, Build]:
    _, *parts = re.split(r"(?m)^(\w+): +; @\1$", assembly)
    found = {}
    for name, text in zip(parts[::2], parts[1::2], strict=True):
        figures = dict(re.findall(r"(?m)^; (\w+): (\d+)$", text))
        lines = re.findall(r"(?m)^\t((?:[sv]|ds|global|flat|buffer|scratch)_[^;\n]*)", text)
        vectors = figures.get("TotalNumVgprs", figures["NumVgprs"])
        waves, scratch = figures.get("Occupancy", 0), figures["ScratchSize"]
        found[name] = Build("\n".join(lines), int(waves), int(vectors), int(scratch))
    return found


def cycles(code: str, chip: str) -> int:
    """llvm-mca 19 crashes on some buffer accesses, and takes gfx12's waits for memory accesses."""
    code = re.sub(r"buffer_(load_\w+ [^,]+),.*", r"scratch_\1, off, s0", code)
    code = re.sub(r"buffer_(store_\w+) ([^,]+),.*", r"scratch_\1 off, \2, s0", code)
    code = re.sub(r"s_wait_\w+cnt.*", "s_nop 0", code)
    views = "-iterations=1", "--all-views=0", "--summary-view"
    summary = run("llvm-mca-19", "-mtriple=amdgcn", f"-mcpu={chip}", *views, text=code, seconds=5)
    return int(re.findall(r"Total Cycles: +(\d+)", summary)[0])


def compare(kernel: Path, chip: str, effort: int) -> list[tuple[list[int], list[Build]]]:
    mir = to_mir(to_ir(kernel, chip), chip)
    ours = ptosched.run(mir, ptosched.Options(sched="on", effort=effort), name="kernel.mir").output
    readable = with_readable_vcc(mir)
    routes = (readable, False), (readable, True), (ours, False)
    versions = [builds(to_assembly(text, chip, schedules)) for text, schedules in routes]
    rows = []
    for name in versions[0]:
        row = [version[name] for version in versions]
        try:
            counts = [cycles(build.code, chip) for build in row]
        except subprocess.TimeoutExpired:
            print(f"{name:16}{chip:8}  left out: llvm-mca hangs, as it can on MFMAs between waits")
            continue
        cells = (f"{n:6} {b.waves:2} {b.vectors:3}" for n, b in zip(counts, row, strict=True))
        print(f"{name:16}{chip:8}", *cells, f"{counts[2] / counts[1]:6.2f}", sep="  ")
        rows.append((counts, row))
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kernels", nargs="*", type=Path, default=sorted(KERNELS.glob("*.cl")))
    parser.add_argument("--mcpu", action="append", choices=CHIPS)
    parser.add_argument("--effort", type=int, default=1)
    given = parser.parse_args()
    print("cycles, waves, VGPRs:       unscheduled           LLVM       ptosched   ratio")
    for chip in given.mcpu or CHIPS:
        rows = [row for kernel in given.kernels for row in compare(kernel, chip, given.effort)]
        plain, ours = (geometric_mean(n[index] / n[1] for n, _ in rows) for index in (0, 2))
        waves = [row[2].waves - row[1].waves for _, row in rows]
        print(
            f"{chip}, {len(rows)} functions, against LLVM's scheduler: unscheduled x{plain:.3f}, "
            f"ptosched x{ours:.3f}; fewer waves in {sum(n < 0 for n in waves)}, more in "
            f"{sum(n > 0 for n in waves)}; more scratch in "
            f"{sum(row[2].scratch > row[1].scratch for _, row in rows)}"
        )


if __name__ == "__main__":
    main()
