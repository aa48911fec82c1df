// One of three sources, each with its own `same` and `hidden`.
#include "shared.cuh"

static __global__ void same(int* values) { values[threadIdx.x] = 2; }

namespace {
__global__ void hidden(int* values) { values[threadIdx.x] += 12; }
}

void first(int* values) {
  same<<<1, 32>>>(values);
  hidden<<<1, 32>>>(values);
  fill<<<1, 32>>>(values, 0);
}
