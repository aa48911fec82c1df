"""Launch every kernel of built/*.so on the GPU, and ask its driver about built/bounds.fatbin.

    python record.py driver.json

Each launch has its own process, since a trap spoils the context. It is made twice: a kernel that
runs only while the driver may compile PTX was compiled from PTX.
"""

import ctypes
import json
import math
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

BUILT = Path(__file__).parent / "built"
MAX_THREADS_PER_BLOCK = 0  # CUfunction_attribute


def launch_in_process(library, kernel):
    ctypes.CDLL("libcudart.so.13", ctypes.RTLD_GLOBAL)
    launcher = getattr(ctypes.CDLL(library), f"launch_{kernel}")
    launcher.restype = ctypes.c_char_p
    target = ctypes.c_int()
    print(launcher(ctypes.byref(target)).decode(), target.value)


def launch_kernel(library, kernel):
    def launch_once(**settings):
        command = [sys.executable, __file__, library, kernel]
        env = os.environ | {"CUDA_CACHE_DISABLE": "1"} | settings
        done = subprocess.run(command, env=env, capture_output=True, text=True)
        return done.stdout.split()[-2:] or [f"exit {done.returncode} {done.stderr[-200:]}", 0]

    error, target = launch_once()
    return [error, int(target), launch_once(CUDA_DISABLE_PTX_JIT="1")[0]]


def query_max_threads(images):
    """Yield the driver's maximum block size per kernel, for each cubin or fatbin."""
    driver = ctypes.CDLL("libcuda.so.1")

    def call_driver(name, *arguments):
        if error := getattr(driver, name)(*arguments):
            raise RuntimeError(f"{name}: error {error}")

    def query_driver(name, kind, *arguments):
        value = kind()
        call_driver(name, ctypes.byref(value), *arguments)
        return value

    call_driver("cuInit", 0)
    call_driver("cuCtxSetCurrent", query_driver("cuDevicePrimaryCtxRetain", ctypes.c_void_p, 0))
    for image in images:
        module = query_driver("cuModuleLoadData", ctypes.c_void_p, image)
        count = query_driver("cuModuleGetFunctionCount", ctypes.c_uint, module)
        functions = (ctypes.c_void_p * count.value)()
        if count:
            call_driver("cuModuleEnumerateFunctions", functions, count, module)
        threads_by_kernel = {}
        for function in map(ctypes.c_void_p, functions):
            call_driver("cuFuncLoad", function)
            name = query_driver("cuFuncGetName", ctypes.c_char_p, function).value.decode()
            threads = query_driver(
                "cuFuncGetAttribute", ctypes.c_int, MAX_THREADS_PER_BLOCK, function
            )
            threads_by_kernel[name] = threads.value
        call_driver("cuModuleUnload", module)
        yield dict(sorted(threads_by_kernel.items()))


def find_largest_launches(image, kernels):
    """Return the maximum threads that each kernel accepts, in 1D or in blocks of 32 x 3 x n."""
    driver = ctypes.CDLL("libcuda.so.1")
    module, memory = ctypes.c_void_p(), ctypes.c_void_p()
    driver.cuModuleLoadData(ctypes.byref(module), image)
    driver.cuMemAlloc_v2(ctypes.byref(memory), ctypes.c_size_t(4096))
    arguments = (ctypes.c_void_p * 1)(ctypes.addressof(memory))
    shapes = [(x, 1, 1) for x in range(1, 1057)] + [(32, 3, z) for z in range(1, 12)]
    for name in kernels:
        function = ctypes.c_void_p()
        driver.cuModuleGetFunction(ctypes.byref(function), module, name.encode())
        accepted = [
            math.prod(shape)
            for shape in shapes
            if not driver.cuLaunchKernel(function, 1, 1, 1, *shape, 0, None, arguments, None)
        ]
        assert driver.cuCtxSynchronize() == 0
        yield name, max(accepted)


def record_results(path):
    launches = [
        (library, kernel.decode())
        for library in sorted(BUILT.glob("*.so"))
        for kernel in sorted(set(re.findall(rb"\0launch_(\w+)", library.read_bytes())))
    ]
    outcomes = {}
    with ThreadPoolExecutor(12) as pool:
        for (library, kernel), outcome in zip(
            launches, pool.map(launch_kernel, *zip(*launches, strict=True)), strict=True
        ):
            outcomes.setdefault(library.stem, {})[kernel] = outcome
    query = ["nvidia-smi", "--query-gpu=name,compute_cap,driver_version", "--format=csv,noheader"]
    bounds = (BUILT / "bounds.fatbin").read_bytes()
    [stated] = query_max_threads([bounds])
    answers = {
        "gpu": subprocess.check_output(query, text=True).strip(),
        "columns": ["error", "target that ran", "error without the PTX compiler"],
        "launches": outcomes,
        "max_threads": stated,
        "largest_launch": dict(find_largest_launches(bounds, stated)),
    }
    text = json.dumps(answers, indent=1)
    Path(path).write_text(re.sub(r"\[[^][]*\]", lambda row: " ".join(row[0].split()), text) + "\n")


if __name__ == "__main__":
    (record_results if len(sys.argv) == 2 else launch_in_process)(*sys.argv[1:])
