// A call graph: diamond -> {left, right} -> leaf, a cycle, a pointer, and a call into helper.cu.
#define CALLED extern "C" __device__ __noinline__

CALLED int leaf(int n) { return n * n + 3; }
CALLED int left(int n) { return leaf(n) + 1; }
CALLED int right(int n) { return leaf(n + 5) * 7; }
extern "C" __global__ void diamond(int* out) { *out = left(out[0]) + right(out[1]); }

CALLED int odd(int n);
CALLED int even(int n) { return n ? 3 * odd(n - 1) + n : 1; }
CALLED int odd(int n) { return n ? 5 * even(n - 1) + n : 0; }
extern "C" __global__ void cycle(int* out) { *out = even(*out); }

CALLED int pointed_at(int n) { return n ^ 0x55; }
__device__ int (*pointer)(int) = pointed_at;
CALLED int dispatch(int n) { return pointer(n) + 1; }
extern "C" __global__ void indirect(int* out) { *out = dispatch(*out); }

extern "C" __global__ void alone(int* out, int n) {
  volatile int table[64];
  table[n] = n;
  *out = table[threadIdx.x];
}

template <int N> __global__ void pooled(int* out) {
  __shared__ int tile[N];
  tile[threadIdx.x] = out[0];
  __syncthreads();
  out[1] = tile[N - 1];
}
template __global__ void pooled<64>(int*);

#ifdef __CUDACC_RDC__
extern "C" __device__ int elsewhere(int n);
extern "C" __global__ void across_units(int* out) { *out = elsewhere(*out); }
#endif
