// Devices, contexts and memory, in the driver and in NVML. A context is its GPU.

#include "tests/sim/sim.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MAX_ALLOCATIONS = 1 << 16, GRANULE = 512 };

struct machine sim_machine;
pthread_mutex_t sim_lock = PTHREAD_MUTEX_INITIALIZER;

static pid_t initialiser;
static _Thread_local struct gpu *current, *pushed_over;
static struct allocation {
    uint64_t address, size;
    struct gpu *gpu;
} allocations[MAX_ALLOCATIONS];
static size_t allocation_count;

struct gpu *current_gpu(void) {
    return current;
}

int gpu_status(const struct gpu *gpu) {
    return now_ns() >= gpu->noticed_ns ? gpu->fault : 0;
}

int context_status(void) {
    if (initialiser != getpid())
        return NOT_INITIALIZED;
    if (!current)
        return INVALID_CONTEXT;
    return gpu_status(current);
}

int sim_cuInit(void) {
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    if (!sim_machine.gpu_count || (visible && !*visible))
        return NO_DEVICE;
    if (initialiser && initialiser != getpid())
        return NOT_INITIALIZED;
    initialiser = getpid();
    return 0;
}

int sim_cuDriverGetVersion(int *version) {
    *version = sim_machine.version;
    return 0;
}

int sim_cuDeviceGetCount(int *count) {
    *count = sim_machine.gpu_count;
    return 0;
}

int sim_cuDeviceGet(int *device, int ordinal) {
    *device = ordinal;
    return ordinal < sim_machine.gpu_count ? 0 : INVALID_DEVICE;
}

int sim_cuDeviceGetName(char *name, int size) {
    snprintf(name, (size_t)size, "Simulated GPU");
    return 0;
}

int sim_cuDeviceGetPCIBusId(char *id, int size, int device) {
    snprintf(id, (size_t)size, "%d", device);
    return 0;
}

int sim_cuDeviceTotalMem_v2(uint64_t *bytes, int device) {
    *bytes = sim_machine.gpus[device].memory;
    return 0;
}

// An sm_90.
int sim_cuDeviceGetAttribute(int *value, unsigned attribute) {
    static const int values[] = {
        [1] = 1024, 1024,     1024,         64,       INT32_MAX,       65535,
        65535,      48 << 10, [12] = 65536, [75] = 9, [97] = 227 << 10};
    *value = attribute < sizeof values / sizeof *values ? values[attribute] : 0;
    return 0;
}

int sim_cuDevicePrimaryCtxRetain(struct gpu **context, int device) {
    *context = &sim_machine.gpus[device];
    return 0;
}

int sim_cuCtxSetCurrent(struct gpu *context) {
    current = context;
    return 0;
}

int sim_cuCtxPushCurrent_v2(struct gpu *context) {
    pushed_over = current;
    return sim_cuCtxSetCurrent(context);
}

int sim_cuCtxPopCurrent_v2(void) {
    return sim_cuCtxSetCurrent(pushed_over);
}

int sim_cuMemHostGetDevicePointer_v2(void **address, void *host) {
    *address = host;
    return 0;
}

int sim_cuCtxGetCurrent(struct gpu **context) {
    *context = current;
    return 0;
}

int sim_cuCtxGetDevice(int *device) {
    *device = current ? (int)(current - sim_machine.gpus) : -1;
    return current ? 0 : INVALID_CONTEXT;
}

static uint64_t free_bytes(const struct gpu *gpu) {
    return gpu->memory - gpu->used - gpu->others;
}

int sim_cuMemGetInfo_v2(uint64_t *free, uint64_t *total) {
    if (context_status())
        return context_status();
    *free = free_bytes(current);
    *total = current->memory;
    return 0;
}

int sim_cuMemAlloc_v2(uint64_t *address, uint64_t size) {
    static uint64_t next = UINT64_C(0x700000000000);
    if (context_status())
        return context_status();
    if (size > free_bytes(current) || allocation_count == MAX_ALLOCATIONS)
        return OUT_OF_MEMORY;
    pthread_mutex_lock(&sim_lock);
    allocations[allocation_count++] = (struct allocation){ *address = next, size, current};
    current->used += size;
    next += size + GRANULE - size % GRANULE;
    pthread_mutex_unlock(&sim_lock);
    return 0;
}

int sim_cuMemFree_v2(uint64_t address) {
    int status = context_status() ? context_status() : INVALID_VALUE;
    pthread_mutex_lock(&sim_lock);
    for (size_t i = allocation_count; status == INVALID_VALUE && i-- > 0;) {
        if (allocations[i].address == address) {
            allocations[i].gpu->used -= allocations[i].size;
            allocations[i] = allocations[--allocation_count];
            status = 0;
        }
    }
    pthread_mutex_unlock(&sim_lock);
    return status;
}

int sim_cuMemsetD8_v2(uint64_t address, unsigned char value, uint64_t count) {
    (void)value;
    for (size_t i = 0; i < allocation_count; i++)
        if (address >= allocations[i].address &&
            address + count <= allocations[i].address + allocations[i].size)
            return context_status();
    return INVALID_VALUE;
}

int sim_nvmlDeviceGetHandleByPciBusId_v2(const char *id, struct gpu **gpu) {
    *gpu = &sim_machine.gpus[strtoul(id, NULL, 10)];
    return 0;
}

int sim_nvmlDeviceGetMemoryInfo(const struct gpu *gpu, uint64_t memory[3]) {
    memcpy(memory, (uint64_t[]){gpu->memory, free_bytes(gpu), gpu->used + gpu->others},
           3 * sizeof *memory);
    return 0;
}

int sim_nvmlDeviceGetComputeRunningProcesses_v2(const struct gpu *gpu, unsigned *count,
                                                uint64_t processes[][3]) {
    const uint64_t all[][3] = {{(uint64_t)getpid(), gpu->used}, {1, gpu->others}};
    *count = gpu->others ? 2 : 1;
    memcpy(processes, all, sizeof all);
    return 0;
}

int sim_nvmlDeviceGetGraphicsRunningProcesses_v2(const struct gpu *gpu, unsigned *count) {
    (void)gpu;
    *count = 0;
    return 0;
}
