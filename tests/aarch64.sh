#!/bin/bash
# Cross-compiles for AArch64 on Debian, and runs under qemu-user the tests that need only C programs.
# Arguments go to pytest. Run tests/run.sh first, for its Python environment.
set -euo pipefail
cd "$(dirname "$0")/.."
as_root=()
[ "$(id -u)" = 0 ] || as_root=(sudo)

packages=(g++-aarch64-linux-gnu qemu-user-static libstdc++6:arm64
    {lib{glib2.0,dw,elf,jansson,iberty,zstd,lzma,bz2},zlib1g}-dev:arm64)
if ! dpkg-query --status "${packages[@]}" >/dev/null 2>&1; then
    "${as_root[@]}" dpkg --add-architecture arm64
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends "${packages[@]}"
fi
cmake -S . -B build/aarch64 --toolchain "$PWD/packaging/aarch64.cmake" -DCUTRACE_WERROR=ON
cmake --build build/aarch64 --parallel "$(nproc)"

mkdir -p build/aarch64/compilers
for compiler in gcc g++; do
    ln -sf "$(command -v "aarch64-linux-gnu-$compiler")" "build/aarch64/compilers/$compiler"
done
export PATH="$PWD/build/aarch64/compilers:$PATH"

# The launcher starts programs itself, so the kernel must know the emulator. From Linux 6.7 on, a user
# namespace can have its own table of them.
register='mount -t binfmt_misc none /proc/sys/fs/binfmt_misc &&
    cat /usr/lib/binfmt.d/qemu-aarch64.conf >/proc/sys/fs/binfmt_misc/register && exec "$@"'
emulating=(unshare --user --map-root-user --mount sh -c "$register" -)
if ! "${emulating[@]}" true; then
    echo "SKIPPED: the AArch64 tests need Linux 6.7, user namespaces and binfmt_misc"
    exit
fi
"${emulating[@]}" "${PYTHON:-build/venv/bin/python}" -B -m pytest --prefix=build/aarch64 \
    -m "not host_only" tests/test_{binding,trace,stacks,fixtures,diff,report,processes}.py "$@"
