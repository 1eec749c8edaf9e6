// The call failed with this many bytes free.
static void fill_card(size_t spare) {
    void *block;
    size_t left, total;
    for (size_t size = (size_t)1 << 40; size >= 512; size /= 2)
        while (!cudaMemGetInfo(&left, &total) && left >= spare + size && !cudaMalloc(&block, size))
            ;
    cudaGetLastError();
}
