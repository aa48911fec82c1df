#!/usr/bin/env bash
# The binaries of docs/questions.md. Needs nvcc 13.0, and NVRTC 13 (LIBNVRTC is its library).
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
cp "$here"/*.cu .

nvcc -fatbin -arch=sm_90 -lineinfo -Xfatbin -compress-all chemistry.cu -o "$here/chemistry.fatbin"

python3 "$here/nvrtc.py" warp.cu "$here/warp" -arch=sm_90
python3 "$here/nvrtc.py" warp.cu "$here/warp-debug" -arch=sm_90 -G

sass="-gencode arch=compute_90,code=sm_90"
shared="g++ -shared -Wl,-z,noseparate-code"
nvcc $sass -c -Xcompiler -fPIC trivial.cu solver.cu
$shared trivial.o solver.o -o "$here/libwhole.so"
nvcc $sass -c -Xcompiler -fPIC -rdc=true trivial.cu solver.cu damping.cu
# Without its profile, nvcc writes no library folder of this machine into the linked cubin.
toolkit=$(nvcc --dryrun -c damping.cu 2>&1 | sed -n 's/^#\$ TOP=//p')
PATH=$toolkit/bin:$PATH nvcc --dont-use-profile -I"$toolkit/include" -ldir "$toolkit/nvvm/libdevice" \
  $sass -dlink -Xcompiler -fPIC -cudadevrt none trivial.o solver.o damping.o -o linked.o
$shared trivial.o solver.o damping.o linked.o -o "$here/librdc.so"

# Left unlinked, since linking would bring in NVIDIA's device runtime.
nvcc $sass -c -rdc=true launcher.cu -o "$here/launcher.o"
