#!/usr/bin/env bash
# Pairs of builds of the test library that differ by one change. Needs nvcc 13.0 and lld, and in
# CUDA_12_4 and CUDA_13_5 the folders that hold nvcc of those releases.
# The other sources here are for scripts/whatif_accuracy.py.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
cp "$here/../attention/attention.cu" .

sm() { echo "-gencode arch=compute_$1,code=sm_$1"; }
all="-Xfatbin -compress-all"
library() {  # NAME FLAGS...: as in ../attention/build.sh
  local name=$1; shift
  nvcc -std=c++17 -O2 --extended-lambda -shared -Xcompiler -fPIC -cudart none -cudadevrt none \
    -Xlinker -s,-z,noseparate-code $(sm 80) $(sm 90) "$@" attention.cu -o "$here/$name.so"
}
fatbin() {  # NVCC NAME FLAGS...: with no host code, so that sizes compare to the byte
  local nvcc=$1 name=$2; shift 2
  "$nvcc" -std=c++17 --extended-lambda -fatbin "$@" attention.cu -o "$here/$name.fatbin"
}

library size $all --compress-mode=size
library speed $all --compress-mode=speed
library lld $all -Xcompiler -fuse-ld=lld
library lld-size $all -Xcompiler -fuse-ld=lld --compress-mode=size

both="$(sm 100) -gencode arch=compute_100,code=compute_100"
for mode in none speed balance size; do fatbin nvcc $mode $both $all --compress-mode=$mode; done
fatbin nvcc size-lineinfo $both $all --compress-mode=size -lineinfo
fatbin nvcc speed-lineinfo $both $all --compress-mode=speed -lineinfo
fatbin nvcc balance-head-dim $both $all -DEXTRA_HEAD_DIM
fatbin nvcc mixed $all $(sm 80) $(sm 86) $(sm 90) $(sm 90a) -gencode arch=compute_80,code=compute_80
fatbin nvcc lto $all $(sm 90) -gencode arch=compute_90,code=lto_90 -rdc=true
nvcc -fatbin $all -gencode arch=compute_80,code=sm_86 $(sm 100f) "$here/math.cu" -o "$here/family.fatbin"

fatbin "$CUDA_12_4/nvcc" 12.4 $(sm 90) $all
fatbin "$CUDA_12_4/nvcc" 12.4-head-dim $(sm 90) $all -DEXTRA_HEAD_DIM
fatbin "$CUDA_13_5/nvcc" 13.5-speed $(sm 90) $all --compress-mode=speed
fatbin "$CUDA_13_5/nvcc" 13.5-balance $(sm 90) $all
fatbin "$CUDA_13_5/nvcc" concat $(sm 80) $(sm 90) $all --concat
fatbin "$CUDA_13_5/nvcc" concat-apart $(sm 80) $(sm 90) $all
fatbin "$CUDA_13_5/nvcc" concat-arch $(sm 75) $(sm 80) $(sm 90) $all --concat
math="-fatbin $(sm 80) -arch=sm_90 $here/math.cu"
"$CUDA_13_5/nvcc" $math --no-compress -o "$here/math-none.fatbin"
"$CUDA_13_5/nvcc" $math --concat -o "$here/math-concat.fatbin"
bash "$here/build-advice.sh"
