#include "shim/modes/device_memory.h"

#include "shim/base/catalog.h"
#include "shim/evidence/driver.h"
#include "shim/modes/live_blocks.h"
#include "tracer/format/hash.h"

#include <sys/mman.h>
#include <sys/param.h>

enum {
    MAX_WINDOW_BYTES = 256 << 20,
    STAGE_BYTES = 4 << 20,
    MAX_PAGES = MAX_WINDOW_BYTES / CAPTURE_PAGE_BYTES + 1
};

uint64_t device_memory_budget = 1 << 30;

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

uint64_t device_memory_store(const void *bytes, size_t size) {
    static uint64_t spent;
    static bool is_spent;
    uint64_t id = is_spent ? 0 : hash_bytes(bytes, size);
    if (!id || !catalog_is_new(id))
        return id;
    if (__atomic_add_fetch(&spent, size, __ATOMIC_RELAXED) <= device_memory_budget &&
        ring_store_blob(id, bytes, size))
        return id;
    is_spent = true;
    CATALOG(event_capture_full, .budget = device_memory_budget);
    return 0;
}

uint64_t device_memory_save(uint64_t address, uint64_t size) {
    struct stage {
        uint8_t bytes[STAGE_BYTES];
        uint64_t pages[MAX_PAGES];
    } *stage =
        mmap(NULL, sizeof *stage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (stage == MAP_FAILED)
        return 0;
    size_t count = 0;
    bool is_whole = true;
    for (uint64_t at = address, end = address + size; is_whole && at < end;) {
        uint64_t staged = at;
        uint64_t stage_end = MIN(end, at - at % CAPTURE_PAGE_BYTES + STAGE_BYTES);
        is_whole = DRIVER("cuMemcpyDtoH_v2", (uintptr_t)stage->bytes, at, stage_end - at) == 0;
        for (uint64_t next; is_whole && at < stage_end; at = next) {
            next = MIN(stage_end, at - at % CAPTURE_PAGE_BYTES + CAPTURE_PAGE_BYTES);
            stage->pages[count] = device_memory_store(stage->bytes + (at - staged), next - at);
            is_whole = stage->pages[count++] != 0;
        }
    }
    uint64_t list = is_whole ? device_memory_store(stage->pages, count * sizeof *stage->pages) : 0;
    munmap(stage, sizeof *stage);
    return list;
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
