; A register is not overwritten while a load into it is in flight; on gfx12, not even by a load.
; RUN: ptosched --sched=on %s | grep -v '^;' | FileCheck %s

	.amdgcn_target "amdgcn-amd-amdhsa--gfx1200"
kernel:
	global_load_b32 v1, v0, s[0:1]
	global_load_b32 v1, v0, s[2:3]
	v_mov_b32 v1, 0
	s_endpgm

; CHECK: s[0:1]
; CHECK-NEXT: s_wait_loadcnt 0x0
; CHECK-NEXT: s[2:3]
; CHECK-NEXT: s_wait_loadcnt 0x0
; CHECK-NEXT: v_mov_b32
