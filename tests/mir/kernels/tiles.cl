/* Shared memory, matrix units, and more values than the best occupancy has registers for. */
#include "kernel.h"

#define GEMM(name, M, N, K)                                                                  \
  KERNEL name(OUT(float) c, IN(float) a, IN(float) b, uint n) {                              \
    __local float ta[K][16 * M], tb[K][16 * N];                                              \
    uint x = THREAD & 15, y = THREAD >> 4;                                                   \
    float sum[M][N] = {};                                                                    \
    for (uint k = 0; k < n; k += K) {                                                        \
      REPEAT(i, M) ta[y % K][x + 16 * i] = a[(k + y) * n + GROUP * 16 * M + x + 16 * i];     \
      REPEAT(j, N) tb[y % K][x + 16 * j] = b[(k + y) * n + x + 16 * j];                      \
      sync();                                                                                \
      REPEAT(s, K) REPEAT(i, M) REPEAT(j, N) sum[i][j] += ta[s][y * M + i] * tb[s][x * N + j]; \
      sync();                                                                                \
    }                                                                                        \
    REPEAT(i, M) REPEAT(j, N) c[(GROUP * 16 * M + y * M + i) * n + x * N + j] = sum[i][j];   \
  }
GEMM(gemm_4x4, 4, 4, 8)
GEMM(gemm_8x8, 8, 8, 4)

KERNEL transpose(OUT(float) out, IN(float) in, uint n) {
  __local float tile[32][33];
  uint x = THREAD & 31, y = THREAD >> 5;
  REPEAT(j, 4) tile[y + 8 * j][x] = in[(y + 8 * j) * n + GROUP * 32 + x];
  sync();
  REPEAT(j, 4) out[(GROUP * 32 + y + 8 * j) * n + x] = tile[x][y + 8 * j];
}

KERNEL stencil(OUT(float) out, IN(float) in, __constant float *weights, uint n) {
  float sum = 0;
  REPEAT(y, 5) REPEAT(x, 5) sum += weights[y * 5 + x] * in[INDEX + y * n + x];
  out[INDEX] = sum;
}

KERNEL wide_copy(OUT(float4) out, IN(float4) in, uint n) {
  REPEAT(j, 32) out[INDEX + j * n] = in[INDEX + j * n] * 2.0f;
}

KERNEL long_dot(OUT(float4) out, IN(float4) a, IN(float4) b) {
  float4 sum = 0;
  REPEAT(j, 24) sum += a[INDEX + j * 256u] * b[INDEX + j * 256u];
  out[INDEX] = sum;
}

KERNEL normalize(OUT(float4) out, IN(float4) in, IN(float4) gain) {
  float4 row[18], sum = 0;
  REPEAT(j, 18) sum += row[j] = in[INDEX * 18ul + j];
  REPEAT(j, 18) out[INDEX * 18ul + j] = (row[j] - sum) * gain[j * 256 + THREAD];
}

#if defined(__gfx90a__) || defined(__gfx942__)
typedef half4 fragment;
typedef float16 accumulator;
#define MULTIPLY(a, b, c) __builtin_amdgcn_mfma_f32_32x32x8f16(a, b, c, 0, 0, 0)
#elif defined(__GFX11__) && __AMDGCN_WAVEFRONT_SIZE == 32
typedef half16 fragment;
typedef float8 accumulator;
#define MULTIPLY __builtin_amdgcn_wmma_f32_16x16x16_f16_w32
#elif defined(__GFX12__) && __AMDGCN_WAVEFRONT_SIZE == 32
typedef half8 fragment;
typedef float8 accumulator;
#define MULTIPLY __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12
#endif

#ifdef MULTIPLY
KERNEL matrix_unit(OUT(accumulator) c, IN(fragment) a, IN(fragment) b, uint n) {
  accumulator sum[2][2] = {};
  for (uint k = 0; k < n; k += 1024)
    REPEAT(s, 2) REPEAT(i, 2) REPEAT(j, 2)
      sum[i][j] = MULTIPLY(a[THREAD + k + s * 512 + i * 256], b[THREAD + k + s * 512 + j * 256], sum[i][j]);
  REPEAT(i, 2) REPEAT(j, 2) c[INDEX * 4 + i * 2 + j] = sum[i][j];
}
#endif
