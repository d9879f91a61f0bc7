; A wait does not sink into a loop, where it would run on every trip.
; RUN: ptosched --sched=on %s | grep -v '^;' | FileCheck %s

	.amdgcn_target "amdgcn-amd-amdhsa--gfx1100"
kernel:
	s_load_b32 s2, s[0:1], 0
	s_waitcnt lgkmcnt(0)
	v_mov_b32 v1, 0
.Lloop:
	v_add_nc_u32 v1, s2, v1
	s_cbranch_scc1 .Lloop
	s_endpgm

; CHECK: v_mov_b32
; CHECK-NEXT: s_waitcnt lgkmcnt(0)
; CHECK-NEXT: .Lloop:
; CHECK-NOT: s_waitcnt
