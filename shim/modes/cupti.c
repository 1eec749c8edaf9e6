// --kernels: the GPU's own times of kernels, copies and fills, from CUPTI's activity records.

#include "shim/intercept/mode.h"
#include "shim/modes/modes.h"
#include "tracer/format/settings.h"

#include "shim/base/catalog.h"
#include "shim/base/cupti_layout.h"
#include "shim/base/object.h"
#include "shim/base/process.h"
#include "shim/base/program_libc.h"

#include "tracer/format/hash.h"
#include "tracer/write/clock.h"
#include "tracer/write/files.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { BUFFER_BYTES = 512 * 1024, FLUSH_PERIOD_MS = 500, MOST_CALLBACKS = 2048 };

static struct {
    void *library;
    pid_t pid; // of the process that started it
    struct track_writer track;
    bool is_writing;
} cupti;

// All of these take integers and pointers, and return a status.
#define CUPTI(name, a, b, c, d)                                                                    \
    ((int (*)(uintptr_t, uintptr_t, uintptr_t, uintptr_t))functions[name])(                        \
        (uintptr_t)(a), (uintptr_t)(b), (uintptr_t)(c), (uintptr_t)(d))

enum {
    SUBSCRIBE,
    CALLBACK_NAME,
    ENABLE_CALLBACK,
    SET_BUFFERS,
    ENABLE,
    NEXT,
    DROPPED,
    NOW,
    FLUSH,
    PERIOD,
    FUNCTION_COUNT
};
static const char *const names[FUNCTION_COUNT] = {
    "cuptiSubscribe",
    "cuptiGetCallbackName",
    "cuptiEnableCallback",
    "cuptiActivityRegisterCallbacks",
    "cuptiActivityEnable",
    "cuptiActivityGetNextRecord",
    "cuptiActivityGetNumDroppedRecords",
    "cuptiGetTimestamp",
    "cuptiActivityFlushAll",
    "cuptiActivityFlushPeriod",
};
static void *functions[FUNCTION_COUNT];

enum { MOST_WORK_IDS = 64 };

// A thread's work that has not yet been noted, by CUPTI's numbers.
struct queued {
    uint64_t ids[MOST_WORK_IDS], last_id;
    size_t count;
};

static const struct mode mode;

static uint64_t field(const uint8_t *record, size_t offset, size_t size) {
    return (uint64_t)api_read_integer(record + offset, size, false);
}

static void on_call(void *unused, int domain, uint32_t function, const uint8_t *call) {
    (void)unused, (void)domain, (void)function;
    struct queued *queued = current_thread ? mode_state(current_thread, &mode) : NULL;
    uint64_t id = field(call, CALLBACK_correlationId, 4);
    // The runtime's call and the driver's inside it have the same number.
    if (queued && field(call, CALLBACK_callbackSite, 4) == 0 && id != queued->last_id)
        queued->ids[queued->count++ % MOST_WORK_IDS] = queued->last_id = id;
}

static void note_work(struct thread *thread, const struct call_registers *call, int status) {
    (void)call, (void)status;
    struct queued *queued = mode_state(thread, &mode);
    if (!queued || !queued->count || !thread->was_recorded)
        return;
    NOTE(&thread->track, note_work, .ids = queued->ids,
         .ids_count = queued->count < MOST_WORK_IDS ? queued->count : MOST_WORK_IDS);
    queued->count = 0;
}

static void give_buffer(void **buffer, size_t *size, size_t *most_records) {
    *buffer = mmap(NULL, BUFFER_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    *buffer = *buffer == MAP_FAILED ? NULL : *buffer;
    *size = *buffer ? BUFFER_BYTES : 0;
    *most_records = 0;
}

static uint64_t record_name(const char *name) {
    uint64_t id = hash_string(1, name) | 1;
    if (catalog_is_new(id))
        CATALOG(event_work_name, .id = id, .name = name);
    return id;
}

static void write_record(const uint8_t *record, uint64_t to_monotonic) {
    uint64_t kind = field(record, 0, 4);
    uint64_t start = field(record, AT_start, 8);
    uint64_t end = field(record, AT_end, 8);
    bool is_kernel = kind == KIND_CONCURRENT_KERNEL;
    const char *name = is_kernel ? (const char *)field(record, KERNEL_name, 8) : NULL;
    // One that had not ended has no times.
    if ((!is_kernel && kind != KIND_MEMCPY && kind != KIND_MEMCPY2 && kind != KIND_MEMSET) ||
        !start || end < start)
        return;
    uint64_t other_kind =
        kind == KIND_MEMSET ? WORK_FILL : WORK_COPY + field(record, COPY_copyKind, 1);
    NOTE(&cupti.track, note_device_work, .kind = is_kernel ? WORK_KERNEL : other_kind,
         .id = field(record,
                     is_kernel              ? KERNEL_correlationId
                     : kind == KIND_MEMCPY2 ? PEER_correlationId
                                            : COPY_correlationId,
                     4),
         .monotonic_ns = start + to_monotonic, .duration_ns = end - start,
         .device = field(record, is_kernel ? KERNEL_deviceId : COPY_deviceId, 4),
         .cuda_stream = field(record, is_kernel ? KERNEL_streamId : COPY_streamId, 4),
         .detail = is_kernel ? record_name(name ? name : "") : field(record, AT_bytes, 8));
}

// CUPTI's thread calls this, and so does one that flushes.
static void take_buffer(void *context, uint32_t stream, uint8_t *buffer, size_t size, size_t used) {
    uint64_t now = 0;
    size_t dropped = 0;
    while (__atomic_exchange_n(&cupti.is_writing, true, __ATOMIC_ACQUIRE))
        sched_yield();
    CUPTI(NOW, &now, 0, 0, 0);
    uint64_t to_monotonic = clock_monotonic_ns() - now;
    for (const uint8_t *record = NULL; used && CUPTI(NEXT, buffer, used, &record, 0) == 0;)
        write_record(record, to_monotonic);
    __atomic_store_n(&cupti.is_writing, false, __ATOMIC_RELEASE);
    if (CUPTI(DROPPED, context, stream, &dropped, 0) == 0 && dropped)
        CATALOG(event_work_dropped, .count = dropped);
    munmap(buffer, size);
}

static void flush(void) {
    enum { EVEN_IF_UNFINISHED = 1 };
    if (cupti.pid == getpid())
        CUPTI(FLUSH, EVEN_IF_UNFINISHED, 0, 0, 0);
}

static void flush_at_exit(int status, void *unused) {
    (void)status, (void)unused;
    struct thread *thread = current_thread;
    thread_begin_quiet();
    flush();
    thread_end_quiet(thread);
}

// Wheels and toolkits keep it in these places, seen from the runtime.
static void *open_beside(const char *directory, size_t length, unsigned major) {
    static const char *const places[] = {".", "../../cuda_cupti/lib", "../extras/CUPTI/lib64",
                                         "../../../extras/CUPTI/lib64"};
    static char path[PATH_MAX];
    void *library = NULL;
    for (size_t i = 0; !library && i < 2 * sizeof places / sizeof *places; i++) {
        // CUDA 11's is named by its minor release.
        snprintf(path, sizeof path, "%.*s/%s/libcupti.so.%u%s", (int)length, directory,
                 places[i / 2], major, i % 2 ? ".8" : "");
        library = access(path, R_OK) == 0 ? program_dlopen(path) : NULL;
    }
    return library;
}

static void *open_cupti(unsigned major) {
    char name[32];
    void *library = NULL;
    for (const struct object *each = objects; !library && each < objects + object_count; each++)
        if (each->map && strncmp(each->soname, "libcupti.so", strlen("libcupti.so")) == 0)
            library = program_dlopen(each->map->l_name);
    for (const struct object *each = objects; !library && each < objects + object_count; each++) {
        const char *slash = each->map && each->is_gpu_library && each->library == API_RUNTIME
                                ? strrchr(each->map->l_name, '/')
                                : NULL;
        major = slash ? each->major : major;
        if (slash)
            library = open_beside(each->map->l_name, (size_t)(slash - each->map->l_name), major);
    }
    snprintf(name, sizeof name, "libcupti.so.%u", major);
    library = library ? library : program_dlopen(name);
    const char *toolkit = "/usr/local/cuda/lib64";
    return library ? library : open_beside(toolkit, strlen(toolkit), major);
}

static bool queues_work(const char *name) {
    return strstr(name, "Launch") || strstr(name, "Memcpy") || strstr(name, "Memset");
}

// Returns what went wrong, or NULL.
static const char *begin(unsigned major) {
    void *subscriber;
    cupti.library = open_cupti(major);
    for (size_t i = 0; i < FUNCTION_COUNT; i++)
        if (!cupti.library || !(functions[i] = program_dlsym(cupti.library, names[i])))
            return "no libcupti for this CUDA was found; put its folder in LD_LIBRARY_PATH (pip "
                   "has "
                   "it as nvidia-cuda-cupti)";
    int status = CUPTI(SUBSCRIBE, &subscriber, on_call, NULL, 0);
    if (status)
        return status == ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED
                   ? "another tool holds CUPTI"
                   : "CUPTI refused; another tool may hold it, or it may not fit this driver";
    if (!process_open_work_track(&cupti.track))
        return "recording has stopped";
    const char *name;
    for (int domain = DOMAIN_DRIVER_API; domain <= DOMAIN_RUNTIME_API; domain++)
        for (uint32_t function = 1; function < MOST_CALLBACKS; function++)
            if (CUPTI(CALLBACK_NAME, domain, function, &name, 0) == 0 && queues_work(name))
                CUPTI(ENABLE_CALLBACK, true, subscriber, domain, function);
    if (CUPTI(SET_BUFFERS, give_buffer, take_buffer, 0, 0) ||
        CUPTI(ENABLE, KIND_CONCURRENT_KERNEL, 0, 0, 0) || CUPTI(ENABLE, KIND_MEMCPY, 0, 0, 0) ||
        CUPTI(ENABLE, KIND_MEMCPY2, 0, 0, 0) || CUPTI(ENABLE, KIND_MEMSET, 0, 0, 0))
        return "CUPTI would not record activity; another tool may hold it";
    CUPTI(PERIOD, FLUSH_PERIOD_MS, 0, 0, 0);
    cupti.pid = getpid();
    program_libc_at_exit(flush_at_exit);
    return NULL;
}

// `major` is the release of CUDA to go by if no runtime is loaded.
static void start(unsigned major) {
    static bool was_tried;
    const char *problem =
        !__atomic_exchange_n(&was_tried, true, __ATOMIC_RELAXED) ? begin(major) : NULL;
    if (problem) {
        say("--kernels is off in process %d, and the rest is recorded: %s", getpid(), problem);
        CATALOG(event_option_off, .option = "--kernels", .reason = problem);
    }
}

static bool concerns(const struct binding *binding) {
    return binding->flags & FUNCTION_WORKS;
}

static const struct mode mode = {sizeof(struct queued), concerns, .after = note_work,
                                 .driver_started = start, .device_faulted = flush};

void cupti_configure(void) {
    if (setting_is_on(getenv("CUTRACE_KERNELS")))
        mode_register(&mode);
}
