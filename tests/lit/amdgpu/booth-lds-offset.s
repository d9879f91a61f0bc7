; Booth writes an LDS offset as one more operand; these two touch the same word.
; RUN: ptosched --sched=on %s | grep -v '^;' | FileCheck %s

	.amdgcn_target "amdgcn-amd-amdhsa--gfx1100"
kernel:
	v_rcp_f32 %vv1, %vv9
	ds_store_b32 %vv0, %vv1, 8
	ds_load_b32 %vv2, %vv0, 8
	s_waitcnt lgkmcnt(0)
	global_store_b32 %vv0, %vv2, s[0:1]
	s_endpgm

; CHECK: ds_store_b32
; CHECK: ds_load_b32
