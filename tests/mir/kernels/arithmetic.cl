/* Carries, conditions, modes and long chains. */
#include "kernel.h"

KERNEL quotients(OUT(double) out, IN(double) a, IN(float) b) {
  uint i = INDEX;
  out[i] = a[i] / a[i + 300] + b[i] / b[i + 300] + __builtin_sqrt(a[i + 600]);
}

KERNEL wide_integers(OUT(ulong) out, IN(ulong) a, ulong m, uint d) {
  uint i = INDEX;
  out[i] = (a[i] * a[i + 300] + m) % (a[i + 600] | 1) + (uint)a[i + 900] / d;
}

KERNEL softmax4(OUT(float) out, IN(float) in) {
  float x[4], top = -1e30f, sum = 0;
  REPEAT(j, 4) top = __builtin_fmaxf(top, x[j] = in[INDEX + j * 700u]);
  REPEAT(j, 4) sum += x[j] = __builtin_exp2f(x[j] - top);
  REPEAT(j, 4) out[INDEX + j * 700u] = x[j] / sum;
}

KERNEL halves(OUT(half2) out, IN(half) a, IN(half) b) {
  uint i = INDEX;
  REPEAT(j, 2) out[i + j * 300] = (half2)(a[i + j * 300], b[i * 2 + j]) * (half2)(b[i + 77], a[i + 900]);
}

KERNEL hash(OUT(uint) out, IN(uint) in, uint seed) {
  REPEAT(j, 3) {
    uint h = in[INDEX + j * 999u] ^ seed;
    REPEAT(round, 4) h = (h ^ h >> 15) * 0x2c1b3c6du + (h < seed ? round : seed);
    out[INDEX + j * 999u] = h;
  }
}

KERNEL scalars(OUT(ulong) out, __constant ulong *table, uint n) {
  ulong sum = 0;
  REPEAT(j, 12) sum += table[j * n + GROUP] > sum ? table[j * 3] : j * n;
  out[INDEX] = sum;
}
