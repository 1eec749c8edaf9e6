// Stands in for libcuda.so.1, to test how the shim gets between a program and a library. It
// proves nothing about the real driver.

#include <errno.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

enum { INVALID_VALUE = 1, OUT_OF_MEMORY = 2, NOT_FOUND = 500, FIRST_WITH_64_BIT_SIZES = 3020 };

int cuInit(unsigned flags) {
    errno = EDOM;
    return flags ? INVALID_VALUE : 0;
}

int cuDeviceGetCount(int *count) {
    *count = 1;
    return 0;
}

int cuCtxGetDevice(int *device) {
    if ((uintptr_t)device < 65536)
        return INVALID_VALUE;
    *device = 0;
    return 0;
}

static int allocate(uint64_t *address, size_t size) {
    static uint64_t next = UINT64_C(0x700000000000);
    if (size >> 48)
        return OUT_OF_MEMORY;
    *address = __atomic_fetch_add(&next, size, __ATOMIC_RELAXED);
    return 0;
}

int cuMemAlloc_v2(uint64_t *address, size_t size) {
    return allocate(address, size);
}

int cuMemFree_v2(uint64_t address) {
    return address ? 0 : INVALID_VALUE;
}

int cuMemsetD8_v2(uint64_t address, unsigned char value, size_t count) {
    (void)address, (void)value, (void)count;
    return INVALID_VALUE;
}

// Succeeds only if the arguments on the stack arrived too.
int cuLaunchKernel(void *kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                   unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared,
                   void *stream, void **parameters, void **extra) {
    int is_whole = kernel == (void *)1 && grid_x == 2 && grid_y == 3 && grid_z == 4 &&
                   block_x == 5 && block_y == 6 && block_z == 7 && shared == 8 &&
                   stream == (void *)9 && !parameters && extra == (void **)11;
    return is_whole ? 0 : INVALID_VALUE;
}

int cuTexRefSetMipmapLevelClamp(void *texture, float least, float most) {
    return !texture && least == 0.25F && most == 1.5F ? 0 : INVALID_VALUE;
}

// Runs the function at once, so that tests can do things inside a call.
int cuLaunchHostFunc(void *stream, void (*function)(void *), void *argument) {
    (void)stream;
    function(argument);
    return 0;
}

static int synchronize(void *stream) {
    return stream ? INVALID_VALUE : 0;
}

// No release of CUDA has this one.
double cuFromTheFuture(int a, int b, int c, int d, int e, int f, int g, int h, double x) {
    return (a + b + c + d + e + f + g * h) * x;
}

int cuGetProcAddress_v2(const char *name, void **function, int version, uint64_t flags,
                        int *result) {
    (void)flags;
    (void)result;
    *function = NULL;
    if (strcmp(name, "cuMemAlloc") == 0 && version >= FIRST_WITH_64_BIT_SIZES)
        *function = (void *)allocate;
    else if (strcmp(name, "cuStreamSynchronize") == 0)
        *function = (void *)synchronize;
    else if (strcmp(name, "cuGetProcAddress") == 0)
        *function = (void *)cuGetProcAddress_v2;
    else if (strcmp(name, "cuFromTheFuture") == 0)
        *function = (void *)cuFromTheFuture;
    return *function ? 0 : NOT_FOUND;
}
