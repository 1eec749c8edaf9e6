static int was_overrun(const char *memory, size_t size, size_t guard) {
    unsigned char *after = malloc(guard);
    CHECK(cudaMemcpy(after, memory + size, guard, cudaMemcpyDefault));
    while (guard && after[guard - 1] == 0xa5)
        guard--;
    printf("it wrote %zu bytes past the end of a buffer of %zu\n", guard, size);
    return guard != 0;
}
