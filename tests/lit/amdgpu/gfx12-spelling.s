; Each kind of access has a counter of its own on gfx12, and two of them share an instruction.
; RUN: ptosched --sched=on %s | grep -v '^;' | FileCheck %s

	.amdgcn_target "amdgcn-amd-amdhsa--gfx1200"
kernel:
	s_load_b32 s2, s[0:1], 0
	ds_load_b32 v1, v0
	global_load_b32 v2, v0, s[4:5]
	v_add3_u32 v3, s2, v1, v2
	s_endpgm

; CHECK: s_wait_loadcnt_dscnt 0x0
; CHECK-NEXT: s_wait_kmcnt 0x0
; CHECK-NEXT: v_add3_u32
