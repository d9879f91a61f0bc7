; With relaxed memory, a load passes a store to other bytes of the same array, but not one through
; another pointer. Without, another lane's store may be what it reads.
; RUN: ptosched --sched=on --relaxed-memory %s | grep -v '^;' | FileCheck %s
; RUN: ptosched --sched=on %s | grep -v '^;' | FileCheck %s --check-prefix=ORDERED

	.amdgcn_target "amdgcn-amd-amdhsa--gfx1100"
kernel:
	v_rcp_f32 %vv1, %vv9
	global_store_b32 %vv0, %vv1, s[2:3]
	v_rcp_f32 %vv2, %vv1
	global_store_b32 %vv0, %vv2, s[0:1]
	v_add_nc_u32 %vv3, 4, %vv0
	global_load_b32 %vv4, %vv3, s[0:1]
	s_waitcnt vmcnt(0)
	ds_store_b32 %vv0, %vv4
	s_endpgm

; CHECK: global_store_b32 %vv0, %vv1, s[2:3]
; CHECK: global_load_b32
; CHECK: global_store_b32 %vv0, %vv2, s[0:1]

; ORDERED: global_store_b32 %vv0, %vv2, s[0:1]
; ORDERED: global_load_b32
