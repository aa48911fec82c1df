#!/usr/bin/env bash
# One build for each finding that the test library does not show. Needs nvcc 13.0.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp "$here"/*.cu "$work"
cd "$work"

nvcc="nvcc -std=c++17 -O2 -Xcompiler -fPIC -gencode arch=compute_90,code=sm_90"
$nvcc -Xfatbin -compress-all -fatbin spill.cu
$nvcc -Xfatbin -compress-all -fatbin explosion.cu
$nvcc -cudart shared -Xlinker -s,-z,noseparate-code main.cu -o release-executable
$nvcc -dc main.cu caller.cu callee.cu parent.cu
$nvcc -dlink -cudadevrt none main.o caller.o callee.o -o linked.o
g++ -shared -Wl,-z,noseparate-code main.o caller.o callee.o linked.o -o librdc.so
install -m 644 *.fatbin release-executable librdc.so parent.o "$here"
