// A small template-heavy library. build.sh turns the macros below into its variants.
// As it stands it has 12 attention_kernel, 2 x 2 for_each_kernel and one each of the rest: 18.
#include <cuda_fp16.h>

#ifndef NAMESPACE
#define NAMESPACE demo
#endif
#ifndef UNROLL
#define UNROLL 4
#endif

namespace NAMESPACE {

#ifdef DEFAULTED_PARAMETER
template <typename T, int HeadDim, bool Causal, int Stages = 2>
#else
template <typename T, int HeadDim, bool Causal>
#endif
__global__ void attention_kernel(const T* query, const T* key, T* out, int length) {
  float sum = 0;
#pragma unroll
  for (int i = 0; i < HeadDim / 16; ++i) {
    int at = threadIdx.x + i * length;
    if (!Causal || at < length) sum += float(query[at]) * float(key[at]);
  }
  out[threadIdx.x] = T(sum);
}

__global__ void smooth_kernel(float* values, int stride) {
  __shared__ float window[64];
  window[threadIdx.x] = values[threadIdx.x];
  __syncthreads();
  float sum = 0;
#pragma unroll
  for (int i = 0; i < UNROLL; ++i) sum = sum * window[i] + values[i * stride];
  values[threadIdx.x] = sum;
}

static __global__ void clear_kernel(int* flags) { flags[threadIdx.x] = 0; }

namespace {
template <typename Body>
__global__ void for_each_kernel(int count, Body body) {
  if (threadIdx.x < count) body(threadIdx.x);
}
}  // namespace

// Like PyTorch's dispatch macros: one lambda per type, so that their numbers follow the order.
#define FOR_TYPE(Type, ...) [&] { using T = Type; __VA_ARGS__; }();
#ifdef EXTRA_TYPE
#define DISPATCH(...) FOR_TYPE(short, __VA_ARGS__) FOR_TYPE(float, __VA_ARGS__) FOR_TYPE(double, __VA_ARGS__)
#else
#define DISPATCH(...) FOR_TYPE(float, __VA_ARGS__) FOR_TYPE(double, __VA_ARGS__)
#endif

void scale_values(void* data, int count) {
  DISPATCH(T* values = (T*)data;
           for_each_kernel<<<1, 64>>>(count, [=] __device__(int i) { values[i] *= T(3); }))
}

void shift_values(void* data, int count) {
  DISPATCH(T* values = (T*)data;
           for_each_kernel<<<1, 64>>>(count, [=] __device__(int i) { values[i] += T(7); }))
}

template <typename T, int HeadDim>
void attend_with(void* data, bool causal) {
  T* values = (T*)data;
  if (causal) attention_kernel<T, HeadDim, true><<<1, 64>>>(values, values, values, 64);
  else attention_kernel<T, HeadDim, false><<<1, 64>>>(values, values, values, 64);
}

template <typename T>
void attend_as(void* data, bool causal) {
  attend_with<T, 32>(data, causal);
  attend_with<T, 64>(data, causal);
#ifdef EXTRA_HEAD_DIM
  attend_with<T, 128>(data, causal);
#endif
}

void attend(void* data, bool causal) {
  attend_as<__half>(data, causal);
  attend_as<float>(data, causal);
  attend_as<double>(data, causal);
  clear_kernel<<<1, 64>>>((int*)data);
  smooth_kernel<<<1, 64>>>((float*)data, 1);
}

}  // namespace NAMESPACE
