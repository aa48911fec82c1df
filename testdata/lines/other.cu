// The second source of the -rdc build: its line table has files and names of its own.
#include "lines.cuh"

__device__ __forceinline__ int halved(int n) { return n / 2; }

__device__ int collatz(int n) {
  return n % 2 ? 3 * n + 1 : halved(n);
}

extern "C" __global__ void elsewhere(int* out) {
  out[threadIdx.x] = halved(out[0]) ^ halved(out[1]);
}

template __global__ void in_both(float*);
