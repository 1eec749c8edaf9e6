// Every step allocates a buffer, and none is freed.

int main() {
    size_t free, total;
    cudaMemGetInfo(&free, &total);
    for (int step = 0; step < 100; step++) {
        void *buffer;
        if (cudaMalloc(&buffer, total / 50) != cudaSuccess)
            return 1;
        cudaMemset(buffer, 0, 1024);
    }
}
