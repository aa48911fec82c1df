// With -rdc, `damped` comes from damping.cu; without, that file has to be included.
#ifdef __CUDACC_RDC__
__device__ float damped(float value, float factor);
#else
#include "damping.cu"
#endif

__global__ void relax(float* values, float factor) {
  values[threadIdx.x] = damped(values[threadIdx.x], factor);
}

static __global__ void reset(float* values) { values[threadIdx.x] = threadIdx.x; }

void solve(float* values) {
  reset<<<1, 32>>>(values);
  relax<<<1, 32>>>(values, 0.5f);
}
