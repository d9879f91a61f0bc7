; A callee keeps its first wait, which is for its caller, and returns with nothing in flight.
; RUN: ptosched --sched=on %s | grep -v '^;' | FileCheck %s

	.amdgcn_target "amdgcn-amd-amdhsa--gfx1100"
kernel:
	s_waitcnt vmcnt(0) expcnt(0) lgkmcnt(0)
	global_load_b32 v0, v[0:1], off
	s_waitcnt vmcnt(0)
	v_mov_b32 v2, 0
	s_setpc_b64 s[30:31]

; CHECK: kernel:
; CHECK-NEXT: s_waitcnt vmcnt(0) expcnt(0) lgkmcnt(0)
; CHECK: v_mov_b32
; CHECK-NEXT: s_waitcnt vmcnt(0)
; CHECK-NEXT: s_setpc_b64
