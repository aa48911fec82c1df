#!/usr/bin/env bash
# The test library, once per change that a diff must explain. Needs nvcc 13.0.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

sass="-gencode arch=compute_80,code=sm_80 -gencode arch=compute_90,code=sm_90"
compile="-std=c++17 -O2 --extended-lambda -Xcompiler -fPIC $sass"
link="-shared -cudart none -cudadevrt none -Xlinker -s,-z,noseparate-code"
build() {  # VARIANT FLAGS...
  local variant=$1; shift
  mkdir -p "$here/$variant"
  nvcc $compile $link "$@" attention.cu -o "$here/$variant/libattention.so"
  chmod -x "$here/$variant/libattention.so"
}

mkdir "$work/first" "$work/second-folder"
cd "$work/first"
cp "$here/attention.cu" .
build base
build head-dim -DEXTRA_HEAD_DIM
build element-type -DEXTRA_TYPE
build defaulted -DDEFAULTED_PARAMETER
build namespace -DNAMESPACE=transformer
build unroll -DUNROLL=32
build unroll-renamed -DUNROLL=32 -DNAMESPACE=transformer
build compressed -Xfatbin -compress-all
build compressed-unroll -Xfatbin -compress-all -DUNROLL=32
build compressed-size -Xfatbin -compress-all --compress-mode=size
build arch -gencode arch=compute_75,code=sm_75
build ptx -gencode arch=compute_90,code=compute_90
build ptx-unroll -gencode arch=compute_90,code=compute_90 -DUNROLL=32 -Xfatbin -compress-all
build debug -G
build lineinfo -lineinfo
# Without libcudadevrt, nvcc does not run the device link by itself.
nvcc $compile -dc attention.cu -o attention.o
nvcc $compile -dlink -cudadevrt none attention.o -o linked.o
mkdir -p "$here/rdc"
nvcc $link -nodlink attention.o linked.o -o "$here/rdc/libattention.so"
chmod -x "$here/rdc/libattention.so"

cd "$work/second-folder"
{ echo "// A comment, which moves every line down."; cat "$here/attention.cu"; } > attention.cu
build moved
