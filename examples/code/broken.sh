#!/bin/sh
# A program that was built for a Turing GPU alone, run on a later one.
set -e
nvcc -gencode arch=compute_75,code=sm_75 "$(dirname "$0")/table.cu" -o table
cutrace ./table
