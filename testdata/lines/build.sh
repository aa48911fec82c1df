#!/usr/bin/env bash
# Cubins with line tables, and what nvdisasm says of them. Needs nvcc 13.0 as `nvcc`, and in
# CUDA_12_4 and CUDA_13_5 the folders that hold nvcc and nvdisasm of those releases.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
cp "$here"/*.cu "$here"/*.cuh .

record() {  # NAME
  local oracle=$CUDA_13_5
  [[ $1 == *12.4* ]] && oracle=$CUDA_12_4
  python3 "$here/record.py" "$oracle/nvdisasm" "$here/$1.cubin" > "$here/$1.json"
}

build() {  # NAME NVCC FLAGS...
  "$2" -cubin -Wno-deprecated-gpu-targets "${@:3}" -o "$here/$1.cubin"
  record "$1"
}

link() {  # NAME FOLDER ARCH
  "$2/nvcc" -cubin -arch="$3" -lineinfo -rdc=true lines.cu other.cu
  "$2/nvlink" -arch="$3" lines.cubin other.cubin -o "$here/$1.cubin"
  record "$1"
}

build lineinfo-12.4-sm_52 "$CUDA_12_4/nvcc" -arch=sm_52 -lineinfo lines.cu
build lineinfo-12.4-sm_70 "$CUDA_12_4/nvcc" -arch=sm_70 -lineinfo lines.cu
build lineinfo-13.0-sm_90 nvcc -arch=sm_90 -lineinfo lines.cu
build lineinfo-13.5-sm_120 "$CUDA_13_5/nvcc" -arch=sm_120 -lineinfo lines.cu
build debug-13.0-sm_80 nvcc -arch=sm_80 -G lines.cu
build object-13.0-sm_90 nvcc -arch=sm_90 -lineinfo -rdc=true lines.cu
link linked-12.4-sm_80 "$CUDA_12_4" sm_80
link linked-13.5-sm_100 "$CUDA_13_5" sm_100

# A copy of CUB, so that the line table holds no path of this machine.
cp -r "$(dirname "$(nvcc -M scan.cu | grep -o -m1 '[^ ]*/cub/config.cuh')")/.." cccl
build cub-13.0-sm_90 nvcc -arch=sm_90 -lineinfo -Icccl scan.cu
