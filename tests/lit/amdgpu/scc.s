; Scalar arithmetic writes SCC, so it does not come between a compare and its select.
; RUN: ptosched --sched=on %s | grep -v '^;' | FileCheck %s

	.amdgcn_target "amdgcn-amd-amdhsa--gfx1100"
kernel:
	s_load_b32 %vs1, s[0:1], 0
	s_waitcnt lgkmcnt(0)
	s_cmp_eq_u32 %vs1, 0
	s_cselect_b32 %vs2, 1, 0
	s_add_i32 %vs3, s4, 1
	s_lshl_b32 %vs4, s5, 1
	s_endpgm

; CHECK: s_cmp_eq_u32
; CHECK-NEXT: s_cselect_b32
; CHECK-NEXT: s_add_i32
