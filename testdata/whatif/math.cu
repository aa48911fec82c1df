// Kernels with an inlined callee and math functions, whose code depends on -rdc and -G.
template <int N> __device__ float apply_filter(const float* x) {
    float sum = 0;
#pragma unroll
    for (int i = 0; i < 24 * N; i++) sum = sum * x[i] + x[i * N + threadIdx.x];
    return sum;
}
template <int N> __global__ void filter_kernel(float* x) {
    x[threadIdx.x] = sinf(apply_filter<N>(x)) / x[N];
}
void launch_filters(float* x) {
    filter_kernel<1><<<1, 32>>>(x);
    filter_kernel<2><<<1, 32>>>(x);
    filter_kernel<3><<<1, 32>>>(x);
#ifndef FEWER
    filter_kernel<4><<<1, 32>>>(x);
#endif
}
