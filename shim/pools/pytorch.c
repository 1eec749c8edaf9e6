// PyTorch's allocator tells its profiler of each block and refusal, whether or not one listens.

#include "shim/base/catalog.h"
#include "shim/pools/adapters.h"
#include "shim/pools/blocks.h"
#include "tracer/write/peek.h"

#include <string.h>

enum { DEVICE_CUDA = 1 };

struct device {
    int8_t type, index;
};

static struct {
    void (*report)(void *address, int64_t size, size_t live, size_t reserved, struct device);
    void (*report_refusal)(int64_t size, size_t live, size_t reserved, struct device);
    const struct object *autograd;
    uint64_t (*count_nodes)(void);
} real;

static const struct {
    enum activity activity;
    const char *file, *function;
} activities[] = {
    {ACTIVITY_FORWARD, "torch/nn/modules/module.py", "_call_impl"},
    {ACTIVITY_WEIGHTS, "torch/nn/modules/module.py", "_apply"},
    {ACTIVITY_WEIGHTS, "torch/nn/modules/", "__init__"},
    {ACTIVITY_WEIGHTS, "torch/serialization.py", "load"},
    {ACTIVITY_WEIGHTS, "safetensors/", "load_file"},
    {ACTIVITY_WEIGHTS, "transformers/", "from_pretrained"},
    {ACTIVITY_WEIGHTS, "transformers/core_model_loading.py", ""},
    {ACTIVITY_WEIGHTS, "diffusers/", "from_pretrained"},
    {ACTIVITY_OPTIMIZER, "torch/optim/", ""},
};

static bool is_prepared;

// Threads that race here only repeat each other.
__attribute__((noinline)) static void prepare(void) {
    for (size_t i = 0; i < sizeof activities / sizeof *activities; i++)
        CATALOG(event_activity, .activity = activities[i].activity, .file = activities[i].file,
                .function = activities[i].function);
    blocks_prepare();
    __atomic_store_n(&is_prepared, true, __ATOMIC_RELEASE);
}

// An operation makes its node of autograd's graph just before it allocates its result.
static bool has_new_node(void) {
    static THREAD_LOCAL uint64_t seen;
    uint64_t before = seen;
    if (real.count_nodes && real.autograd->map)
        seen = real.count_nodes();
    return seen != before;
}

// These two end in a jump, so that the recorded stack begins in PyTorch.
static void report(void *address, int64_t size, size_t live, size_t reserved,
                   struct device device) {
    real.report(address, size, live, reserved, device);
    if (device.type != DEVICE_CUDA || !address)
        return;
    if (!__atomic_load_n(&is_prepared, __ATOMIC_ACQUIRE))
        prepare();
    if (size < 0)
        blocks.give_back((uintptr_t)address);
    else
        blocks.take(POOL_PYTORCH, device.index, (uintptr_t)address, (uint64_t)size, has_new_node());
}

static void report_refusal(int64_t size, size_t live, size_t reserved, struct device device) {
    real.report_refusal(size, live, reserved, device);
    if (device.type != DEVICE_CUDA)
        return;
    if (!__atomic_load_n(&is_prepared, __ATOMIC_ACQUIRE))
        prepare();
    blocks.take(POOL_PYTORCH, device.index, 0, (uint64_t)size, has_new_node());
}

// The names spell out the parameters. They are the same from 2.0 to 2.11.
void pytorch_pool_loaded(const struct object *object) {
    static const char usage[] = "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE";
    static const char refusal[] = "_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE";
    if (strcmp(object->soname, "libtorch_cpu.so") == 0 && !real.autograd) {
        real.autograd = object;
        real.count_nodes = object_address(object, "_ZN2at15sequence_number4peekEv");
    }
    if (strcmp(object->soname, "libc10.so") != 0 || !object_address(object, usage) ||
        !object_address(object, refusal) || !object_unlock_symbols(object, true))
        return;
    object_hook(object, usage, report, &real.report);
    object_hook(object, refusal, report_refusal, &real.report_refusal);
    object_unlock_symbols(object, false);
}
