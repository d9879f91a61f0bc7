; lds_direct reads the LDS at M0, so it stays below the writes of both.
; RUN: ptosched --sched=on %s | grep -v '^;' | FileCheck %s

	.amdgcn_target "amdgcn-amd-amdhsa--gfx1030"
kernel:
	v_rcp_f32 v2, v3
	s_mov_b32 m0, 16
	ds_write_b32 v0, v2
	s_waitcnt lgkmcnt(0)
	v_mov_b32 v1, lds_direct
	global_store_dword v0, v1, s[0:1]
	s_endpgm

; CHECK: ds_write_b32
; CHECK: s_waitcnt lgkmcnt(0)
; CHECK-NEXT: lds_direct
