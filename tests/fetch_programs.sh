#!/bin/bash
# Installs from conda-forge what no distribution has and some tests need. Without it they skip.
set -euo pipefail
target=$(realpath -m "${CONDA_PROGRAMS:-$(dirname "$0")/../build/conda}")

fetch() {
    [ -e "$target/$1" ] ||
        micromamba create --quiet --yes --prefix "$target/$1" --channel conda-forge "${@:2}"
}
fetch python3.14 python=3.14
fetch python3.15 'python=3.15=*_cp315'
fetch python3.13t 'python=3.13=*_cp313t'
fetch python3.14t 'python=3.14=*_cp314t'
fetch julia julia
fetch cudnn-8.0 --no-deps cudnn=8.0.5
for version in 2.28 2.34 2.39; do
    fetch "glibc-$version" "sysroot_linux-64=$version"
done
