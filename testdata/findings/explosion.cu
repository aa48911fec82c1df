// 8 x 8 = 64 instantiations.
#include <utility>

template <int Rows, int Columns>
__global__ void tile(int* out) { out[Rows] = Columns; }

template <int... N>
void launch_all(int* out, std::integer_sequence<int, N...>) {
  void (*kernels[])(int*) = {tile<N / 8, N % 8 + 1>...};
  for (auto kernel : kernels) kernel<<<1, 1>>>(out);
}

void launch(int* out) { launch_all(out, std::make_integer_sequence<int, 64>()); }
