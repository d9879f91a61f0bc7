; Comments move with their instructions, and that of a wait which goes is kept.
; RUN: ptosched --sched=on %s | grep -v '^;' | FileCheck %s

	.amdgcn_target "amdgcn-amd-amdhsa--gfx1100"
kernel:
	global_load_b32 v1, v0, s[0:1] // first
	s_waitcnt vmcnt(0) // now it is here
	v_not_b32 v3, v1
	// the second array
	global_load_b32 v2, v0, s[2:3] /* second */
	s_waitcnt vmcnt(0)
	v_xor_b32 v3, v3, v2
	s_endpgm

; CHECK: // first
; CHECK-NEXT: // the second array
; CHECK-NEXT: /* second */
; CHECK-NEXT: // now it is here
; CHECK: v_not_b32
