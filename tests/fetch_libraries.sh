#!/bin/bash
# Downloads the NVIDIA libraries that tests use without a GPU (about 4 GB), from PyPI.
set -euo pipefail
target=${NVIDIA_LIBRARIES:-$(dirname "$0")/../build/nvidia}

fetch() {
    [ "$(cat "$target/$1/fetched" 2>/dev/null)" = "$*" ] && return
    python3 -m pip install --quiet --no-deps --upgrade --target "$target/$1" "${@:2}"
    echo "$*" >"$target/$1/fetched"
}
fetch current nvidia-cuda-runtime==13.0.96 nvidia-cuda-crt==13.0.88 nvidia-cuda-nvrtc==13.0.88 \
    nvidia-cudnn-cu13==9.19.0.56 nvidia-cuda-cupti==13.0.85
fetch 12.9 nvidia-cublas-cu12==12.9.1.4 nvidia-nvjitlink-cu12==12.9.86 nvidia-cuda-runtime-cu12==12.9.79
fetch 12.1 nvidia-cublas-cu12==12.1.3.1 nvidia-nvjitlink-cu12==12.1.105 nvidia-cudnn-cu12==8.9.7.29
fetch 11.8 nvidia-cuda-runtime-cu11==11.8.89 nvidia-cublas-cu11==11.11.3.6 nvidia-cuda-nvcc-cu11==11.8.89
fetch 13.0 nvidia-cublas==13.1.0.3
fetch cupti-11 nvidia-cuda-cupti-cu11==11.8.87
fetch cupti-12 nvidia-cuda-cupti-cu12==12.9.79
fetch nvtx nvidia-nvtx==13.0.85
fetch cudnn-9.12 nvidia-cudnn-cu13==9.12.0.46
fetch nccl nvidia-nccl-cu13==2.28.9
fetch others cutensor-cu13==2.9.0 nvidia-cusparselt-cu13==0.10.0 nvidia-cufile==1.20.1.14
touch "$target/fetched"
