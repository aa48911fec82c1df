// One kernel per way of using a resource. The tests take their expected values from this text.

extern "C" __global__ void empty() {}

// Compiles to the same branch as the padding that follows it.
extern "C" __global__ void forever(volatile int* flag) {
  *flag = 1;
  for (;;) asm volatile("");
}

extern "C" __global__ void shared_100(char* out) {
  __shared__ char tile[100];
  tile[threadIdx.x] = out[threadIdx.x];
  __syncthreads();
  out[threadIdx.x] = tile[99 - threadIdx.x];
}

extern "C" __global__ void shared_dynamic(int* out) {
  extern __shared__ int pool[];
  pool[threadIdx.x] = out[0];
  __syncthreads();
  out[1] = pool[0];
}

struct Forty { int words[10]; };
extern "C" __global__ void parameters_48(int* out, Forty in) { *out = in.words[9]; }

extern "C" __global__ void stack_256(int* out, int n) {
  volatile int table[64];
  table[n] = n;
  *out = table[threadIdx.x];
}

extern "C" __device__ __noinline__ int with_frame(int n) {
  volatile int table[32];
  table[n] = n;
  return table[threadIdx.x];
}
extern "C" __global__ void callee_has_frame(int* out) { *out = with_frame(*out); }

extern "C" __device__ __noinline__ int fibonacci(int n) {
  return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}
extern "C" __global__ void recursive(int* out) { *out = fibonacci(*out); }
extern "C" __global__ void recursive_with_frame(int* out, int n) {
  volatile int table[64];
  table[n] = n;
  *out = fibonacci(table[threadIdx.x]);
}

// 2,048 threads leave each 32 registers, too few for 32 live values.
#if __CUDA_ARCH__ == 750 || __CUDA_ARCH__ >= 1100
#define TIGHT
#else
#define TIGHT __launch_bounds__(1024, 2)
#endif
extern "C" __global__ void TIGHT spilling(float* data, int n) {
  float live[32];
#pragma unroll
  for (int i = 0; i < 32; i++) live[i] = data[i];
#pragma unroll 1
  for (int step = 0; step < n; step++) {
#pragma unroll
    for (int i = 0; i < 32; i++) live[i] *= live[(i + 7) % 32];
  }
#pragma unroll
  for (int i = 0; i < 32; i++) data[i] = live[i];
}
