; Nothing crosses a write of EXEC, though a wait may.
; RUN: ptosched --sched=on %s | grep -v '^;' | FileCheck %s

	.amdgcn_target "amdgcn-amd-amdhsa--gfx1100"
kernel:
	global_load_b32 v1, v0, s[0:1]
	s_waitcnt vmcnt(0)
	s_and_saveexec_b32 s8, vcc_lo
	global_load_b32 v2, v0, s[2:3]
	s_waitcnt vmcnt(0)
	v_add_f32 v3, v1, v2
	s_endpgm

; CHECK: s[0:1]
; CHECK-NEXT: s_and_saveexec_b32
; CHECK-NEXT: s[2:3]
; CHECK-NEXT: s_waitcnt vmcnt(0)
