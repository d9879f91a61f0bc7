; An s_getpc group, a clause, a dual instruction and the last message each stay whole.
; RUN: ptosched --sched=on %s | grep -v '^;' | FileCheck %s

	.amdgcn_target "amdgcn-amd-amdhsa--gfx1100"
kernel:
	global_load_b32 v1, v0, s[0:1]
	s_waitcnt vmcnt(0)
	v_dual_mov_b32 v4, v1 :: v_dual_mov_b32 v5, v0
	s_getpc_b64 s[2:3]
	s_add_u32 s2, s2, table@rel32@lo+4
	s_addc_u32 s3, s3, table@rel32@hi+12
	s_clause 0x1
	global_load_b32 v2, v0, s[2:3]
	global_load_b32 v3, v0, s[2:3] offset:4
	s_waitcnt vmcnt(0)
	global_store_b128 v0, v[2:5], s[4:5]
	s_nop 0
	s_sendmsg sendmsg(MSG_DEALLOC_VGPRS)
	s_endpgm

; CHECK: s_getpc_b64
; CHECK-NEXT: @lo+4
; CHECK-NEXT: @hi+12
; CHECK: s_clause 0x1
; CHECK-NEXT: global_load_b32 v2
; CHECK-NEXT: global_load_b32 v3
; CHECK: v_dual_mov_b32 v4, v1 :: v_dual_mov_b32 v5, v0
; CHECK: s_nop 0
; CHECK-NEXT: s_sendmsg
; CHECK-NEXT: s_endpgm
