#!/bin/bash
# Builds a wheel for x86-64 with glibc 2.28 or later, into the directory given or build/dist.
# Needs what setup.sh installs, and micromamba.
set -euo pipefail
root=$(realpath "$(dirname "$0")/..")
glibc=${CONDA_PROGRAMS:-$root/build/conda}/glibc-2.28
[ -e "$glibc" ] ||
    micromamba create --quiet --yes --prefix "$glibc" --channel conda-forge sysroot_linux-64=2.28

GLIBC_SYSROOT=$glibc/x86_64-conda-linux-gnu/sysroot python3 -m pip wheel "$root" --no-deps --quiet \
    --wheel-dir "${1:-$root/build/dist}" \
    --config-settings cmake.define.CMAKE_TOOLCHAIN_FILE="$root/packaging/glibc-2.28.cmake" \
    --config-settings cmake.define.CUTRACE_DISTRIBUTE=ON \
    --config-settings wheel.tags=py3-none-manylinux_2_28_x86_64
