// Kernels whose names are hard to take apart, and templates with known products.
namespace lib {

enum class Mode { fast, exact };
template <int Dim, int Tile, typename T> struct Traits { using Type = T; static constexpr int dim = Dim, tile = Tile; };

// 3 dimensions x 2 types x 2 flags. Tile follows Dim, Out follows the type, and Unused does nothing.
template <typename Tr, typename Out, bool Unused>
__global__ void tiled(const typename Tr::Type* in, Out* out) {
  out[threadIdx.x] = in[threadIdx.x * Tr::dim] + in[Tr::tile];
}
#define TILED(Dim, Tile, T, Out) \
  template __global__ void tiled<Traits<Dim, Tile, T>, Out, false>(const T*, Out*); \
  template __global__ void tiled<Traits<Dim, Tile, T>, Out, true>(const T*, Out*);
TILED(32, 8, float, double) TILED(64, 8, float, double) TILED(128, 4, float, double)
TILED(32, 8, int, long) TILED(64, 8, int, long) TILED(128, 4, int, long)

// 4 of 3 sizes x 2 modes.
template <int Size, Mode M> __global__ void sparse(int* out) { *out = Size + 100 * int(M); }
template __global__ void sparse<1, Mode::fast>(int*);
template __global__ void sparse<2, Mode::fast>(int*);
template __global__ void sparse<3, Mode::fast>(int*);
template __global__ void sparse<1, Mode::exact>(int*);

template <typename... Ts> __global__ void pack(Ts*... outs) { ((*outs = 1), ...); }
template __global__ void pack<>();
template __global__ void pack<int, float>(int*, float*);

template <bool> struct Flag {};
template <int N> __global__ void expression(Flag<(N < 2)>, Flag<(N > 2)>, int* out) { *out = N; }
template __global__ void expression<3>(Flag<false>, Flag<true>, int*);

template <typename Signature> __global__ void function_type(Signature* out) {}
template __global__ void function_type<int(float, char)>(int (*)(float, char));

// A generic wrapper, an adaptor, and a launcher with a lambda of its own.
template <int Width, typename F> __global__ void elementwise_kernel(int count, F f) { f(threadIdx.x); }
template <typename T, typename F> struct BindSecondFunctor {
  F f; T second; T* data;
  __device__ void operator()(int i) const { data[i] = f(data[i], second); }
};
template <typename T> struct MultiplyFunctor { __device__ T operator()(T a, T b) const { return a * b; } };
template <typename F> void launch_strided(const F& f) {
  elementwise_kernel<1><<<1, 32>>>(32, [=] __device__(int i) { f(2 * i); });
}
template <typename T, typename F> void launch(T* data, F f) {
  BindSecondFunctor<T, F> bound{f, T(3), data};
  elementwise_kernel<4><<<1, 32>>>(32, bound);
  launch_strided(bound);
}
void remainder_on_gpu(int* data) { launch(data, [] __device__(int a, int b) { return a % b; }); }
void multiply_on_gpu(float* data) { launch(data, MultiplyFunctor<float>()); }

template <int Tile> struct Gemm { struct Params { int* out; }; static __device__ void run(Params p) { *p.out = Tile; } };
template <typename Kernel> __global__ void device_kernel(typename Kernel::Params params) { Kernel::run(params); }
template __global__ void device_kernel<Gemm<64>>(Gemm<64>::Params);

// Takes a class by value, and is no wrapper.
struct Half { short bits; };
template <typename T> __global__ void store(T* out, T value) { *out = value; }
template __global__ void store<Half>(Half*, Half);

}  // namespace lib

extern "C" __global__ void c_kernel(int* out) { *out = 5; }
