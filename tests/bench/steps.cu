// Workloads in C++. For each line of input, runs that many steps and prints their mean time.
// usage: steps launches|allocations

#include <chrono>
#include <cstdio>
#include <cstring>
#include <unistd.h>

__global__ void add(float *values, float amount, int count) {
    if (threadIdx.x < count)
        values[threadIdx.x] += amount;
}

static void launches(float *values) {
    for (int i = 0; i < 1000; i++)
        add<<<1, 64>>>(values, 1, i % 64);
}

static void allocations(float *) {
    float *buffers[500];
    for (int i = 0; i < 500; i++)
        cudaMallocAsync(&buffers[i], 256 << i % 10, nullptr);
    for (int i = 0; i < 500; i++)
        cudaFreeAsync(buffers[i * 7 % 500], nullptr);
}

int main(int argc, char **argv) {
    using clock = std::chrono::steady_clock;
    auto step = argc > 1 && strcmp(argv[1], "launches") == 0 ? launches : allocations;
    float *values;
    if (cudaMalloc(&values, 64 * sizeof *values))
        return 1;
    for (int count; scanf("%d", &count) == 1; fflush(stdout)) {
        auto start = clock::now();
        for (int i = 0; i < count; i++) {
            step(values);
            if (cudaDeviceSynchronize())
                return 1;
        }
        printf("STEP %d %g\n", getpid(),
               std::chrono::duration<double>(clock::now() - start).count() / count);
    }
}
