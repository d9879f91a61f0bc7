; A wait sinks past a branch to the first use, and counts for the path with fewer loads.
; RUN: ptosched --sched=on %s | grep -v '^;' | FileCheck %s

	.amdgcn_target "amdgcn-amd-amdhsa--gfx1100"
kernel:
	global_load_b32 v1, v0, s[0:1]
	s_waitcnt vmcnt(0)
	global_load_b32 v2, v0, s[2:3]
	s_cbranch_scc1 .Ljoin
	global_load_b32 v3, v0, s[4:5]
.Ljoin:
	v_not_b32 v4, v1
	s_endpgm

; CHECK: kernel:
; CHECK-NOT: s_waitcnt
; CHECK: .Ljoin:
; CHECK-NEXT: s_waitcnt vmcnt(1)
; CHECK-NEXT: v_not_b32
