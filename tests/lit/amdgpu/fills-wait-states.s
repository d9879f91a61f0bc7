; Other work takes the place of a nop.
; RUN: ptosched --sched=on %s | grep -v '^;' | FileCheck %s

	.amdgcn_target "amdgcn-amd-amdhsa--gfx942"
kernel:
	v_cmp_lt_i32 vcc, v0, v1
	s_nop 1
	v_cndmask_b32 v2, v0, v1, vcc
	v_not_b32 v3, v0
	v_not_b32 v4, v1
	s_endpgm

; CHECK: v_cmp_lt_i32
; CHECK-NEXT: v_not_b32
; CHECK-NEXT: v_not_b32
; CHECK-NEXT: v_cndmask_b32
; CHECK-NOT: s_nop
