#!/bin/sh
# A Python module whose library is on disk, and off the search path. Needs no GPU.
set -e
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
mkdir -p "$work/toolkit/lib64"
echo 'int curandGetVersion(void) { return 0; }' |
    cc -shared -xc - -Wl,-soname,libcurand.so.8.0 -o "$work/toolkit/lib64/libcurand.so.8.0"
echo 'int curandGetVersion(void); int sample(void) { return curandGetVersion(); }' |
    cc -shared -fPIC -xc - -xnone "$work/toolkit/lib64/libcurand.so.8.0" -o "$work/sampler.so"
export CUDA_HOME="$work/toolkit"
cutrace python3 -c 'import ctypes, sys; ctypes.CDLL(sys.argv[1])' "$work/sampler.so"
