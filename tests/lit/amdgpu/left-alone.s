; A function that cannot be followed in full is left as it is, with the reason.
; RUN: ptosched --sched=on %s -o %t 2>&1 | FileCheck %s
; RUN: diff %s %t

	.amdgcn_target "amdgcn-amd-amdhsa--gfx1100"
kernel:
	.macro fetch reg
	global_load_b32 v\reg, v0, s[0:1]
	.endm
	fetch 1
	s_endpgm
computed:
	s_setpc_b64 s[4:5]
	.globl encoded
encoded:
	v_mov_b32 v0, 0
	.long 0xbf800000
	s_endpgm
wide:
	s_mov_b64 exec, -1
	s_endpgm
distance:
	s_getpc_b64 s[0:1]
	s_add_u32 s0, s0, 64
	s_endpgm

; CHECK: warning: 'kernel' is left as it is: it uses the macro 'fetch'
; CHECK: warning: 'computed' is left as it is: it jumps to a computed address
; CHECK: warning: 'encoded' is left as it is: '.long' may add instructions that are not in sight
; CHECK: warning: 'wide' is left as it is: the hazards of wave64 code on gfx11 are not modelled
; CHECK: warning: 'distance' is left as it is: it depends on the distances between its instructions
