; A GEMM's inner loop, with one tile in the LDS while the next is loaded.
	.amdgcn_target "amdgcn-amd-amdhsa--gfx942:xnack-"
	.file 1 "gemm.py"
gemm:
.Lloop:
	.loc 1 20
	v_add_u32 v40, 64, v40
	v_add_u32 v41, 64, v41
	s_sub_u32 s0, s0, 1
	s_cmp_lg_u32 s0, 0
	s_waitcnt lgkmcnt(0)
	s_barrier
	.loc 1 21
	ds_read_b128 v[32:35], v42
	ds_read_b128 v[36:39], v43
	.loc 1 22
	buffer_load_dwordx4 v[48:51], v40, s[4:7], 0 offen
	buffer_load_dwordx4 v[52:55], v41, s[8:11], 0 offen
	.loc 1 23
	s_waitcnt lgkmcnt(0)
	v_mfma_f32_32x32x8_f16 v[0:15], v[32:33], v[36:37], v[0:15]
	v_mfma_f32_32x32x8_f16 v[16:31], v[32:33], v[38:39], v[16:31]
	v_mfma_f32_32x32x8_f16 v[0:15], v[34:35], v[36:37], v[0:15]
	v_mfma_f32_32x32x8_f16 v[16:31], v[34:35], v[38:39], v[16:31]
	.loc 1 22
	s_barrier
	s_waitcnt vmcnt(0)
	ds_write_b128 v42, v[48:51]
	ds_write_b128 v43, v[52:55]
	.loc 1 20
	s_cbranch_scc1 .Lloop
	s_endpgm
