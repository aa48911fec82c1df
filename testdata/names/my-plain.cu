// It has no name with a unit id, so only the host's symbols can tell its source.
__global__ void plain(int* values) { values[threadIdx.x] = 4; }
