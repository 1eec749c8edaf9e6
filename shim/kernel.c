#include "shim/kernel.h"

#include "shim/driver.h"
#include "shim/process.h"
#include "shim/program_libc.h"
#include "shim/stack.h"
#include "tracer/format/directory.h"

enum { MAX_PARAMETERS = 32, KNOWN_KERNELS = 1 << 13, WAYS = 4 };

// A kernel's layout has two bits a parameter, for the sizes whose values are recorded.
enum parameter_class { NO_MORE, FOUR_BYTES, EIGHT_BYTES, OTHER_SIZE };

// `check` is the key xor the layout, so a read that races with a write finds no match.
static struct known_kernel known[KNOWN_KERNELS];
static uint64_t generation;

void kernels_forget(void) {
    __atomic_add_fetch(&generation, 1, __ATOMIC_RELAXED);
}

// Finding the kind of handle and the number of parameters takes queries that fail. Those would
// show in the driver's log file, and count as errors under compute-sanitizer and cuda-gdb.
static bool failed_queries_are_seen(void) {
    char *const *environment = program_environment();
    return environment_value(environment, "CUDA_LOG_FILE") ||
           environment_value(environment, "NV_SANITIZER_INJECTION_PORT_BASE") ||
           environment_value(environment, "NV_SANITIZER_INJECTION_TRANSPORT_TYPE");
}

int kernel_identify(void *kernel, const char **name) {
    // The driver would follow a wild handle, where the launch had refused another argument first.
    if (!readable_ask(&(struct readable){0}, (uintptr_t)kernel, sizeof kernel) ||
        failed_queries_are_seen())
        return -1;
    for (int kind = 1; kind >= 0; kind--)
        if (driver.kernel_name[kind] && driver.kernel_name[kind](name, kernel) == 0 && *name)
            return kind;
    return -1;
}

__attribute__((noinline)) static uint64_t describe(struct thread *thread, void *kernel) {
    bool was_quiet = thread_is_quiet();
    if (!was_quiet)
        thread_begin_quiet();
    const char *name = NULL;
    int kind = kernel_identify(kernel, &name);
    uint64_t sizes[MAX_PARAMETERS];
    uint64_t layout = 0;
    size_t count = 0;
    for (size_t offset; kind >= 0 && driver.kernel_parameter[kind] && count < MAX_PARAMETERS &&
                        driver.kernel_parameter[kind](kernel, count, &offset, &sizes[count]) == 0;
         count++) {
        uint64_t class = sizes[count] == 8   ? EIGHT_BYTES
                         : sizes[count] == 4 ? FOUR_BYTES
                                             : OTHER_SIZE;
        layout |= class << 2 * count;
    }
    if (kind >= 0)
        NOTE(&thread->stream, NOTE_KERNEL, .numbers = sizes, .number_count = count, TEXTS(name));
    driver_log_skip();
    if (!was_quiet)
        thread_end_quiet(thread);
    return layout;
}

__attribute__((noinline)) static uint64_t shared_layout(struct thread *thread, void *kernel,
                                                        uint64_t key) {
    struct known_kernel *set = &known[(key >> 20) % (KNOWN_KERNELS / WAYS) * WAYS];
    for (size_t way = 0; way < WAYS; way++) {
        uint64_t layout = __atomic_load_n(&set[way].layout, __ATOMIC_RELAXED);
        if ((__atomic_load_n(&set[way].check, __ATOMIC_RELAXED) ^ layout) == key)
            return layout;
    }
    uint64_t layout = describe(thread, kernel);
    memmove(set + 1, set, (WAYS - 1) * sizeof *set);
    set[0] = (struct known_kernel){key ^ layout, layout};
    return layout;
}

static uint64_t layout_of(struct thread *thread, void *kernel) {
    uint64_t key = hash_mix(generation << 48, (uintptr_t)kernel) | 1;
    struct known_kernel *recent = &thread->recent_kernels[(key >> 8) % RECENT_KERNELS];
    if (recent->check != key)
        *recent = (struct known_kernel){key, shared_layout(thread, kernel, key)};
    return recent->layout;
}

static void note_parameters(struct thread *thread, uint64_t layout, void *const *parameters) {
    // Written in place, since this is done for every launch.
    struct event_record *note = (struct event_record *)stream_reserve(&thread->stream);
    uint8_t *at = (uint8_t *)(note + 1);
    uint16_t count = 0;
    bool has_value = false;
    for (; layout && is_readable(&thread->readable, parameters + count, 8); layout >>= 2) {
        size_t size = (layout & 3) == OTHER_SIZE ? 0 : (layout & 3) * 4;
        bool is_taken = size && is_readable(&thread->readable, parameters[count], size);
        int64_t value = is_taken ? api_read_integer(parameters[count], size, true) : 0;
        at = mempcpy(at, &value, sizeof value);
        has_value |= is_taken;
        count++;
    }
    note->numbers = count;
    note->texts = 0;
    if (has_value)
        stream_commit(&thread->stream, RECORD_EVENT, NOTE_PARAMETERS, at);
}

__attribute__((noinline)) static void note_limits(struct thread *thread, void *kernel) {
    // CUfunction_attribute for each limit.
    static const int attributes[KERNEL_LIMIT_COUNT] = {
        [KERNEL_MAX_THREADS] = 0, [KERNEL_STATIC_SHARED] = 1,      [KERNEL_LOCAL_BYTES] = 3,
        [KERNEL_REGISTERS] = 4,   [KERNEL_MAX_DYNAMIC_SHARED] = 8,
    };
    const char *name = NULL;
    int kind = kernel_identify(kernel, &name);
    int device = driver_current_device();
    if (kind < 0)
        return;
    NOTE(&thread->stream, NOTE_KERNEL, TEXTS(name));
    uint64_t limits[KERNEL_LIMIT_COUNT];
    for (int limit = 0, value; limit < KERNEL_LIMIT_COUNT; limit++) {
        if (device < 0 || !driver.kernel_attribute[kind] ||
            driver.kernel_attribute[kind](&value, attributes[limit], kernel, device))
            return;
        limits[limit] = (uint64_t)value;
    }
    NOTE(&thread->stream, NOTE_KERNEL_LIMITS, .numbers = limits,
         .number_count = KERNEL_LIMIT_COUNT);
}

void kernel_note_launch(struct thread *thread, void *kernel, void *const *parameters, int status) {
    if (status == 0) {
        uint64_t layout = layout_of(thread, kernel);
        // What a library gives its own kernels says nothing that its arguments do not.
        if (!thread->depth || thread->open[0].call->binding->is_cudas_own)
            note_parameters(thread, layout, parameters);
    } else if (status == STATUS_INVALID_VALUE || status == STATUS_OUT_OF_RESOURCES ||
               status == STATUS_OUT_OF_MEMORY) {
        // After other failures the handle itself may be bad.
        driver_log_note(thread);
        note_limits(thread, kernel);
        driver_log_skip();
    }
}
