; Booth prints an atomic without its data, so nothing moves across one.
; RUN: ptosched --sched=on %s | grep -v '^;' | FileCheck %s

	.amdgcn_target "amdgcn-amd-amdhsa--gfx942"
kernel:
	global_load_dword %vv1, %vv0, s[0:1]
	s_waitcnt vmcnt(0)
	v_mov_b32 %vv2, 1
	global_atomic_add %vv3, %vv0, off glc
	s_waitcnt vmcnt(0)
	v_mov_b32 %vv4, 0
	v_add_u32 %vv5, %vv3, %vv4
	s_endpgm

; CHECK: v_mov_b32 %vv2
; CHECK-NEXT: s_waitcnt vmcnt(0)
; CHECK-NEXT: global_atomic_add
; CHECK-NEXT: v_mov_b32 %vv4
