#!/usr/bin/env bash
# A few of the builds that scripts/launch_matrix.py makes, and two small libraries. Needs nvcc 13.0,
# g++, and clang++ with lld ($CLANG names another).
set -euo pipefail
cd "$(dirname "$0")"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

keep() {  # NAME, and a build of the matrix. NAME.launched is what a run of it launched.
  python ../../scripts/launch_matrix.py "$work" "^$2\$"
  cp "$work/built" "$1"
  sort -u "$work/launched" > "$1.launched"
}
keep gcc-relr.so "nvcc.gcc -O2 library plain bfd-stripped-relr"
keep gcc-fixed "nvcc.gcc -O2 fixed plain bfd-stripped-relr"
keep gcc-unoptimised "nvcc.gcc -O0 pie plain bfd-stripped-relr"
keep gcc-other-large.so "nvcc.gcc -O2 library other-large bfd-stripped-relr"
keep gcc-no-unwind.so "nvcc.gcc -O2 library no-unwind bfd-stripped-relr"
keep clang-split.so "clang -O2 library split lld"
keep clang-blocks.so "clang -O2 library blocks lld"
keep clang-vtables.so "clang -O2 library relative-vtables lld-rel"

library() {
  nvcc -std=c++17 -O2 -w -shared -Xcompiler -fPIC -cudart none -Xlinker -s,-z,noseparate-code "$@"
}
sass="-gencode arch=compute_80,code=sm_80"
library $sass -cudadevrt none sizes.cu -o sizes.so
library $sass -cudadevrt none -DMORE sizes.cu -o sizes-more.so
library $sass -cudadevrt none -DFIXED sizes.cu -o sizes-fixed.so
library $sass -cudadevrt none device.cu -o device.so
library -gencode arch=compute_80,code=compute_80 -cudadevrt none device.cu -o device-ptx.so
# Without the device runtime's own input, which is 1 MB.
library $sass -rdc=true -cudart shared -Xfatbin -compress-all device.cu -o "$work/rdc.so"
objcopy --remove-section __nv_relfatbin "$work/rdc.so" "$work/device-rdc.so"
python -m zipfile -c device-rdc.zip "$work/device-rdc.so"

# lookup.zip. Linking runtime.c in stands for the static runtime, which takes 700 kB.
gcc -O2 -w -fPIC -c runtime.c -o "$work/runtime.o"
echo '{ global: _Z*; local: *; };' > "$work/exports"
static="-DRUNTIME_TABLE $work/runtime.o -Xlinker --version-script=$work/exports"
mkdir "$work/lookup"
build_lookup() { library $sass -cudadevrt none -DNAME="\"$2\"" "${@:3}" lookup.cu -o "$work/lookup/$1-$2"; }
for name in cuCtxGetDevice cuFuncGetModule cuKernelGetLibrary cuLibraryEnumerateKernels; do
  build_lookup shared $name
  build_lookup static $name $static
  build_lookup copied $name -DCOPIED $static
done
for name in real_cuFuncGetModule cuFuncGetModule_ptsz cuModuleEnumerateFunctions; do
  build_lookup shared $name
done
python -m zipfile -c lookup.zip "$work"/lookup/*
