; A callee need not wait for anything, so the wait after the call stays.
; RUN: ptosched --sched=on %s | grep -v '^;' | FileCheck %s

	.amdgcn_target "amdgcn-amd-amdhsa--gfx1030"
kernel:
	global_load_dword v40, v0, s[0:1]
	s_swappc_b64 s[30:31], s[4:5]
	s_waitcnt vmcnt(0)
	v_add_f32 v1, v40, v0
	s_endpgm

; CHECK: s_swappc_b64
; CHECK-NEXT: s_waitcnt vmcnt(0)
; CHECK-NEXT: v_add_f32
