; Data is complete before its flag is stored, though the two are at separate offsets.
; RUN: ptosched --sched=on %s | grep -v '^;' | FileCheck %s

	.amdgcn_target "amdgcn-amd-amdhsa--gfx1030"
kernel:
	global_store_dword v0, v1, s[0:1]
	s_waitcnt_vscnt null, 0
	v_mov_b32 v2, 1
	global_store_dword v0, v2, s[0:1] offset:256
	s_endpgm

; CHECK: global_store_dword v0, v1
; CHECK-NEXT: v_mov_b32
; CHECK-NEXT: s_waitcnt_vscnt null, 0x0
; CHECK-NEXT: offset:256
