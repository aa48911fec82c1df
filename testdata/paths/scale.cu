__device__ __forceinline__ float square(float value) { return value * value + 1; }

template <int factor> __global__ void scale(float* values) {
#pragma unroll
  for (int step = 0; step < STEP_COUNT; ++step) values[step] = square(values[step + 32]) * factor;
}
template __global__ void scale<2>(float*);
template __global__ void scale<3>(float*);
