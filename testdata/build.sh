#!/usr/bin/env bash
# Rebuild every test binary. Each folder's script says which tools it needs.
set -euo pipefail
cd "$(dirname "$0")"
for script in */build.sh; do
  [[ $script == jit/* ]] && continue  # it needs a GPU; run it by itself
  echo "== $script"
  bash "$script"
done
