#!/usr/bin/env bash
# Builds before and after following a piece of advice. build.sh runs this; it needs only nvcc 13.0.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

targets="-gencode arch=compute_80,code=[sm_80,compute_80]"
link="-shared -cudart shared -Xlinker -s,-z,noseparate-code"
for part in 1 2 3 4; do
  cp "$here/linked.cu" part$part.cu
  nvcc -O2 -w -c -Xcompiler -fPIC $targets -DPART=$part -rdc=true part$part.cu -o rdc$part.o
done
nvcc $link $targets rdc[1-4].o -o "$here/rdc-all.so"
nvcc $link $targets rdc[34].o -o "$here/rdc-needless.so"

# A library that also holds a ready-made sm_80 cubin, with and without its own sm_80 code.
nvcc -w -cubin -arch=sm_80 -DPART=1 part1.cu -o ready.cubin
printf '.section .rodata\n.balign 8\n.incbin "ready.cubin"\n.section .note.GNU-stack\n' > ready.S
gcc -c ready.S
ready() { nvcc -O2 -w $link -Xcompiler -fPIC --no-device-link -DPART=3 "${@:2}" part3.cu ready.o -o "$here/$1"; }
ready ready-made.so -gencode arch=compute_80,code=sm_80 -gencode arch=compute_90,code=sm_90
ready ready-made-90.so -gencode arch=compute_90,code=sm_90
