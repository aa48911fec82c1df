#!/usr/bin/env bash
# Binaries for the tests of names, sources and templates. Needs nvcc 13.0, ar and strip.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp -r "$here"/{*.cu,*.cuh,one,two} "$work"
cd "$work"

compile="nvcc -std=c++17 -O2 --extended-lambda -I. -Xcompiler -fPIC -gencode arch=compute_90,code=sm_90"
link="g++ -shared -Wl,-z,noseparate-code"
for source in alpha one/util two/util my-plain; do
  $compile -c $source.cu -o $source.o
  $compile -dc $source.cu -o $source.rdc.o
done
objects="alpha.o one/util.o two/util.o my-plain.o"
$link $objects -o libsources.so
strip libsources.so -o libstripped.so
$compile -dlink -cudadevrt none ${objects//.o/.rdc.o} -o linked.o
$link -s ${objects//.o/.rdc.o} linked.o -o librdc.so
strip --strip-unneeded my-plain.o -o no-symbols.cu.o
ar qcD libsources.a one/util.o two/util.o no-symbols.cu.o

$compile -Xfatbin -compress-all -fatbin shapes.cu -o shapes.fatbin
$compile -Xfatbin -compress-all -fatbin thrust.cu -o thrust-90.fatbin
$compile -Xfatbin -compress-all -gencode arch=compute_80,code=sm_80 -fatbin thrust.cu -o thrust-80-90.fatbin
install -m 644 *.so *.a *.fatbin "$here"
