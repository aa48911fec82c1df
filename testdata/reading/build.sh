#!/usr/bin/env bash
# Every kind of image and host file that the readers know, and NVIDIA's numbers for them.
# Needs nvcc 13.0, clang, lld and llvm on PATH, and the bin folders of three more toolkits:
# CUDA_13_5 and CUDA_12_4 (with cuobjdump and nvdisasm), and CUDA_11_8 (ptxas alone).
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp "$here"/*.cu "$here/handwritten.ptx" "$work"
cd "$work"
mkdir out

code() { for sm in "$@"; do echo "-gencode arch=compute_${sm#*_},code=$sm"; done; }
object="-c -Xcompiler -fPIC"
bare="-cudart none -cudadevrt none -Xlinker -z,noseparate-code"
packed="-Xfatbin -compress-all"
"$CUDA_11_8/ptxas" -arch sm_80 handwritten.ptx -o /dev/null

# Resources, from each toolkit. Only ptxas can be had of 11.8, so it gets 12.4's PTX, relabelled.
nvcc -fatbin $packed $(code sm_75 sm_80 sm_90 sm_100 sm_120) resources.cu -o out/resources-13.0.fatbin
"$CUDA_13_5/nvcc" -fatbin $packed $(code sm_90a sm_100f sm_120a) resources.cu -o out/resources-13.5.fatbin
"$CUDA_12_4/nvcc" -fatbin $packed $(code sm_50 sm_61 sm_70 sm_90a) resources.cu -o out/resources-12.4.fatbin
"$CUDA_12_4/nvcc" -ptx -arch compute_50 resources.cu -o new.ptx
sed 's/^\.version .*/.version 7.8/; s/^\.target .*/.target sm_35/' new.ptx > old.ptx
for sm in 35 80; do "$CUDA_11_8/ptxas" -arch sm_$sm old.ptx -o out/resources-11.8.sm_$sm.cubin; done

# One source, in each codec and each kind of image.
small="$(code sm_80 sm_90 compute_90) small.cu"
nvcc -fatbin --no-compress $small -o out/none.fatbin
nvcc -fatbin $packed --compress-mode=speed $small -o out/lz4.fatbin
nvcc -fatbin $packed $small -o out/zstd.fatbin
"$CUDA_13_5/nvcc" -fatbin $packed $(code compute_80) $small -o out/apart.fatbin
"$CUDA_13_5/nvcc" -fatbin $packed --concat $(code compute_80) $small -o out/concat.fatbin
nvcc -fatbin $(code sm_80 lto_80) small.cu -o out/lto.fatbin
for sm in 80 90a 100f; do nvcc -cubin -arch sm_$sm small.cu -o out/small.sm_$sm.cubin; done
"$CUDA_12_4/nvcc" -cubin -arch sm_90a small.cu -o out/small-12.4.sm_90a.cubin
nvcc -ptx -arch compute_90 small.cu -o out/small.ptx
nvcc -ptx -arch compute_90 -lineinfo small.cu -o out/lineinfo.ptx
nvcc -ptx -arch compute_90 -G small.cu -o out/debug.ptx
nvcc -cubin -arch sm_80 -rdc=true twins.cu -o out/twins.cubin

# The same source in each kind of host file. Other platforms get the fatbin from an assembler.
nvcc $object $packed $small -o out/small.o
nvcc -shared $bare out/small.o -o out/libsmall.so
llvm-objcopy --strip-all out/libsmall.so out/libstripped.so
llvm-objcopy --strip-sections out/libsmall.so out/libheaderless.so
echo 'int main() {}' > main.cpp
g++ main.cpp out/small.o -s -Wl,--unresolved-symbols=ignore-all,-z,noseparate-code -o out/small-program
g++ -c main.cpp -o out/host-only.o
printf '.section .nv_fatbin,"%s"\n.p2align 3\n.incbin "out/zstd.fatbin"\n' a > elf.s
printf '.section .nv_fatbin,"%s"\n.p2align 3\n.incbin "out/zstd.fatbin"\n.text\n.globl start\nstart: ret\n' dr > coff.s
clang --target=aarch64-linux-gnu -c elf.s -o aarch64.o
ld.lld -shared -z max-page-size=4096 aarch64.o -o out/libaarch64.so
clang --target=x86_64-pc-windows-msvc -c coff.s -o out/small.obj
lld-link /dll /noentry /brepro /out:small.dll out/small.obj
lld-link /entry:start /subsystem:console /brepro /out:out/small.exe out/small.obj
mv small.dll out
nvcc $object -Xcompiler -flto $small -o out/gcc-lto.o
echo 'void __cudaRegisterFatBinary(void); void start(void) { __cudaRegisterFatBinary(); }' > calls.c
clang -c -flto calls.c -o out/clang-lto.o
clang -c -flto main.cpp -o out/host-only-lto.o
printf 'LIBRARY small.dll\nEXPORTS\nstart\n' > small.def
llvm-dlltool -m i386:x86-64 -d small.def -l out/import.lib
cd out
llvm-lib /out:small.lib small.obj
ar rcs libsmall.a host-only.o small.o
ar rcsT libthin.a host-only.o small.o
ar rcsT libthin-nested.a libsmall.a
cd ..
cp out/small.o a-name-of-more-than-sixteen-characters.o
ar rcs out/liblong.a a-name-of-more-than-sixteen-characters.o
llvm-ar rcs --format=bsd out/libbsd.a a-name-of-more-than-sixteen-characters.o

# Separate compilation, at each stage.
rdc="-rdc=true $(code sm_90)"
dlink="-dlink -Xcompiler -fPIC -cudadevrt none $packed $(code sm_90)"
link="g++ -shared -Wl,-z,noseparate-code"
for unit in calls helper; do
  nvcc $object $rdc $unit.cu -o out/$unit.o
  "$CUDA_12_4/nvcc" $object -rdc=true $(code lto_90) $unit.cu -o $unit-lto.o
  "$CUDA_12_4/nvcc" $object $rdc $unit.cu -o $unit-12.4.o
done
nvcc $dlink out/{calls,helper}.o -o out/dlink.o
# -dlto insists on seeing libcudadevrt, and takes nothing from it.
"$CUDA_12_4/nvcc" ${dlink/-cudadevrt none/} -L"$CUDA_12_4/../lib" -dlto {calls,helper}-lto.o -o dlink-lto.o
"$CUDA_12_4/nvcc" $dlink {calls,helper}-12.4.o -o dlink-12.4.o
$link out/{calls,helper,dlink}.o -o out/librdc.so
$link -s {calls,helper,dlink}-lto.o -o out/libdlto.so
$link -s {calls,helper,dlink}-12.4.o -o out/librdc-12.4.so
$link -s out/{calls,helper,small}.o -o out/libunlinked.so
llvm-objcopy --strip-sections out/librdc.so out/librdc-headerless.so
nvcc -fatbin -G $(code sm_90) calls.cu -o out/calls-debug.fatbin
nvcc -fatbin $packed $(code sm_90) calls.cu -o out/calls-whole.fatbin

chmod a-x out/*
rm -rf "$here/built"
mv out "$here/built"
cd "$here/built"
python ../../../scripts/crosscheck.py --tools "$CUDA_13_5" --tools "$CUDA_12_4" --record ../oracle.json \
  *.fatbin *.cubin small.o libsmall.so calls.o librdc.so librdc-12.4.so libdlto.so
