#!/usr/bin/env bash
# Builds with -lineinfo below a directory that no output may reveal. Needs nvcc 13.0.
set -euo pipefail
cd "$(dirname "$0")"
parent=/tmp/home-of-alice
mkdir "$parent"
trap 'rm -rf "$parent"' EXIT
mkdir -p "$parent/project/src"
cp scale.cu "$parent/project/src"
for step_count in 1 9; do
  nvcc -fatbin -lineinfo -arch=sm_80 -DSTEP_COUNT=$step_count "$parent/project/src/scale.cu" \
    -o steps-$step_count.fatbin
done
