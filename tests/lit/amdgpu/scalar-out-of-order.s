; While a scalar load is in flight, only lgkmcnt(0) proves anything.
; RUN: ptosched --sched=on %s | grep -v '^;' | FileCheck %s

	.amdgcn_target "amdgcn-amd-amdhsa--gfx1100"
kernel:
	s_load_b32 s2, s[0:1], 0
	ds_load_b32 v1, v0
	ds_load_b32 v2, v0 offset:4
	s_setprio 1
	v_not_b32 v3, v1
	s_endpgm

; CHECK: s_waitcnt lgkmcnt(0)
; CHECK-NEXT: v_not_b32
