// A CUB kernel: nearly all of its instructions are inlined, many levels deep.
#include <cub/block/block_scan.cuh>

extern "C" __global__ void running_sum(int* values) {
  using Scan = cub::BlockScan<int, 128>;
  __shared__ Scan::TempStorage storage;
  int mine[2] = {values[2 * threadIdx.x], values[2 * threadIdx.x + 1]};
  Scan(storage).InclusiveSum(mine, mine);
  values[2 * threadIdx.x] = mine[0];
  values[2 * threadIdx.x + 1] = mine[1];
}
