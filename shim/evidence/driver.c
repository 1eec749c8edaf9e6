#include "shim/evidence/driver.h"

#include "shim/base/catalog.h"
#include "shim/intercept/binding.h"

struct driver driver;

static unsigned log_position;
static bool has_log_position;

// CUdevice_attribute
enum {
    MAX_THREADS = 1,
    MAX_BLOCK_X = 2,
    MAX_GRID_X = 5,
    MAX_SHARED = 8,
    MAX_REGISTERS = 12,
    MAJOR = 75,
    MINOR = 76,
    READS_HOST_MEMORY = 88,
    MAX_SHARED_OPT_IN = 97,
};

typedef int attribute_getter(int *value, int attribute, int device);

static uint64_t attribute_of(attribute_getter *get, int device, int attribute) {
    int value;
    return get(&value, attribute, device) ? 0 : (uint64_t)value;
}

static void record_devices(const struct object *object) {
    int (*get_count)(int *) = real_function(object, "cuDeviceGetCount");
    int (*get_name)(char *, int, int) = real_function(object, "cuDeviceGetName");
    int (*get_memory)(uint64_t *, int) = real_function(object, "cuDeviceTotalMem_v2");
    attribute_getter *get = real_function(object, "cuDeviceGetAttribute");
    if (!get_count || !get_name || !get_memory || !get || get_count(&driver.device_count))
        return;
    for (int device = 0; device < driver.device_count; device++) {
        char name[128] = "";
        char bus_id[32] = "";

        struct event_device found = {
            .ordinal = device,
            .major = attribute_of(get, device, MAJOR),
            .minor = attribute_of(get, device, MINOR),
            .max_threads = attribute_of(get, device, MAX_THREADS),
            .max_shared = attribute_of(get, device, MAX_SHARED),
            .max_shared_opt_in = attribute_of(get, device, MAX_SHARED_OPT_IN),
            .max_registers = attribute_of(get, device, MAX_REGISTERS),
            .reads_host_memory = attribute_of(get, device, READS_HOST_MEMORY),
            .name = name,
            .bus_id = bus_id,
        };
        for (int side = 0; side < 3; side++) {
            found.max_block[side] = attribute_of(get, device, MAX_BLOCK_X + side);
            found.max_grid[side] = attribute_of(get, device, MAX_GRID_X + side);
        }
        get_name(name, sizeof name, device);
        if (driver.bus_id)
            driver.bus_id(bus_id, sizeof bus_id, device);
        get_memory(&found.memory, device);
        catalog_write(parts_of_event_device(&found));
    }
}

static bool is_on_device(uint64_t address) {
    enum { MEMORY_TYPE = 2, IS_MANAGED = 8, TYPE_DEVICE = 2 };
    uint64_t type = 0;
    uint64_t is_managed = 0;
    // Unlike the question for one attribute, this does not fail for ordinary memory.
    return driver.pointer_attributes &&
           driver.pointer_attributes(2, (int[]){MEMORY_TYPE, IS_MANAGED},
                                     (void *[]){&type, &is_managed}, address) == 0 &&
           (type == TYPE_DEVICE || is_managed);
}

void driver_unloaded(const struct object *object) {
    if (driver.object == object)
        driver = (struct driver){0};
}

void driver_initialised(const struct object *object) {
    static const struct object *known;
    if (__atomic_exchange_n(&known, object, __ATOMIC_ACQ_REL) == object)
        return;
    driver = (struct driver){
        .object = object,
        .current_device = real_function(object, "cuCtxGetDevice"),
        .current_context = real_function(object, "cuCtxGetCurrent"),
        .memory_info = real_function(object, "cuMemGetInfo_v2"),
        .bus_id = real_function(object, "cuDeviceGetPCIBusId"),
        .pointer_attributes = real_function(object, "cuPointerGetAttributes"),
        .log_position = real_function(object, "cuLogsCurrent"),
        .log_read = real_function(object, "cuLogsDumpToMemory"),
        .kernel_name = {real_function(object, "cuFuncGetName"),
                        real_function(object, "cuKernelGetName")},
        .kernel_parameter = {real_function(object, "cuFuncGetParamInfo"),
                             real_function(object, "cuKernelGetParamInfo")},
        .kernel_attribute = {real_function(object, "cuFuncGetAttribute"),
                             real_function(object, "cuKernelGetAttribute")},
    };
    record_is_on_device = is_on_device;
    record_devices(object);
}

int driver_current_device(void) {
    // Asking for the device without a context would be an error, which the driver logs.
    void *context = NULL;
    int device;
    if (!driver.current_context || driver.current_context(&context) || !context ||
        !driver.current_device || driver.current_device(&device))
        return -1;
    return device;
}

void driver_log_skip(void) {
    if (driver.log_position)
        has_log_position = driver.log_position(&log_position, 0) == 0;
}

void driver_log_note(struct thread *thread) {
    enum { TAIL_BYTES = 2048 };
    char *text = (char *)thread->scratch;
    size_t length = sizeof thread->scratch - 1;
    unsigned position = log_position;
    if (!driver.log_read || driver.log_read(has_log_position ? &position : NULL, text, &length, 0))
        length = 0;
    text[length < sizeof thread->scratch ? length : 0] = '\0';
    length = strlen(text);
    if (length)
        NOTE(&thread->track, note_driver_log,
             .text = text + (length > TAIL_BYTES ? length - TAIL_BYTES : 0));
    driver_log_skip();
}
