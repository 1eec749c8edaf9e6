#!/bin/bash
# Runs all tests on what setup.sh built. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."
[ -e build/venv ] || python3 -m venv --system-site-packages build/venv
build/venv/bin/python -m pip install --quiet pytest==8.4.2 perfetto==0.60.0 protobuf==7.37.1 \
    ipykernel==7.4.0
PATH="$PWD/build/venv/bin:$PATH" tests/fetch_libraries.sh
cmake --build build --parallel "$(nproc)" --target all test_programs
build/venv/bin/python -B -m pytest "$@"
