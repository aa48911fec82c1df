// Two spellings of one thing, for NVRTC.
extern "C" __global__ void warp_by_division(unsigned* out) {
  unsigned idx = threadIdx.x;
  out[idx] = idx / 32;
}

extern "C" __global__ void warp_by_shift(unsigned* out) {
  unsigned idx = threadIdx.x;
  out[idx] = idx >> 5;
}
