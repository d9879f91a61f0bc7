; A transcendental result that a load used to separate from its reader gets a wait of its own.
; RUN: ptosched --sched=on %s | grep -v '^;' | FileCheck %s

	.amdgcn_target "amdgcn-amd-amdhsa--gfx1100"
kernel:
	v_rcp_f32 v1, v1
	global_load_b32 v2, v0, s[0:1]
	s_waitcnt vmcnt(0)
	v_mul_f32 v3, v1, v1
	s_setprio 1
	v_sqrt_f32 v5, v5
	v_add_f32 v4, v5, v2
	s_endpgm

; CHECK: v_sqrt_f32
; CHECK: s_waitcnt_depctr 0xfff
; CHECK-NEXT: v_add_f32
