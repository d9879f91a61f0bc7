; Code that is built for XNACK must be safe to replay.
; RUN: not ptosched --sched=analyze --werror %s 2>&1 | FileCheck %s
; RUN: ptosched --sched=on %s -o %t.s && ptosched --sched=analyze --werror %t.s

	.amdgcn_target "amdgcn-amd-amdhsa--gfx90a:xnack+"
kernel:
	global_load_dword v1, v0, s[0:1]
	global_load_dword v0, v0, s[2:3]
	s_endpgm

; CHECK: :8:2: error: this run of memory instructions is not safe to replay
