#include "shim/process.h"

#include "shim/cupti.h"
#include "shim/lttng.h"
#include "tracer/format/liveness.h"
#include "tracer/format/settings.h"
#include "tracer/record/clock.h"
#include "tracer/record/files.h"
#include "tracer/record/privacy.h"
#include "tracer/record/unattended.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <time.h>
#include <unistd.h>

enum { MAX_TEXTS = 256, MAX_TEXT_BYTES = 4096, SEEN_ENTRIES = 1 << 16, SEEN_WAYS = 4 };

bool records_all_calls;

// Copied, because programs overwrite their environment to change their title in ps.
static struct {
    char trace_directory[PATH_MAX], ring_directory[PATH_MAX], program[PATH_MAX];
    char library_directory[PATH_MAX];
    uint64_t launcher, max_bytes;
} settings;

static struct {
    pid_t pid, parent;
    bool was_forked, has_begun, is_recording, has_api, is_kept, is_exiting, has_seen, is_full;
    struct stream_writer catalog;
} process;

static uint64_t seen[SEEN_ENTRIES];
static void *lock_holder;

bool process_lock(void) {
    void *self = __builtin_thread_pointer();
    if (getpid() != process.pid || __atomic_load_n(&lock_holder, __ATOMIC_RELAXED) == self)
        return false;
    for (void *none = NULL; !__atomic_compare_exchange_n(&lock_holder, &none, self, true,
                                                         __ATOMIC_ACQUIRE, __ATOMIC_RELAXED);
         none = NULL)
        sched_yield();
    return true;
}

void process_unlock(void) {
    __atomic_store_n(&lock_holder, NULL, __ATOMIC_RELEASE);
}

static void write_event(enum event_kind kind, struct event_parts parts) {
    struct clock_pair now = clock_read_both();
    // The catalog is never cut, so it must not outgrow --max-size.
    uint64_t limit = MIN(settings.max_bytes / 8, MAX_CATALOG_BYTES / 2);
    if (process.catalog.slot->current * CHUNK_BYTES > limit * (kind == EVENT_EXCEPTION ? 2 : 1) &&
        kind != EVENT_EXIT) {
        if (!process.is_full)
            event_write(&process.catalog, EVENT_CATALOG_FULL, &now, (struct event_parts){0});
        process.is_full = true;
        return;
    }
    event_write(&process.catalog, kind, &now, parts);
}
#define WRITE(kind, ...) write_event(kind, (struct event_parts){__VA_ARGS__})

// Static, since the program's threads may have small stacks. Used with the lock held.
static struct {
    char bytes[RECORD_MAX_BYTES];
    const char *texts[MAX_TEXTS];
    size_t used, count;
} list;

static void list_add(const char *text, const char *previous) {
    if (list.count == MAX_TEXTS || list.used + MAX_TEXT_BYTES > sizeof list.bytes)
        return;
    list.texts[list.count++] = list.bytes + list.used;
    list.used += copy_masked(list.bytes + list.used, MAX_TEXT_BYTES, text, previous) + 1;
}

static void list_write(enum event_kind kind) {
    WRITE(kind, .texts = list.texts, .text_count = list.count);
    list.used = list.count = 0;
}

static void write_arguments(void) {
    static char line[RECORD_MAX_BYTES];
    long file = syscall(SYS_openat, AT_FDCWD, "/proc/self/cmdline", O_RDONLY | O_CLOEXEC);
    long length = file < 0 ? 0 : syscall(SYS_read, file, line, sizeof line - 1);
    if (file >= 0)
        syscall(SYS_close, file);
    line[length > 0 ? length : 0] = '\0';
    const char *previous = NULL;
    for (const char *at = line; at < line + length; previous = at, at += strlen(at) + 1)
        list_add(at, previous);
    list_write(EVENT_ARGUMENTS);
}

static void write_environment(char *const *environment) {
    for (; environment && *environment; environment++)
        if (variable_is_recorded(*environment))
            list_add(*environment, NULL);
    list_write(EVENT_ENVIRONMENT);
}

static void write_load(const struct object *object) {
    static char absolute[2 * PATH_MAX];
    const char *path = object == objects ? settings.program : object->map->l_name;
    if (*path != '/' && access(path, F_OK) == 0 && getcwd(absolute, PATH_MAX)) {
        const char *rest = path + (strncmp(path, "./", 2) == 0 ? 2 : 0);
        *(char *)mempcpy(stpcpy(absolute + strlen(absolute), "/"), rest,
                         strnlen(rest, PATH_MAX - 2)) = '\0';
        path = absolute;
    }
    struct stat status = {0};
    stat(path, &status);
    WRITE(EVENT_LOAD,
          NUMBERS(object->id, object->map->l_addr, object->start, object->end,
                  (uint64_t)status.st_size, (uint64_t)status.st_mtime),
          TEXTS(path, object->soname));
}

// The child of a fork begins only when it has something to record; most never do.
static bool begin(void) {
    static char directory[PATH_MAX];
    if (process.has_begun)
        return process.is_recording;
    process.has_begun = true;
    if (!ring_create(settings.trace_directory, settings.ring_directory, settings.launcher,
                     settings.max_bytes) ||
        !stream_open(&process.catalog))
        return false;
    struct utsname system;
    struct timespec now;
    uname(&system);
    clock_gettime(CLOCK_REALTIME, &now);
    WRITE(EVENT_PROCESS,
          NUMBERS((uint64_t)process.pid, (uint64_t)process.parent,
                  (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec, process.was_forked,
                  pid_namespace()),
          TEXTS(system.nodename, settings.program, getcwd(directory, PATH_MAX) ? directory : ""));
    if (process.was_forked) {
        for (size_t i = 0; i < object_count; i++)
            if (objects[i].map)
                write_load(&objects[i]);
    } else {
        write_arguments();
        write_environment(environ);
    }
    return process.is_recording = true;
}

static void find_library_directory(void) {
    const char *auditors = getenv("LD_AUDIT");
    const char *name = auditors ? strstr(auditors, "libcutrace") : NULL;
    const char *start = name ? memrchr(auditors, ':', (size_t)(name - auditors)) : NULL;
    start = start ? start + 1 : auditors;
    if (name)
        snprintf(settings.library_directory, PATH_MAX, "%.*s", (int)(name - start), start);
}

const char *process_library_directory(void) {
    return settings.library_directory;
}

bool process_configure(void) {
    const char *trace = getenv("CUTRACE_OUTPUT");
    const char *rings = getenv("CUTRACE_RINGS");
    const char *launcher = getenv("CUTRACE_LAUNCHER");
    if (!trace || !getenv("CUTRACE_RUN"))
        return false;
    strncpy(settings.trace_directory, trace, PATH_MAX - 1);
    strncpy(settings.ring_directory, rings ? rings : trace, PATH_MAX - 1);
    settings.launcher = launcher ? strtoull(launcher, NULL, 10) : 0;
    settings.max_bytes = setting_max_size(getenv("CUTRACE_MAX_SIZE"));
    if (!settings.max_bytes) {
        say("CUTRACE_MAX_SIZE is ignored: it takes a size of 16M or more, such as 4G");
        settings.max_bytes = setting_max_size(NULL);
    }
    records_all_calls = setting_is_on(getenv("CUTRACE_ALL"));
    // Where the loader is run by name, the kernel takes it for the program.
    if (getauxval(AT_BASE) == 0)
        strncpy(settings.program, program_invocation_name, PATH_MAX - 1);
    else if (readlink("/proc/self/exe", settings.program, PATH_MAX - 1) < 0)
        strcpy(settings.program, "?");
    find_library_directory();
    unattended_configure(settings.library_directory);
    cupti_is_wanted = setting_is_on(getenv("CUTRACE_KERNELS"));
    lttng_is_wanted = setting_is_on(getenv("CUTRACE_LTTNG"));
    clock_choose();
    process.pid = getpid();
    process.parent = getppid();
    // How the first process ends is how the run did.
    const char *restarted = getenv("CUTRACE_RESTARTED");
    process.is_kept = settings.launcher ? (uint64_t)process.parent == settings.launcher
                                        : restarted && strtol(restarted, NULL, 10) == process.pid;
    return begin();
}

void process_begin(void) {
    if (process.has_begun || !process_lock())
        return;
    begin();
    process_unlock();
}

bool process_open_stream(struct stream_writer *stream) {
    if (!begin())
        return false;
    if (!process.has_api) {
        process.has_api = process.is_kept = true;
        ring_store_api(api_built_in);
        WRITE(EVENT_API, NUMBERS(api_built_in->hash));
    }
    return stream_open(stream);
}

bool process_open_work_stream(struct stream_writer *stream) {
    if (!process_lock())
        return false;
    bool is_open = process_open_stream(stream);
    if (is_open)
        WRITE(EVENT_WORK_STREAM, NUMBERS(stream->index));
    process_unlock();
    return is_open;
}

void catalog_write(enum event_kind kind, struct event_parts parts) {
    if (!process_lock())
        return;
    if (begin())
        write_event(kind, parts);
    process_unlock();
}

// A forgotten key only means that something is described a second time.
bool process_is_new(uint64_t key) {
    uint64_t *set = &seen[(key >> 24) % (SEEN_ENTRIES / SEEN_WAYS) * SEEN_WAYS];
    size_t way = 0;
    for (uint64_t held; way < SEEN_WAYS && (held = __atomic_load_n(&set[way], __ATOMIC_RELAXED));
         way++)
        if (held == key)
            return false;
    process.has_seen = true;
    __atomic_store_n(&set[way < SEEN_WAYS ? way : key % SEEN_WAYS], key, __ATOMIC_RELAXED);
    return true;
}

void process_record_load(const struct object *object) {
    if (!process_lock())
        return;
    if (begin())
        write_load(object);
    process_unlock();
}

void process_record_environment(char *const *environment) {
    if (!process_lock())
        return;
    if (begin())
        write_environment(environment);
    process_unlock();
}

void process_keep(void) {
    process.is_kept = true;
}

void process_discard(void) {
    if (process.is_recording)
        ring_discard();
}

void process_record_exit(int status) {
    if (!process_lock())
        return;
    process.is_exiting = true;
    if (process.is_recording)
        WRITE(EVENT_EXIT, NUMBERS((uint64_t)status & 0xff));
    if (process.is_recording && !process.is_kept)
        ring_discard();
    process_unlock();
}

bool process_is_exiting(void) {
    return process.is_exiting;
}

void process_after_fork(void) {
    ring_forget();
    if (process.has_seen)
        memset(seen, 0, sizeof seen);
    process = (__typeof__(process)){.pid = getpid(), .parent = process.pid, .was_forked = true};
    list.used = list.count = 0;
    lock_holder = NULL;
}
