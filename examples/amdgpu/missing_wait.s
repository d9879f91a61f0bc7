; A hand-written loop that loads one element ahead. Its count is right on the first trip only.
	.amdgcn_target "amdgcn-amd-amdhsa--gfx1100"
	.text
	.globl running_sum
	.type running_sum,@function
running_sum:
	v_mov_b32 v3, 0
	global_load_b32 v1, v0, s[4:5]
	global_load_b32 v2, v0, s[6:7]
.Lloop:
	s_waitcnt vmcnt(1)
	v_add_f32 v3, v3, v1
	v_add_nc_u32 v0, 128, v0
	global_load_b32 v1, v0, s[4:5]
	s_add_i32 s8, s8, -1
	s_cmp_lg_u32 s8, 0
	s_cbranch_scc1 .Lloop
	s_waitcnt vmcnt(0) lgkmcnt(0)
	s_waitcnt_vscnt null, 0
	v_mul_f32 v3, v3, v2
	global_store_b32 v0, v3, s[10:11]
	s_endpgm
