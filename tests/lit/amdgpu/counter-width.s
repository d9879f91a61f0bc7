; Seventeen LDS loads are in flight, but lgkmcnt(15) would mean "do not wait" here.
; RUN: ptosched --sched=on %s | grep -v '^;' | FileCheck %s

	.amdgcn_target "amdgcn-amd-amdhsa--gfx90a"
kernel:
	ds_read_b32 v1, v0 offset:8
	ds_read_b32 v2, v0 offset:16
	ds_read_b32 v3, v0 offset:24
	ds_read_b32 v4, v0 offset:32
	ds_read_b32 v5, v0 offset:40
	ds_read_b32 v6, v0 offset:48
	ds_read_b32 v7, v0 offset:56
	ds_read_b32 v8, v0 offset:64
	ds_read_b32 v9, v0 offset:72
	ds_read_b32 v10, v0 offset:80
	ds_read_b32 v11, v0 offset:88
	ds_read_b32 v12, v0 offset:96
	ds_read_b32 v13, v0 offset:104
	ds_read_b32 v14, v0 offset:112
	ds_read_b32 v15, v0 offset:120
	ds_read_b32 v16, v0 offset:128
	ds_read_b32 v17, v0 offset:136
	s_setprio 1
	v_mov_b32 v20, v1
	s_endpgm

; CHECK: s_setprio 1
; CHECK-NEXT: s_waitcnt lgkmcnt(14)
; CHECK-NEXT: v_mov_b32 v20, v1
