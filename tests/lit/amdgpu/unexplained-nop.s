; A nop that no rule explains pads for something unknown, so the code around it stays.
; RUN: ptosched --sched=on %s -o %t 2> %t.log
; RUN: cat %t.log %t | grep -v '^;' | FileCheck %s

	.amdgcn_target "amdgcn-amd-amdhsa--gfx90a"
kernel:
	global_load_dword v1, v0, s[0:1]
	s_waitcnt vmcnt(0)
	s_nop 3
	global_load_dword v2, v0, s[2:3]
	s_waitcnt vmcnt(0)
	v_mov_b32 v3, 0
	s_endpgm

; CHECK: remark: lines 7 to 13 stay as they are: 's_nop' pads for a hazard that is not modelled
; CHECK: kernel:
; CHECK-NEXT: global_load_dword v1
; CHECK-NEXT: s_waitcnt
; CHECK-NEXT: s_nop 3
; CHECK-NEXT: global_load_dword v2
; CHECK-NEXT: s_waitcnt
