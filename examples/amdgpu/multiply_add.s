; out[i] = a[i] * b[i] + c[i], as a simple compiler emits it: load, wait, load, wait.
	.amdgcn_target "amdgcn-amd-amdhsa--gfx942"
	.text
	.globl multiply_add
	.type multiply_add,@function
multiply_add:
	s_load_dwordx4 s[4:7], s[0:1], 0
	s_waitcnt lgkmcnt(0)
	s_load_dwordx4 s[8:11], s[0:1], 16
	s_waitcnt lgkmcnt(0)
	v_lshlrev_b32 %vv0, 2, v0
	global_load_dword %vv1, %vv0, s[4:5] ; a
	s_waitcnt vmcnt(0)
	global_load_dword %vv2, %vv0, s[6:7] ; b
	s_waitcnt vmcnt(0)
	v_mul_f32 %vv3, %vv1, %vv2
	global_load_dword %vv4, %vv0, s[8:9] ; c
	s_waitcnt vmcnt(0)
	v_add_f32 %vv5, %vv3, %vv4
	global_store_dword %vv0, %vv5, s[10:11]
	s_endpgm
