; The operand 0x3f7 is vmcnt(0) on gfx11, and moves like it.
; RUN: ptosched --sched=on %s | grep -v '^;' | FileCheck %s

	.amdgcn_target "amdgcn-amd-amdhsa--gfx1100"
kernel:
	global_load_b32 v1, v0, s[0:1]
	s_waitcnt 0x3f7
	v_mov_b32 v2, 1
	v_add_nc_u32 v3, v1, v2
	s_endpgm

; CHECK: v_mov_b32
; CHECK-NEXT: s_waitcnt vmcnt(0)
; CHECK-NEXT: v_add_nc_u32
