; A load at the bottom of a loop is waited for at its top.
; RUN: ptosched --sched=on %s | grep -v '^;' | FileCheck %s

	.amdgcn_target "amdgcn-amd-amdhsa--gfx1030"
kernel:
	v_mov_b32 v1, 0
.Lloop:
	v_add_f32 v2, v2, v1
	global_load_dword v1, v0, s[0:1]
	s_cbranch_scc1 .Lloop
	s_endpgm

; CHECK: .Lloop:
; CHECK-NEXT: s_waitcnt vmcnt(0)
; CHECK-NEXT: v_add_f32
