"""Acquires and releases as llc emits them, for every scope, address space and chip."""

import re
import subprocess
from itertools import product

import pytest

import ptosched

SCOPES = ("wavefront", "workgroup", "workgroup-one-as", "agent", "")
SPACES = {"global": "ptr addrspace(1)", "lds": "ptr addrspace(3)", "flat": "ptr"}
MODES = [
    ("gfx90a", ""),
    ("gfx90a", "+tgsplit"),
    ("gfx942", ""),
    ("gfx1030", ""),
    ("gfx1030", "+cumode"),
    ("gfx1100", "+cumode"),
    ("gfx1200", ""),
    ("gfx1200", "+cumode"),
]
# The first access waits for slow arithmetic, so that the second would gain by passing it.
SLOW = """
  %id = call i32 @llvm.amdgcn.workitem.id.x()
  %a = uitofp i32 %id to float
  %b = call float @llvm.amdgcn.sqrt.f32(float %a)
  %c = call float @llvm.amdgcn.rcp.f32(float %b)
  %slow = fptoui float %c to i32
  %early = getelementptr i32, FIRST %first, i32 %slow
  %late = getelementptr i32, SECOND %second, i32 %id
"""
USE = "\n%sum = add i32 %x, %y\nstore i32 %sum, ptr addrspace(1) null"
SHAPES = {
    "acquire": "%x = load atomic i32, FIRST %early SCOPE acquire, align 4\n"
    "%y = load i32, SECOND %late" + USE,
    "acquire_fence": "%x = load atomic i32, FIRST %early SCOPE monotonic, align 4\n"
    "fence SCOPE acquire\n%y = load i32, SECOND %late" + USE,
    "release": "store i32 1, FIRST %early\nstore atomic i32 2, SECOND %late SCOPE release, align 4",
    "store_then_load": "store i32 1, FIRST %early\nfence SCOPE seq_cst\n"
    "%x = load i32, SECOND %late\n%y = add i32 0, 1" + USE,
}
ACCESS = re.compile(r"(global|flat|ds|buffer)_")


def module(spaces):
    cases = product(SHAPES.values(), SCOPES, spaces, spaces)
    for number, (shape, scope, first, second) in enumerate(cases):
        text = f"define amdgpu_kernel void @k{number}(FIRST %first, SECOND %second) {{"
        text += f"{SLOW}{shape}\nret void\n}}\n"
        text = text.replace("FIRST", SPACES[first]).replace("SECOND", SPACES[second])
        yield text.replace("SCOPE", f'syncscope("{scope}")' if scope else "")


def orderings(function):
    """Accesses and cache instructions in order, each with the counters drained before it."""
    found, drained = [], set()
    for line in map(str.strip, function.splitlines()):
        if ACCESS.match(line):
            found.append((line, drained))
            drained = set()
        elif line.startswith("s_wait"):
            drained.update(re.findall(r"(\w+cnt)\(0\)", line))
            if line.endswith("0x0"):
                drained.update(re.findall(r"(load|store|ds|vs)cnt", line))
    return found


def counters_that_order(first, second):
    """A plain load needs no wait before another that goes the same way."""
    units = [line.partition("_")[0] for line in (first, second)]
    are_loads = all(re.match(r"\w+?_(load|read)", line) for line in (first, second))
    counters = set()
    if units[0] != "global" and not (are_loads and units == ["ds", "ds"]):
        counters |= {"lgkmcnt", "ds"}
    if units[0] != "ds" and not (are_loads and units[1] == "global"):
        counters |= {"vmcnt", "load", "store", "vs"}
    if are_loads and units == ["flat", "ds"]:
        counters -= {"lgkmcnt", "ds"}
    return counters


def compiled(llc, chip, feature, step):
    """Every `step`th kernel, from another start for each mode."""
    spaces = ["global", "flat"] if feature == "+tgsplit" else SPACES
    kernels = list(module(spaces))[MODES.index((chip, feature)) % step :: step]
    command = [llc, "-mtriple=amdgcn-amd-amdhsa", f"-mcpu={chip}", f"-mattr={feature}"]
    return subprocess.check_output(command, input="".join(kernels), text=True)


def broken_orderings(before, after):
    functions = [re.findall(r"(?ms)^k\d+:.*?s_endpgm", text) for text in (before, after)]
    assert len(functions[0]) > 10
    for old, new in zip(*functions, strict=True):
        was, now = orderings(old), orderings(new)
        needed = was[1][1] & counters_that_order(was[0][0], was[1][0])
        if [line for line, _ in was] != [line for line, _ in now] or needed - now[1][1]:
            yield new


@pytest.mark.parametrize(("chip", "feature"), MODES)
def test_every_ordering_survives(tool, chip, feature, step=5):
    before = compiled(tool("llc-19"), chip, feature, step)
    result = ptosched.run(before, ptosched.Options(sched="on"), name="k.s")
    assert not result.diagnostics, str(result.diagnostics[0])
    assert not list(broken_orderings(before, result.output))


def test_relaxed_memory_gives_some_up(tool):
    before = compiled(tool("llc-19"), "gfx90a", "", 5)
    result = ptosched.run(before, ptosched.Options(sched="on", relaxed_memory=True), name="k.s")
    assert not result.diagnostics
    assert list(broken_orderings(before, result.output))
