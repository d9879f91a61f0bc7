; An unknown instruction is a boundary, and the wait after it stays, as it may be a load.
; RUN: ptosched --sched=on %s -o %t 2> %t.log
; RUN: cat %t.log %t | grep -v '^;' | FileCheck %s

	.amdgcn_target "amdgcn-amd-amdhsa--gfx1100"
kernel:
	global_load_addtid_b32 v1, s[0:1]
	v_mov_b32 v2, 0
	s_waitcnt vmcnt(0)
	v_not_b32 v3, v1
	global_load_b32 %vv4, v0, s[2:3]
	s_waitcnt vmcnt(0)
	v_not_b32 v5, %vv4
	s_endpgm

; CHECK: warning: 'global_load_addtid_b32' is not known in this form, so nothing moves across it
; CHECK: v_mov_b32
; CHECK-NEXT: s_waitcnt vmcnt(0)
; CHECK-NEXT: global_load_b32 %vv4
