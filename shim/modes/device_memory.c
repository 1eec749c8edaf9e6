#include "shim/modes/device_memory.h"

#include "shim/base/catalog.h"
#include "shim/evidence/driver.h"
#include "shim/modes/live_blocks.h"
#include "tracer/format/hash.h"

#include <sys/mman.h>
#include <sys/param.h>

enum { MAX_WINDOW_BYTES = 256 << 20, MAX_PAGES = MAX_WINDOW_BYTES / CAPTURE_PAGE_BYTES + 1 };

uint64_t device_memory_budget = 1 << 30;
uint64_t device_memory_reserve;
static bool is_spent;

struct device_copy {
    uint64_t address, size;
    uint64_t pages[MAX_PAGES];
    uint8_t bytes[];
};

#define DRIVER(name, ...)                                                                          \
    ((int (*)(uint64_t, uint64_t, uint64_t))real_function(driver.object, name))(__VA_ARGS__)

bool device_memory_wait(void) {
    return DRIVER("cuCtxSynchronize", 0, 0, 0) == 0;
}

uint64_t device_memory_window(uint64_t address) {
    enum { LOWEST_ADDRESS = 1 << 24 };
    uint64_t end = address + live_blocks_room(address);
    if (end != address)
        return MIN(end - address, MAX_WINDOW_BYTES);
    uint64_t base;
    uint64_t size;
    // Virtual memory is mapped in pieces, and a buffer may lie across several.
    while (end >= LOWEST_ADDRESS && end - address < MAX_WINDOW_BYTES &&
           DRIVER("cuMemGetAddressRange_v2", (uintptr_t)&base, (uintptr_t)&size, end) == 0) {
        uint64_t handle;
        if (end != address &&
            DRIVER("cuMemRetainAllocationHandle", (uintptr_t)&handle, end, 0) != 0)
            break;
        if (end != address)
            DRIVER("cuMemRelease", handle, 0, 0);
        end = base + size;
    }
    return MIN(end - address, MAX_WINDOW_BYTES);
}

static uint64_t hash_bytes(const uint8_t *bytes, size_t size) {
    uint64_t lanes[4] = {size, 1, 2, 3};
    size_t at = 0;
    for (; at + sizeof lanes <= size; at += sizeof lanes)
        for (size_t i = 0; i < 4; i++)
            lanes[i] = hash_mix(lanes[i], (uint64_t)api_read_integer(bytes + at + 8 * i, 8, false));
    for (; at < size; at++)
        lanes[0] = hash_mix(lanes[0], bytes[at]);
    return hash_mix(hash_mix(hash_mix(hash_mix(1, lanes[0]), lanes[1]), lanes[2]), lanes[3]) | 1;
}

bool device_memory_is_spent(void) {
    return is_spent;
}

uint64_t device_memory_store(const void *bytes, size_t size, bool may_use_reserve) {
    static uint64_t spent;
    uint64_t most = device_memory_budget - (may_use_reserve ? 0 : device_memory_reserve);
    if (is_spent && !may_use_reserve)
        return 0;
    if (__atomic_load_n(&spent, __ATOMIC_RELAXED) + size <= most) {
        uint64_t id = hash_bytes(bytes, size);
        if (!catalog_is_new(id) ||
            (__atomic_add_fetch(&spent, size, __ATOMIC_RELAXED) <= device_memory_budget &&
             ring_store_blob(id, bytes, size)))
            return id;
    }
    if (!__atomic_exchange_n(&is_spent, true, __ATOMIC_RELAXED))
        CATALOG(event_capture_full, .budget = device_memory_budget);
    return 0;
}

bool device_memory_read(void *to, uint64_t address, size_t size) {
    return DRIVER("cuMemcpyDtoH_v2", (uintptr_t)to, address, size) == 0;
}

struct device_copy *device_memory_copy(uint64_t address, uint64_t size) {
    struct device_copy *copy =
        mmap(NULL, sizeof *copy + size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (copy == MAP_FAILED)
        return NULL;
    copy->address = address;
    copy->size = size;
    if (device_memory_read(copy->bytes, address, size))
        return copy;
    device_copy_free(copy);
    return NULL;
}

uint64_t device_copy_store(struct device_copy *copy, bool may_use_reserve) {
    size_t count = 0;
    if (!copy)
        return 0;
    for (uint64_t at = copy->address, end = at + copy->size, next; at < end; at = next) {
        next = MIN(end, at - at % CAPTURE_PAGE_BYTES + CAPTURE_PAGE_BYTES);
        copy->pages[count] =
            device_memory_store(copy->bytes + (at - copy->address), next - at, may_use_reserve);
        if (!copy->pages[count++])
            return 0;
    }
    return device_memory_store(copy->pages, count * sizeof *copy->pages, may_use_reserve);
}

void device_copy_free(struct device_copy *copy) {
    if (copy)
        munmap(copy, sizeof *copy + copy->size);
}

// Each thread has its own module and result, for the context that it last used.
static THREAD_LOCAL struct {
    unsigned long long context;
    uint64_t kernel, result;
} scanner;

static bool prepare_scanner(void) {
    unsigned long long context = 0;
    uint64_t module;
    if (!real_function(driver.object, "cuCtxGetId") ||
        DRIVER("cuCtxGetId", 0, (uintptr_t)&context, 0))
        return false;
    if (scanner.kernel && scanner.context == context)
        return true;
    scanner.context = context;
    scanner.kernel = 0;
    return DRIVER("cuMemAlloc_v2", (uintptr_t)&scanner.result, FLOAT_FORMATS * sizeof(kernel_size),
                  0) == 0 &&
           DRIVER("cuModuleLoadData", (uintptr_t)&module, (uintptr_t)kernels_ptx, 0) == 0 &&
           DRIVER("cuModuleGetFunction", (uintptr_t)&scanner.kernel, module, (uintptr_t) "scan") ==
               0;
}

bool device_memory_scan(uint64_t address, uint64_t size, uint64_t offsets[FLOAT_FORMATS]) {
    int (*launch)(uint64_t, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                  void *, void **, void **) = real_function(driver.object, "cuLaunchKernel");
    if (!prepare_scanner())
        return false;
    struct scan job = {address, size, scanner.result};
    size_t bytes = FLOAT_FORMATS * sizeof *offsets;
    return DRIVER("cuMemsetD8_v2", scanner.result, 0xff, bytes) == 0 &&
           launch(scanner.kernel, KERNEL_BLOCKS, 1, 1, KERNEL_THREADS, 1, 1, 0, NULL,
                  (void *[]){&job}, NULL) == 0 &&
           DRIVER("cuMemcpyDtoH_v2", (uintptr_t)offsets, scanner.result, bytes) == 0;
}
