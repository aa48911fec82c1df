// Kernels whose instructions come from unrolled loops, inlined functions and compiler routines.
#include "lines.cuh"

extern "C" __global__ void unrolled(float* out, const float* in) {
  float sum = 0;
#pragma unroll
  for (int i = 0; i < 12; ++i) sum = sum * in[i] + in[i + threadIdx.x];
  out[threadIdx.x] = sum;
}

// `wave` is inlined in three places, and with it `square` in six.
extern "C" __global__ void inlined(float* out, float a, float b, float c) {
  out[0] = wave(a, b);
  out[1] = wave(b, c);
  out[2] = wave(c, a);
}

extern "C" __global__ void divides(long long* out, long long a, long long b) {
  out[threadIdx.x] = a / b;
}

extern "C" __global__ void calls(int* out, int n) {
  out[threadIdx.x] = collatz(out[n]) + 1;
}

#ifndef __CUDACC_RDC__
__device__ __noinline__ int collatz(int n) {
  return n % 2 ? 3 * n + 1 : n / 2;
}
#endif

template __global__ void in_both(float*);
