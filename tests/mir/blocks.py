"""Small MIR files around a few instructions."""

import ptosched

ARGUMENTS = "ptr addrspace(1) noalias %a, ptr addrspace(1) %b, ptr addrspace(1) %c"


def mir(*lines, chip="gfx1030"):
    body = "".join(f"    {line}\n" for line in lines)
    return f"""\
--- |
  target triple = "amdgcn-amd-amdhsa"
  define amdgpu_kernel void @k({ARGUMENTS}) #0 {{
    ret void
  }}
  attributes #0 = {{ "target-cpu"="{chip}" }}
...
---
name: k
body: |
  bb.0:
    %0:vgpr_32 = IMPLICIT_DEF
    %1:sreg_64 = IMPLICIT_DEF
{body}    S_ENDPGM 0
...
"""


def load(result, place, flags=""):
    memory = f"({flags}load (s32) from %ir.{place}, addrspace 1)"
    return f"%{result}:vgpr_32 = GLOBAL_LOAD_DWORD_SADDR %1, %0, 0, 0, implicit $exec :: {memory}"


def store(value, place):
    memory = f"(store (s32) into %ir.{place}, addrspace 1)"
    return f"GLOBAL_STORE_DWORD_SADDR %0, %{value}, %1, 0, 0, implicit $exec :: {memory}"


def scheduled(text, **options):
    return ptosched.run(text, ptosched.Options(sched="on", **options), name="k.mir")
