// The two kernels that every form of input holds.
extern "C" __global__ void fill(float* out, float value) { out[threadIdx.x] = value; }

template <int N> __global__ void reverse(int* data) {
  __shared__ int tile[N];
  tile[threadIdx.x] = data[threadIdx.x];
  __syncthreads();
  data[threadIdx.x] = tile[N - 1 - threadIdx.x];
}
template __global__ void reverse<64>(int*);
