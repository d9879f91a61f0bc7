; A load straight into LDS has no result register, and is complete before the LDS is read.
; RUN: ptosched --sched=on %s | grep -v '^;' | FileCheck %s

	.amdgcn_target "amdgcn-amd-amdhsa--gfx90a"
kernel:
	buffer_load_dword v0, s[0:3], 0 offen lds
	s_waitcnt vmcnt(0)
	v_lshlrev_b32 v1, 2, v0
	ds_read_b32 v2, v1
	s_endpgm

; CHECK: v_lshlrev_b32
; CHECK-NEXT: s_waitcnt vmcnt(0)
; CHECK-NEXT: ds_read_b32
