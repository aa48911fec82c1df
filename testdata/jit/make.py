"""Have Triton and CuPy fill their caches, and record what the driver says about each kernel."""

import json
import sys
from pathlib import Path

import cupy
import torch
import triton
import triton.language as tl

SOURCE = r"""
extern "C" __global__ void tiled(char* out) {
  __shared__ char tile[100];
  tile[threadIdx.x] = out[threadIdx.x];
  __syncthreads();
  out[threadIdx.x] = tile[99 - threadIdx.x];
}
extern "C" __global__ void stacked(int* out, int n) {
  volatile int table[64];
  table[n] = n;
  *out = table[threadIdx.x];
}
"""


@triton.jit
def double_it(source, target, size: tl.constexpr):
    offsets = tl.arange(0, size)
    tl.store(target + offsets, 2 * tl.load(source + offsets))


def query_attributes(function):
    get = cupy.cuda.driver.funcGetAttribute  # cuFuncGetAttribute
    return {
        "registers": get(cupy.cuda.driver.CU_FUNC_ATTRIBUTE_NUM_REGS, function),
        "stack_bytes": get(cupy.cuda.driver.CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES, function),
        "shared_bytes": get(cupy.cuda.driver.CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, function),
    }


values = torch.ones(256, device="cuda")
compiled = double_it[(1,)](values, values, 256)
module = cupy.RawModule(code=SOURCE)
kernels = {name: module.get_function(name) for name in ("tiled", "stacked")}
driver = {
    "triton": {"double_it": query_attributes(compiled.function)},
    "cupy": {name: query_attributes(kernel.kernel.ptr) for name, kernel in kernels.items()},
}
Path(sys.argv[1]).write_text(json.dumps(driver, indent=2) + "\n")
