"""Small MIR files around a few instructions."""

import ptosched

ARGUMENTS = "ptr addrspace(1) noalias %a, ptr addrspace(1) %b, ptr addrspace(1) %c"
# !3, !5 and !6 tag char, float and int. !9 and !10 each list one scope of a domain.
METADATA = """\
  !0 = !{!"root"}
  !1 = !{!"char", !0, i64 0}
  !2 = !{!"float", !1, i64 0}
  !3 = !{!1, !1, i64 0}
  !4 = !{!"int", !1, i64 0}
  !5 = !{!2, !2, i64 0}
  !6 = !{!4, !4, i64 0}
  !7 = distinct !{!7, !11}
  !8 = distinct !{!8, !11}
  !9 = !{!7}
  !10 = !{!8}
  !11 = distinct !{!11}
"""


def mir(*lines, chip="gfx1030"):
    body = "".join(f"    {line}\n" for line in lines)
    return f"""\
--- |
  target triple = "amdgcn-amd-amdhsa"
  define amdgpu_kernel void @k({ARGUMENTS}) #0 {{
    ret void
  }}
  attributes #0 = {{ "target-cpu"="{chip}" }}
{METADATA}...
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
