; A 96-bit store reads its data late. The input hid that behind two waits, which now go.
; RUN: ptosched --sched=on %s | grep -v '^;' | FileCheck %s

	.amdgcn_target "amdgcn-amd-amdhsa--gfx942"
kernel:
	global_store_dwordx3 v0, v[2:4], s[0:1]
	s_waitcnt lgkmcnt(0)
	s_waitcnt lgkmcnt(0)
	v_not_b32 v3, v3
	s_setprio 0
	s_waitcnt lgkmcnt(0)
	global_store_dword v0, v3, s[2:3]
	s_endpgm

; CHECK: global_store_dwordx3
; CHECK-NEXT: s_nop 1
; CHECK-NEXT: v_not_b32
