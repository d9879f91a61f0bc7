; A phi's input is copied at the end of its block, so it has landed before the branches there.
; RUN: ptosched --sched=on %s | grep -v '^;' | FileCheck %s

	.amdgcn_target "amdgcn-amd-amdhsa--gfx942"
kernel:
.Lentry:
	global_load_dword %vv1, %vv0, s[0:1]
	s_waitcnt vmcnt(0)
	s_cmp_eq_u32 s4, 0
	s_cbranch_scc1 .Lother
	s_branch .Ljoin
.Lother:
	v_mov_b32 %vv2, 0
.Ljoin:
	PSEUDO_PHI %vv3, .Lentry, %vv1, .Lother, %vv2
	global_store_dword %vv0, %vv3, s[2:3]
	s_endpgm

; CHECK: s_cmp_eq_u32
; CHECK-NEXT: s_waitcnt vmcnt(0)
; CHECK-NEXT: s_cbranch_scc1
; CHECK-NEXT: s_branch
; CHECK: .Ljoin:
; CHECK-NEXT: PSEUDO_PHI
