; A cache write-back is complete before the atomic that announces it.
; RUN: ptosched --sched=on %s | grep -v '^;' | FileCheck %s

	.amdgcn_target "amdgcn-amd-amdhsa--gfx90a"
kernel:
	global_store_dwordx2 v0, v[2:3], s[0:1]
	buffer_wbl2
	s_waitcnt vmcnt(0)
	v_mov_b32 v4, 1
	global_atomic_add v0, v4, s[2:3]
	s_endpgm

; CHECK: global_store_dwordx2
; CHECK-NEXT: buffer_wbl2
; CHECK-NEXT: v_mov_b32
; CHECK-NEXT: s_waitcnt vmcnt(0)
; CHECK-NEXT: global_atomic_add
