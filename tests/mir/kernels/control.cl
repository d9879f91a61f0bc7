/* Branches, calls, atomics and everything else that must stay in place. */
#include "kernel.h"

__attribute__((noinline)) float4 blend(__global const float4 *p, float4 x, uint k) {
  return p[k] * x + p[k + 40];
}

KERNEL calls(OUT(float4) out, IN(float4) in) {
  uint i = INDEX;
  out[i] = blend(in, in[i], i) + blend(in, in[i + 500], i + 3) * in[i + 900];
}

KERNEL sparse_rows(OUT(float) y, IN(uint) starts, IN(uint) columns, IN(float) values, IN(float) x) {
  float sum = 0;
  for (uint k = starts[INDEX]; k < starts[INDEX + 1]; k++) sum += values[k] * x[columns[k]];
  y[INDEX] = sum;
}

KERNEL cases(OUT(int) out, IN(int) in) {
  uint i = INDEX;
  int r = in[i + 100];
  switch (in[i] & 3) {
    case 0: r += in[i + 300] * in[i + 600]; break;
    case 1: out[i + 900] = r; r = in[r]; break;
    default: while (r > 5) r = in[r] >> 1;
  }
  out[i] = r;
}

KERNEL counters(__global uint *bins, IN(uint) in, __global volatile uint *flag) {
  __local uint near[64];
  near[THREAD & 63] = 0;
  sync();
  REPEAT(j, 3) __atomic_fetch_add(&near[in[INDEX + j * 800u] & 63], 1u, __ATOMIC_RELAXED);
  sync();
  __atomic_fetch_add(&bins[THREAD & 63], near[THREAD & 63], __ATOMIC_RELEASE);
  *flag = in[0];
}

KERNEL lanes(OUT(int) out, IN(int) in) {
  int x = in[INDEX], y = in[INDEX + 500];
  REPEAT(j, 3) x += __builtin_amdgcn_ds_bpermute((THREAD ^ 1 << j) * 4, x);
  y += __builtin_amdgcn_update_dpp(0, y, 0x111, 15, 15, false);
  __asm__ volatile("v_add_f32 %0, %1, %1" : "=v"(y) : "v"(y) : "memory");
  out[INDEX] = x + __builtin_amdgcn_readfirstlane(y) + in[INDEX + 900];
}

KERNEL private_array(OUT(float) out, IN(float) in, IN(uint) where) {
  float slots[80];
  for (uint j = 0; j < 80; j++) slots[j] = j;
  REPEAT(j, 3) slots[where[INDEX + j * 300u] % 80] += in[INDEX + j * 300u];
  float8 few = *(__global const float8 *)in;
  out[INDEX] = slots[THREAD % 80] + few[where[0] & 7];
}
