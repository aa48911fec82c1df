#!/usr/bin/env bash
# The caches that Triton and CuPy write. Needs a GPU, and a python with torch, triton and cupy.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp "$here/make.py" "$work"
cd "$work"
TRITON_CACHE_DIR=$work/triton CUPY_CACHE_DIR=$work/cupy python make.py "$here/driver.json"
# Host code built against the driver's library, and settings that hold the installation's path.
find triton \( -name '*.so' -o -name double_it.json \) -delete
find triton -type d -empty -delete
rm -rf "$here/triton" "$here/cupy"
cp -r triton cupy "$here"
