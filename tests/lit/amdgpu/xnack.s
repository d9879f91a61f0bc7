; Loads that become adjacent are split if one overwrites an address, since they may be replayed.
; RUN: ptosched --sched=on %s | grep -v '^;' | FileCheck %s

	.amdgcn_target "amdgcn-amd-amdhsa--gfx90a"
kernel:
	global_load_dword v2, v[2:3], off
	s_waitcnt vmcnt(0)
	global_load_dword v4, v[4:5], off
	s_waitcnt vmcnt(0)
	v_add_f32 v0, v2, v4
	s_endpgm

; CHECK: global_load_dword
; CHECK-NEXT: s_nop 0
; CHECK-NEXT: global_load_dword
