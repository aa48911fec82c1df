__device__ __forceinline__ float square(float x, float offset) {
  return (x + offset) * (x - 3.0f);
}

__device__ __forceinline__ float wave(float x, float y) {
  float first = square(x, y);
  float second = square(first, x);
  return fmaxf(first, second) * y;
}

__device__ int collatz(int n);

// Both sources instantiate it, and the device linker keeps one copy.
template <typename T>
__global__ void in_both(T* values) {
  values[threadIdx.x] = square(values[0], values[1]);
}
