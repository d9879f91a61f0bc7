"""Has Triton pass each AMD kernel's assembly through ptosched. Import it before any compile."""

import hashlib
import sys

import triton

import ptosched

OPTIONS = ptosched.Options(sched="on")
# Triton caches kernels under this key, so another version or other options compile them again.
KEY = f"ptosched {ptosched.__version__} {OPTIONS}"


def scheduled(assembly, name):
    try:
        result = ptosched.run(assembly, OPTIONS, name=f"{name}.s")
    except ptosched.Error as error:  # such as a chip that it does not support
        print(error, file=sys.stderr)
        return assembly
    for diagnostic in result.diagnostics:
        print(diagnostic, file=sys.stderr)
    return result.output


def hook(backend=None, stages=None, options=None, language=None, capability=None):
    if stages and "amdgcn" in stages:
        to_assembly = stages["amdgcn"]
        stages["amdgcn"] = lambda code, facts: scheduled(to_assembly(code, facts), facts["name"])
    return KEY, hashlib.sha256(KEY.encode()).hexdigest()


triton.knobs.runtime.add_stages_inspection_hook = hook
