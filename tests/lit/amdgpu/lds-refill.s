; A read may overlap a load into another buffer, but not one into the only buffer there is.
; RUN: ptosched --sched=on %s 2> %t | grep -v '^;' | FileCheck %s
; RUN: FileCheck %s --check-prefix=MESSAGE < %t

	.amdgcn_target "amdgcn-amd-amdhsa--gfx950"
two_buffers:
	s_mov_b32 m0, 0
	s_nop 0
	global_load_lds_dwordx4 v0, s[0:1]
	s_waitcnt vmcnt(0)
	s_mov_b32 m0, 1024
	s_nop 0
	global_load_lds_dwordx4 v0, s[2:3]
	ds_read_b32 v2, v1
	s_endpgm
one_buffer:
	s_mov_b32 m0, 0
	s_nop 0
	global_load_lds_dwordx4 v0, s[0:1]
	s_waitcnt vmcnt(0)
	s_mov_b32 m0, 0
	s_nop 0
	global_load_lds_dwordx4 v0, s[2:3]
	ds_read_b32 v2, v1
	s_endpgm

; CHECK: two_buffers:
; CHECK: s[2:3]
; CHECK-NEXT: ds_read_b32
; CHECK: one_buffer:
; CHECK: s[2:3]
; CHECK-NEXT: s_waitcnt vmcnt(0)
; CHECK-NEXT: ds_read_b32

; MESSAGE-NOT: :14:2: warning
; MESSAGE: :24:2: warning: the LDS is used while a load into it may be in flight
