/* Kernels for the MIR tests and tools/mir_compare.py. They need no device library. */
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#define THREAD __builtin_amdgcn_workitem_id_x()
#define GROUP __builtin_amdgcn_workgroup_id_x()
#define INDEX (GROUP * 256u + THREAD)
#define KERNEL __kernel __attribute__((reqd_work_group_size(256, 1, 1))) void
#define IN(type) __global const type *restrict
#define OUT(type) __global type *restrict
#define REPEAT(i, n) _Pragma("unroll") for (uint i = 0; i < (n); i++)

static inline void sync(void) {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}
