; s_delay_alu is made again in a block that changes.
; RUN: ptosched --sched=on %s | grep -v '^;' | FileCheck %s

	.amdgcn_target "amdgcn-amd-amdhsa--gfx1100"
kernel:
	global_load_b32 v1, v0, s[0:1]
	s_waitcnt vmcnt(0)
	v_not_b32 v2, v1
	s_delay_alu instid0(VALU_DEP_1)
	v_not_b32 v3, v2
	global_load_b32 v4, v0, s[2:3]
	s_waitcnt vmcnt(0)
	global_store_b64 v0, v[3:4], s[4:5]
	s_endpgm
other:
	v_not_b32 v2, v1
	s_delay_alu instid0(VALU_DEP_1)
	v_not_b32 v3, v2
	s_endpgm

; CHECK: kernel:
; CHECK: v_not_b32 v2, v1
; CHECK-NEXT: s_delay_alu instid0(VALU_DEP_1)
; CHECK-NEXT: v_not_b32 v3, v2
; CHECK: other:
; CHECK: s_delay_alu
