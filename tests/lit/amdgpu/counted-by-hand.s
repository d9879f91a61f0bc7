; Where a distance cannot be followed, the function stays as it is.
; RUN: ptosched --sched=on %s 2>&1 > %t | FileCheck %s --check-prefix=INDEXING
; RUN: diff %s %t
; RUN: ptosched --sched=on --mcpu=gfx1100 %s 2>&1 > %t | FileCheck %s --check-prefix=PARAMETER

	.amdgcn_target "amdgcn-amd-amdhsa--gfx90a"
indexing:
	s_set_gpr_idx_on s0, gpr_idx(SRC0)
	s_cbranch_scc1 .Lon
	s_set_gpr_idx_off
.Lon:
	v_mov_b32 v1, v2
	s_endpgm
parameter:
	lds_param_load v1, attr0.x wait_vdst:7
	s_endpgm

; INDEXING: 'indexing' is left as it is: it branches with indexing switched on
; PARAMETER: 'parameter' is left as it is: 'lds_param_load' waits for a number
