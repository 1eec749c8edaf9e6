// Stands in for libcuda.so.1 on a machine with two GPUs, whose one kernel always faults. It tests
// the rule about another GPU's memory, and proves nothing about the real driver.

#include <stddef.h>
#include <stdint.h>

enum { INVALID_VALUE = 1, INVALID_CONTEXT = 201, ILLEGAL_ADDRESS = 700 };

static int devices[] = {0, 1};
static int *current;

#define SUCCEEDS(name)                                                                             \
    int name(void) {                                                                               \
        return 0;                                                                                  \
    }
SUCCEEDS(cuInit)
SUCCEEDS(cuDeviceGetName)
SUCCEEDS(cuDeviceTotalMem_v2)
SUCCEEDS(cuCtxEnablePeerAccess)
SUCCEEDS(cuLaunchKernel)

#define ANSWERS(name, type, value)                                                                 \
    int name(type *answer) {                                                                       \
        *answer = value;                                                                           \
        return 0;                                                                                  \
    }
ANSWERS(cuDeviceGetCount, int, 2)
ANSWERS(cuDeviceGetAttribute, int, 0)
ANSWERS(cuCtxGetCurrent, int *, current)
ANSWERS(cuCtxGetDevice, int, *current)
ANSWERS(cuMemAlloc_v2, uint64_t, 0x700000000000)
ANSWERS(cuKernelGetName, const char *, "_Z4fillPf")

int cuDevicePrimaryCtxRetain(int **context, int device) {
    *context = &devices[device];
    return 0;
}

int cuCtxSetCurrent(int *context) {
    current = context;
    return 0;
}

int cuKernelGetParamInfo(void *kernel, size_t index, size_t *offset, size_t *size) {
    *offset = 0;
    *size = sizeof kernel;
    return index ? INVALID_VALUE : 0;
}

int cuCtxGetFlags(void) {
    return current ? 0 : INVALID_CONTEXT;
}

int cuCtxSynchronize(void) {
    return ILLEGAL_ADDRESS;
}
