__device__ int doubled(int value) { return 2 * value; }
