; Registers and counts may be given by symbols.
; RUN: ptosched --sched=on %s | grep -v '^;' | FileCheck %s

	.amdgcn_target "amdgcn-amd-amdhsa--gfx1100"
kernel:
	.set first, 4
	second = first + 1
	global_load_b32 v[first], v0, s[0:1]
	s_waitcnt vmcnt(first - 4)
	global_load_b32 v[second], v0, s[2:3]
	s_waitcnt vmcnt(0)
	v_lshlrev_b64 v[6:7], 1, v[4:5]
	s_endpgm

; CHECK: global_load_b32
; CHECK-NEXT: global_load_b32
; CHECK-NEXT: s_waitcnt vmcnt(0)
; CHECK-NEXT: v_lshlrev_b64
