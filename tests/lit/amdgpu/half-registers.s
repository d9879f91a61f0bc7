; A transcendental result in one half of a register is no hazard for a read of the other half.
; RUN: ptosched --sched=analyze %s 2>&1 > %t | FileCheck %s

	.amdgcn_target "amdgcn-amd-amdhsa--gfx1100"
kernel:
	v_rcp_f16 v1.l, v2.l
	v_add_f16 v3.l, v1.h, v2.l
	v_add_f16 v4.l, v1.l, v2.l
	s_endpgm

; CHECK-NOT: :7:2: warning
; CHECK: :8:2: warning: a transcendental result that a VALU reads needs s_waitcnt_depctr
