// Dynamic parallelism: two of these three kernels launch a kernel.
struct Region {
  float left, right, top, bottom;
};

__global__ void fill(float* cells, float value) { cells[threadIdx.x] = value; }

__global__ void refine(float* cells, Region region, int depth) {
  if (depth == 0) {
    fill<<<1, 32>>>(cells, region.left * region.top);
    return;
  }
  region.right = (region.left + region.right) / 2;
  refine<<<1, 4>>>(cells + 32 * threadIdx.x, region, depth - 1);
}

__global__ void clear(float* cells) { fill<<<1, 32>>>(cells, 0); }
