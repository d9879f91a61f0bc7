; Analysis changes nothing, and reports missing and needless waits, and hazards.
; RUN: ptosched --sched=analyze --report=text %s 2>&1 > %t | FileCheck %s
; RUN: diff %s %t

	.amdgcn_target "amdgcn-amd-amdhsa--gfx942"
kernel:
	s_waitcnt vmcnt(0)
	global_load_dword v1, v0, s[0:1]
	v_readfirstlane_b32 s4, v1
	v_add_u32 v2, s4, v0
	ds_write_b32 v0, v2
	s_barrier
	s_endpgm

; CHECK: :9:2: warning: v1 is read while its load may be in flight
; CHECK: :8:2: note: it is issued here
; CHECK: waits: function=kernel target=gfx942 wave=64 form=allocated status=repaired
; CHECK-NEXT: waits=1->2 wait_states=0->2 vgprs=3->3 agprs=0->0 sgprs=5->5 occupancy=8->8
; CHECK-NEXT: needless-wait line=7: 's_waitcnt vmcnt(0)' has nothing to wait for
; CHECK-NEXT: missing-wait line=9 cause=8: v1 is read
; CHECK-NEXT: hazard line=10 cause=9: a VALU write of a scalar register that a VALU reads needs 2 wait states, and has 0
; CHECK-NEXT: missing-wait line=12 cause=11: an LDS store may be in flight at this barrier
