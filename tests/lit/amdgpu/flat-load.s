; A flat load raises both counters, and may complete out of order on either.
; RUN: ptosched --sched=on %s | grep -v '^;' | FileCheck %s

	.amdgcn_target "amdgcn-amd-amdhsa--gfx942"
kernel:
	flat_load_dword v1, v[4:5]
	s_setprio 1
	global_load_dword v2, v0, s[0:1]
	s_setprio 0
	v_not_b32 v3, v1
	s_endpgm

; CHECK: s_waitcnt vmcnt(0) lgkmcnt(0)
; CHECK-NEXT: v_not_b32
