; No register asks for the waits before these barriers, and they stay in effect.
; RUN: ptosched --sched=on %s | grep -v '^;' | FileCheck %s

	.amdgcn_target "amdgcn-amd-amdhsa--gfx1200"
kernel:
	ds_store_b64 v0, v[2:3]
	s_wait_dscnt 0
	v_mov_b32 v9, 5
	s_barrier_signal -1
	s_barrier_wait -1
	ds_load_b32 v4, v1
	s_wait_dscnt 0
	v_mov_b32 v8, 6
	s_barrier_signal -1
	s_barrier_wait -1
	ds_store_b32 v0, v9
	global_store_b32 v0, v4, s[0:1]
	s_endpgm

; CHECK: v_mov_b32 v9
; CHECK-NEXT: s_wait_dscnt 0x0
; CHECK-NEXT: s_barrier_signal
; CHECK: ds_load_b32
; CHECK-NEXT: v_mov_b32 v8
; CHECK-NEXT: s_wait_dscnt 0x0
; CHECK-NEXT: s_barrier_signal
; CHECK: ds_store_b32
