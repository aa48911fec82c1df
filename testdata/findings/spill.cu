// 64 live values and 32 registers.
__global__ void __launch_bounds__(1024, 2) crowded(float* values) {
  float held[64];
#pragma unroll
  for (int i = 0; i < 64; ++i) held[i] = values[i * blockDim.x];
  __syncthreads();
#pragma unroll
  for (int i = 0; i < 64; ++i) values[i] = held[i] * held[63 - i];
}

__global__ void roomy(float* values) { values[threadIdx.x] = 1; }
