/* Loads that can, and cannot, pass stores. */
#include "kernel.h"

KERNEL scale8(OUT(float) out, IN(float) in, float k) {
  REPEAT(j, 8) out[GROUP * 2048u + j * 256u + THREAD] = k * in[GROUP * 2048u + j * 256u + THREAD];
}

KERNEL in_place(__global float *data, float k) {
  REPEAT(j, 6) data[INDEX + j * 4096u] *= k;
}

KERNEL may_alias(__global float *out, __global const float *in) {
  REPEAT(j, 4) out[INDEX + j * 512u] = in[INDEX + j * 512u] + 1.0f;
}

KERNEL recurrence(__global float *out, __global const float *in) {
  REPEAT(j, 4) out[INDEX + (j + 1) * 512u] = in[INDEX + j * 512u] + 1.0f;
}

KERNEL other_types(__global float *out, __global const int *in) {
  REPEAT(j, 4) out[INDEX + j * 512u] = (float)in[INDEX + j * 512u];
}

KERNEL one_restrict(OUT(float) out, __global const float *a, __global const float *b) {
  REPEAT(j, 3) out[INDEX + j * 512u] = a[INDEX + j * 512u] - b[INDEX + j * 512u];
}

KERNEL strided_loop(OUT(float4) out, IN(float4) a, IN(float4) b, uint n, uint step) {
  for (uint i = INDEX; i < n; i += 2 * step) {
    out[i] = a[i] * b[i];
    out[i + step] = a[i + step] + b[i + step];
  }
}

KERNEL gather(OUT(float) out, IN(uint) where, IN(float) table) {
  REPEAT(j, 5) out[INDEX + j * 1024u] = table[where[INDEX + j * 1024u]];
}

typedef struct { float x, y, z; int tag; float mass; } particle;

KERNEL particles(__global particle *p, IN(float) force, float dt) {
  uint i = INDEX;
  p[i].x += dt * force[i];
  p[i].mass *= force[i + 1000];
  p[i].tag += 1;
  p[i].z -= dt * force[i + 2000];
}

KERNEL bytes(OUT(uchar) out, IN(uchar) in, IN(ushort) weights) {
  uint i = INDEX;
  REPEAT(c, 3) out[i * 3 + c] = (in[i * 3 + c] * weights[i + c * 999]) >> 8;
}
