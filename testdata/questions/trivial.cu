// Nothing here needs -rdc, and yet it changes the code.
__global__ void copy(float* out, const float* in) { out[threadIdx.x] = in[threadIdx.x]; }

__global__ void ratio(float* out, const float* in) { out[threadIdx.x] = in[0] / in[threadIdx.x]; }

static __global__ void reset(float* values) { values[threadIdx.x] = 0; }

void prepare(float* out, const float* in) {
  reset<<<1, 32>>>(out);
  copy<<<1, 32>>>(out, in);
  ratio<<<1, 32>>>(out, in);
}
