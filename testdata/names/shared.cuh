// Instantiated in every source that includes it: a true duplicate.
template <typename T>
__global__ void fill(T* values, T value) { values[threadIdx.x] = value; }
