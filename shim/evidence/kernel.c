#include "shim/evidence/kernel.h"

#include "shim/base/cache.h"
#include "shim/base/catalog.h"
#include "shim/evidence/driver.h"

#include "shim/base/program_libc.h"
#include "tracer/format/hash.h"
#include "tracer/write/event.h"

enum { MAX_PARAMETERS = 32 };
// CUfunction_attribute
enum { MAX_THREADS = 0, STATIC_SHARED = 1, LOCAL_BYTES = 3, REGISTERS = 4, MAX_DYNAMIC_SHARED = 8 };

// A kernel's layout has two bits a parameter, for the sizes whose values are recorded.
enum parameter_class { NO_MORE, FOUR_BYTES, EIGHT_BYTES, OTHER_SIZE };

static struct cache layouts;
static uint64_t generation;

void kernels_forget(void) {
    __atomic_add_fetch(&generation, 1, __ATOMIC_RELAXED);
}

bool failed_queries_are_seen(void) {
    // The driver has read them by the time of the first launch.
    static int are_seen = -1;
    if (are_seen < 0)
        are_seen = program_has_variable("CUDA_LOG_FILE") ||
                   program_has_variable("NV_SANITIZER_INJECTION_PORT_BASE") ||
                   program_has_variable("NV_SANITIZER_INJECTION_TRANSPORT_TYPE");
    return are_seen;
}

// Finding the kind of handle and the number of parameters takes queries that fail.
int kernel_identify(void *kernel, const char **name) {
    if (!peek_probe(kernel, sizeof kernel) || failed_queries_are_seen())
        return -1;
    for (int kind = 1; kind >= 0; kind--)
        if (driver.kernel_name[kind] && driver.kernel_name[kind](name, kernel) == 0 && *name)
            return kind;
    return -1;
}

static uint64_t key_of(void *kernel) {
    return hash_mix(generation << 48, (uintptr_t)kernel) | 1;
}

const char *kernel_name(void *kernel) {
    const char *name = NULL;
    if (kernel_identify(kernel, &name) < 0)
        return NULL;
    if (catalog_is_new(key_of(kernel)))
        CATALOG(event_kernel, .handle = (uintptr_t)kernel, .name = name);
    return name;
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
    if (kind >= 0 && kernel_name(kernel))
        NOTE(&thread->track, note_kernel, .parameter_sizes = sizes, .parameter_sizes_count = count,
             .name = name);
    driver_log_skip();
    if (!was_quiet)
        thread_end_quiet(thread);
    return layout;
}

__attribute__((noinline)) static uint64_t shared_layout(struct thread *thread, void *kernel,
                                                        uint64_t key) {
    uint64_t layout;
    if (!cache_find(&layouts, key, &layout))
        cache_put(&layouts, key, layout = describe(thread, kernel));
    return layout;
}

static uint64_t layout_of(struct thread *thread, void *kernel) {
    uint64_t key = key_of(kernel);
    __typeof__(*thread->recent_kernels) *recent =
        &thread->recent_kernels[(key >> 8) % RECENT_KERNELS];
    if (recent->key != key)
        *recent = (__typeof__(*recent)){key, shared_layout(thread, kernel, key)};
    return recent->layout;
}

static size_t size_in(uint64_t layout, size_t parameter) {
    uint64_t class = layout >> 2 * parameter & 3;
    return class == OTHER_SIZE ? 0 : class * 4;
}

// Launchers that are not nvcc's stubs keep the parameters on the heap. One copy takes them all.
__attribute__((noinline)) static bool gather(uint8_t *values, uint64_t layout, size_t count,
                                             void *const *pointers) {
    struct iovec parts[MAX_PARAMETERS];
    uint8_t packed[MAX_PARAMETERS * sizeof(int64_t)];
    for (size_t i = 0; i < count; i++)
        parts[i] = (struct iovec){size_in(layout, i) ? pointers[i] : NULL, size_in(layout, i)};
    if (!peek_parts(packed, parts, count))
        return false;
    const uint8_t *at = packed;
    for (size_t i = 0; i < count; at += parts[i++].iov_len)
        values = mempcpy(values, &(int64_t){api_read_integer(at, parts[i].iov_len, true)}, 8);
    return true;
}

static void note_parameters(struct thread *thread, const struct call_registers *call,
                            uint64_t layout) {
    void *const *pointers = pointer_argument(call, call->binding->parameters_param);
    void *copied[MAX_PARAMETERS];
    size_t count = layout ? (size_t)(65 - __builtin_clzll(layout)) / 2 : 0;
    struct live_range live = live_stack(call);
    // Both bits are set for a parameter whose value is not recorded.
    if (!((layout ^ layout >> 1) & UINT64_C(0x5555555555555555)))
        return;
    if (!is_live(live, pointers, count * sizeof *pointers)) {
        if (!peek(copied, pointers, count * sizeof *pointers))
            return;
        pointers = copied;
    }
    // Written in place, since this is done for every launch.
    struct event_record *note = (struct event_record *)track_reserve(&thread->track);
    uint8_t *values = (uint8_t *)(note + 1);
    size_t done = 0;
    for (size_t size;
         done < count && (!(size = size_in(layout, done)) || is_live(live, pointers[done], size));
         done++)
        memcpy(values + 8 * done, &(int64_t){api_read_integer(pointers[done], size, true)}, 8);
    if (done < count && !gather(values, layout, count, pointers))
        return;
    note->numbers = (uint16_t)count;
    note->texts = 0;
    track_commit(&thread->track, RECORD_EVENT, NOTE_PARAMETERS, values + 8 * count);
}

__attribute__((noinline)) static void note_limits(struct thread *thread, void *kernel) {
    enum { COUNT = MAX_DYNAMIC_SHARED + 1 };
    const char *name = NULL;
    int kind = kernel_identify(kernel, &name);
    int device = driver_current_device();
    if (kind < 0)
        return;
    NOTE(&thread->track, note_kernel, .name = name);
    int values[COUNT];
    for (int attribute = 0; attribute < COUNT; attribute++)
        if (device < 0 || !driver.kernel_attribute[kind] ||
            driver.kernel_attribute[kind](&values[attribute], attribute, kernel, device))
            return;
    NOTE(&thread->track, note_kernel_limits, .max_threads = values[MAX_THREADS],
         .static_shared = values[STATIC_SHARED], .max_dynamic_shared = values[MAX_DYNAMIC_SHARED],
         .registers = values[REGISTERS], .local_bytes = values[LOCAL_BYTES]);
}

void kernel_note_launch(struct thread *thread, const struct call_registers *call, int status) {
    void *kernel = pointer_argument(call, call->binding->kernel_param);
    if (status == 0) {
        uint64_t layout = layout_of(thread, kernel);
        // What a library gives its own kernels says nothing that its arguments do not.
        if (!thread->depth || thread->open[0].call->binding->is_core)
            note_parameters(thread, call, layout);
    } else if ((status == STATUS_INVALID_VALUE && pointer_argument(call, 0)) ||
               status == STATUS_OUT_OF_RESOURCES || status == STATUS_OUT_OF_MEMORY) {
        // The driver has accepted the handle: only a missing configuration is refused before that.
        driver_log_note(thread);
        note_limits(thread, kernel);
        driver_log_skip();
    }
}
