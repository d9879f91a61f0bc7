"""MIR of any size, for the benchmark."""

_HEAD = """\
--- |
  target triple = "amdgcn-amd-amdhsa"

  define amdgpu_kernel void @run(ptr addrspace(1) noalias %in, ptr addrspace(1) noalias %out) #0 {
    ret void
  }

  attributes #0 = { "amdgpu-flat-work-group-size"="64,64" "target-cpu"="gfx1030" }
...
---
name: run
tracksRegLiveness: true
body: |
  bb.0:
    liveins: $vgpr0, $sgpr4_sgpr5, $sgpr6_sgpr7

    %0:vgpr_32 = COPY $vgpr0
    %1:sreg_64 = COPY $sgpr4_sgpr5
    %2:sreg_64 = COPY $sgpr6_sgpr7
"""
_STEP = """\
    %{0}:sreg_32 = S_ADD_I32 %1.sub0, {offset}, implicit-def dead $scc
    %{1}:vgpr_32 = V_ADD_U32_e32 {offset}, %0, implicit $exec
    %{2}:vreg_64 = GLOBAL_LOAD_DWORDX2_SADDR %1, %{1}, 0, 0, implicit $exec :: \
(load (s64) from %ir.in + {offset}, addrspace 1)
    %{3}:vgpr_32 = V_MUL_F32_e32 %{2}.sub0, %{2}.sub1, implicit $mode, implicit $exec
    %{4}:vgpr_32 = V_RCP_F32_e32 %{3}, implicit $mode, implicit $exec
    undef %{5}.sub0:vreg_64 = V_ADD_F32_e32 %{4}, %{2}.sub0, implicit $mode, implicit $exec
    %{5}.sub1:vreg_64 = V_XOR_B32_e32 %{0}, %{2}.sub1, implicit $exec
    GLOBAL_STORE_DWORDX2_SADDR %{1}, %{5}, %2, 0, 0, implicit $exec :: \
(store (s64) into %ir.out + {offset}, addrspace 1)
"""


def mir_block(instructions: int) -> str:
    """One block of about so many instructions: load, compute and store, over and over."""
    steps = (
        _STEP.format(*range(3 + 6 * step, 9 + 6 * step), offset=512 * step)
        for step in range(instructions // _STEP.count("\n"))
    )
    return "".join((_HEAD, *steps, "    S_ENDPGM 0\n...\n"))
