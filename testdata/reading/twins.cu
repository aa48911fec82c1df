// Kernels that differ in exactly one of the things that a fingerprint covers, or in none.
__device__ int first_counter, second_counter;

extern "C" __global__ void original(int* out) { *out = 1; }
extern "C" __global__ void renamed(int* out) { *out = 1; }
extern "C" __global__ void other_code(int* out) { *out = 2; }

extern "C" __global__ void first_target() { first_counter = 1; }
extern "C" __global__ void second_target() { second_counter = 1; }

extern "C" __global__ void first_constant(double* out) { *out *= 1.2345678901234567; }
extern "C" __global__ void second_constant(double* out) { *out *= 7.6543210987654321; }
