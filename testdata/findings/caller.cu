// With callee.cu and main.cu, three sources of which two need -rdc.
__device__ int doubled(int value);

__global__ void calls_out(int* values) { values[0] = doubled(values[1]); }
__global__ void stays_home(int* values) { values[0] = 2; }

void launch(int* values) {
  calls_out<<<1, 1>>>(values);
  stays_home<<<1, 1>>>(values);
}
