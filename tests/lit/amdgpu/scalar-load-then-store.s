; A scalar load has landed before a vector store that may overwrite what it reads.
; RUN: ptosched --sched=on %s | grep -v '^;' | FileCheck %s

	.amdgcn_target "amdgcn-amd-amdhsa--gfx1100"
kernel:
	s_load_b64 s[8:9], s[0:1], 0
	s_waitcnt lgkmcnt(0)
	v_mov_b32 v1, 0
	global_store_b32 v0, v1, s[0:1]
	v_xor_b32 v2, s9, v0
	s_endpgm

; CHECK: s_load_b64
; CHECK: v_mov_b32
; CHECK-NEXT: s_waitcnt lgkmcnt(0)
; CHECK: global_store_b32
