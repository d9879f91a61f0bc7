; Loads are issued together, and each is waited for with a count, just before its use.
; RUN: ptosched --sched=on %s | grep -v '^;' | FileCheck %s

	.amdgcn_target "amdgcn-amd-amdhsa--gfx1030"
kernel:
	global_load_dword %vv1, %vv0, s[0:1]
	s_waitcnt vmcnt(0)
	v_sqrt_f32 %vv4, %vv1
	global_load_dword %vv2, %vv0, s[2:3]
	s_waitcnt vmcnt(0)
	v_sub_f32 %vv5, %vv4, %vv2
	global_store_dword %vv0, %vv5, s[4:5]
	s_endpgm

; CHECK: kernel:
; CHECK-NEXT: global_load_dword %vv1
; CHECK-NEXT: global_load_dword %vv2
; CHECK-NEXT: s_waitcnt vmcnt(1)
; CHECK-NEXT: v_sqrt_f32
; CHECK-NEXT: s_waitcnt vmcnt(0)
; CHECK-NEXT: v_sub_f32
