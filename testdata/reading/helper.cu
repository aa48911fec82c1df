extern "C" __device__ __noinline__ int elsewhere(int n) { return n * 11 + 13; }
extern "C" __global__ void helper(int* out) { *out = 17; }
