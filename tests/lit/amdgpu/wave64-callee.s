; A mask in two registers shows wave64, where this write of it has a hazard that is not modelled.
; RUN: ptosched --sched=on %s 2>&1 > %t | FileCheck %s
; RUN: diff %s %t

	.amdgcn_target "amdgcn-amd-amdhsa--gfx1100"
callee:
	v_cndmask_b32_e64 v0, v1, v2, s[4:5]
	s_mov_b32 s4, 0
	s_setpc_b64 s[30:31]

; CHECK: 'callee' is left as it is: the hazards of wave64 code on gfx11 are not modelled
