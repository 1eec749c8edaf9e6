#!/bin/bash
# On Debian or Ubuntu: installs what is missing, builds cutrace, and diagnoses an example.
set -euo pipefail
cd "$(dirname "$0")"

packages=(build-essential cmake pkg-config python3 python3-venv libglib2.0-dev libdw-dev libelf-dev
    libjansson-dev libiberty-dev libzstd-dev liblzma-dev libbz2-dev zlib1g-dev
    libbabeltrace2-dev liblttng-ust-dev "$@")
missing=()
for package in "${packages[@]}"; do
    [ "$(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] ||
        missing+=("$package")
done
if [ ${#missing[@]} -gt 0 ]; then
    as_root=()
    [ "$(id -u)" = 0 ] || as_root=(sudo)
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "${missing[@]}"
fi

cmake -S . -B build
cmake --build build --parallel "$(nproc)"

printf '\nAn example: Python cannot load a module.\n\n'
cd build
if PATH="$PWD/bin:$PATH" ../examples/libraries/broken.sh; then
    echo "The example should have failed." >&2
    exit 1
fi
grep -q library-missing <(bin/cutrace diagnose)
printf '\ncutrace is ready: %s\n' "$PWD/bin/cutrace"
