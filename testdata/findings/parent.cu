// `parent` launches a kernel through a device function, and takes 16 bytes of parameters.
__global__ void child(int* values) { values[threadIdx.x] = 1; }

__device__ __noinline__ void start_child(int* values) { child<<<1, 32>>>(values); }

__global__ void parent(int* values, long count) {
  if (count > 0) start_child(values);
}
