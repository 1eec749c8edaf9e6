// Filled from a seed with numbers that are finite in every format, and followed by a guard.
static void *buffer(size_t size, size_t guard, cudaError_t (*allocate)(void **, size_t)) {
    char *memory;
    uint16_t *numbers = malloc(size + 2);
    for (size_t i = 0; i <= size / 2; i++)
        numbers[i] = 0x3800 | (rand() & 0x3ff);
    CHECK(allocate((void **)&memory, size + guard));
    CHECK(cudaMemcpy(memory, numbers, size, cudaMemcpyDefault));
    CHECK(cudaMemset(memory + size, 0xa5, guard));
    free(numbers);
    return memory;
}
