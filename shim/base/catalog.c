// The catalog is never cut, so each sort of event has a share of --max-size. Past that its events
// go to a window that keeps the newest, and whatever is still in use is described again before the
// window lets go of it. So the end of a run is always whole.

#include "shim/base/catalog.h"

#include "shim/base/environment.h"
#include "shim/base/lock.h"
#include "shim/base/settings.h"
#include "tracer/format/hash.h"
#include "tracer/format/liveness.h"
#include "tracer/format/privacy.h"
#include "tracer/format/secrets.h"
#include "tracer/write/clock.h"
#include "tracer/write/peek.h"

#include <sys/param.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

enum { MAX_TEXTS = 512, MAX_TEXT_BYTES = 4096, SEEN_ENTRIES = 1 << 16, SEEN_WAYS = 4 };
enum { CHUNKS_AN_EPOCH = 2 };

enum share { SHARE_LOADER, SHARE_STACKS, SHARE_OTHERS, SHARE_STALLS, SHARE_UNLIMITED };
// In sixteenths of the catalog's limit.
static const uint64_t share_sizes[SHARE_UNLIMITED] = {2, 6, 2, 1};

uint64_t catalog_epoch;

static struct {
    struct ring_header *header;
    bool has_begun, has_seen, has_fault, was_forked;
    pid_t parent;
    uint64_t forked_ns;
    uint64_t used[SHARE_UNLIMITED + 1];
    struct track_writer track, window;
} catalog;

static uint64_t seen[SEEN_ENTRIES];

// A forgotten key only means that something is described a second time.
bool catalog_is_new(uint64_t key) {
    uint64_t *set = &seen[(key >> 24) % (SEEN_ENTRIES / SEEN_WAYS) * SEEN_WAYS];
    size_t way = 0;
    for (uint64_t held; way < SEEN_WAYS && (held = __atomic_load_n(&set[way], __ATOMIC_RELAXED));
         way++)
        if (held == key)
            return false;
    catalog.has_seen = true;
    __atomic_store_n(&set[way < SEEN_WAYS ? way : key % SEEN_WAYS], key, __ATOMIC_RELAXED);
    return true;
}

static void forget_seen(void) {
    if (catalog.has_seen)
        memset(seen, 0, sizeof seen);
    catalog.has_seen = false;
    __atomic_add_fetch(&catalog_epoch, 2, __ATOMIC_RELAXED);
}

static void write_to_window(const struct clock_pair *now, struct event_parts parts) {
    struct track_writer *window = &catalog.window;
    if (!window->slot && track_open(window)) {
        window->slot->is_window = true;
        event_write(&catalog.track, now, EVENT(event_catalog_full, .window = window->index));
    }
    if (!window->slot)
        return;
    uint64_t chunk = window->slot->current;
    event_write(window, now, parts);
    // What the catalog itself has is not lost, so only stacks in the window need saying again.
    if (window->slot->current != chunk && chunk % CHUNKS_AN_EPOCH == 0 &&
        catalog.used[SHARE_STACKS] == UINT64_MAX)
        forget_seen();
}

// Returns whether it is there for good.
static bool write_event(enum share share, struct event_parts parts) {
    struct clock_pair now = clock_read_both();
    uint64_t limit = MIN(catalog.header->max_bytes / 4, MAX_CATALOG_BYTES);
    if (share != SHARE_UNLIMITED && catalog.used[share] > limit / 16 * share_sizes[share]) {
        catalog.used[share] = UINT64_MAX;
        write_to_window(&now, parts);
        return false;
    }
    catalog.used[share] += event_write(&catalog.track, &now, parts);
    return true;
}

void catalog_append(struct event_parts parts) {
    enum event_kind kind = parts.kind;
    enum share share = SHARE_OTHERS;
    if (kind == EVENT_SEARCH || kind == EVENT_LOADER_ERROR)
        share = SHARE_LOADER;
    else if (kind == EVENT_STACK || kind == EVENT_STACK_ORIGIN || kind == EVENT_CODE ||
             kind == EVENT_WORK_NAME || kind == EVENT_KERNEL)
        share = SHARE_STACKS;
    else if (kind == EVENT_PROGRESS || kind == EVENT_GRAPH_PROGRESS)
        share = catalog.has_fault ? SHARE_UNLIMITED : SHARE_STALLS;
    else if (kind == EVENT_EXIT || kind == EVENT_API || kind == EVENT_WORK_TRACK ||
             kind == EVENT_FAULT || kind == EVENT_CRASH || kind == EVENT_ASSERTION ||
             kind == EVENT_PROGRESS_OFF)
        share = SHARE_UNLIMITED;
    catalog.has_fault |= kind == EVENT_FAULT;
    write_event(share, parts);
}

// Static, since the program's threads may have small stacks. Used with the lock held.
static struct {
    char bytes[RECORD_MAX_BYTES - 64];
    const char *texts[MAX_TEXTS];
    size_t used, count;
    bool is_cut;
} list;

static void list_add(const char *text, const char *previous) {
    size_t room = MIN(sizeof list.bytes - list.used, MAX_TEXT_BYTES);
    list.is_cut |= list.count == MAX_TEXTS - 1 || room < LEAST_MASKED_BYTES;
    if (list.is_cut)
        return;
    list.texts[list.count++] = list.bytes + list.used;
    list.used += copy_masked(list.bytes + list.used, room, text, previous, &(bool){false}) + 1;
}

static struct event_texts list_end(void) {
    if (list.is_cut)
        list.texts[list.count++] = CUT_MARK;
    struct event_texts texts = {.items = list.texts, .count = list.count};
    list.used = list.count = list.is_cut = 0;
    return texts;
}

static void write_arguments(void) {
    static char line[4 * RECORD_MAX_BYTES];
    size_t length = read_small_file("/proc/self/cmdline", line, sizeof line);
    const char *previous = NULL;
    bool p_is_password = false;
    for (const char *at = line; at < line + length; previous = at, at += strlen(at) + 1) {
        bool is_password =
            p_is_password && (strcmp(previous, "-p") == 0 || (strncmp(at, "-p", 2) == 0 && at[2]));
        list_add(at, is_password ? "--password" : previous);
        p_is_password |= takes_password_after_p(at, strlen(at));
    }
    list.is_cut |= length == sizeof line - 1;
    catalog_append(EVENT(event_arguments, .words = list_end()));
}

static void write_environment(char *const *environment) {
    static char variable[SCRATCH_BYTES];
    struct environment_walk walk = {.next = environment};
    while (environment_next(&walk))
        if (variable_is_recorded(walk.start) &&
            peek_text((struct live_range){0}, variable, walk.variable, sizeof variable))
            list_add(variable, NULL);
    catalog_append(EVENT(event_environment, .variables = list_end()));
}

static void write_load(enum share share, struct object *object) {
    static char absolute[2 * PATH_MAX];
    const char *path = object == objects ? settings.program : object->map->l_name;
    if (*path != '/' && access(path, F_OK) == 0 && getcwd(absolute, PATH_MAX)) {
        const char *rest = path + (strncmp(path, "./", 2) == 0 ? 2 : 0);
        *(char *)mempcpy(stpcpy(absolute + strlen(absolute), "/"), rest,
                         strnlen(rest, PATH_MAX - 2)) = '\0';
        path = absolute;
    }
    // The file as it was loaded: it may have been replaced by the time that this is said again.
    struct stat status;
    if (!object->file_size && stat(path, &status) == 0) {
        object->file_size = (uint64_t)status.st_size;
        object->file_time = status.st_mtim;
    }
    object->is_in_catalog =
        write_event(object->is_gpu_library ? SHARE_OTHERS : share,
                    EVENT(event_load, .id = object->id, .bias = object->map->l_addr,
                          .start = object->start, .end = object->end,
                          .file_size = object->file_size, .file_seconds = object->file_time.tv_sec,
                          .file_nanoseconds = object->file_time.tv_nsec, .path = path,
                          .soname = object->soname));
}

struct ring_header *catalog_begin(void) {
    static char directory[PATH_MAX];
    if (catalog.has_begun)
        return catalog.header;
    catalog.has_begun = true;
    if (!(catalog.header = ring_create(&settings.ring, &catalog.track)))
        return NULL;
    struct utsname system;
    uname(&system);
    catalog_append(EVENT(
        event_process, .pid = getpid(),
        .parent_pid = catalog.was_forked ? catalog.parent : getppid(), .unix_ns = clock_unix_ns(),
        .was_forked = catalog.was_forked, .pid_namespace = pid_namespace(),
        .age_ns = catalog.was_forked ? clock_monotonic_ns() - catalog.forked_ns : 0,
        .host = system.nodename, .program = settings.program,
        .directory = getcwd(directory, PATH_MAX)));
    if (!catalog.was_forked) {
        write_arguments();
        write_environment(environ);
    }
    for (struct object *object = objects; object < objects + object_count; object++)
        if (object->map)
            write_load(SHARE_LOADER, object);
    // These files are not the first that the program has had.
    catalog.header->has_reached_main = object_count > 0;
    if (catalog.header->has_reached_main)
        catalog_append(EVENT(event_main, 0));
    return catalog.header;
}

struct ring_header *catalog_header(void) {
    return catalog.header;
}

static void reset(void) {
    forget_seen();
    catalog.header = NULL;
    catalog.has_begun = catalog.has_fault = false;
    catalog.window.slot = NULL;
    memset(catalog.used, 0, sizeof catalog.used);
    list.used = list.count = list.is_cut = 0;
}

void catalog_discard(bool is_final) {
    if (catalog.header)
        ring_discard();
    reset();
    catalog.has_begun = is_final;
}

void catalog_after_fork(pid_t parent) {
    catalog.parent = parent;
    catalog.forked_ns = clock_monotonic_ns();
    catalog.was_forked = true;
    ring_forget();
    reset();
}

// Takes the lock, unless the process is not being recorded.
static bool open_for_writing(void) {
    if (!process_lock())
        return false;
    if (catalog_begin())
        return true;
    process_unlock();
    return false;
}

void catalog_write(struct event_parts parts) {
    if (!open_for_writing())
        return;
    catalog_append(parts);
    process_unlock();
}

void catalog_add_object(struct object *object) {
    if (!open_for_writing())
        return;
    if (!object->is_in_catalog)
        write_load(SHARE_LOADER, object);
    process_unlock();
}

// If only its load were known, it would be taken for whatever comes to lie at its addresses.
void catalog_remove_object(struct object *object) {
    if (!open_for_writing())
        return;
    write_event(object->is_in_catalog ? SHARE_UNLIMITED : SHARE_LOADER,
                EVENT(event_unload, .id = object->id));
    object->map = NULL;
    process_unlock();
}

void catalog_need_object(struct object *object) {
    if (object->is_in_catalog || !catalog_is_new(hash_mix(EVENT_LOAD, object->id)) ||
        !open_for_writing())
        return;
    if (object->map && !object->is_in_catalog)
        write_load(SHARE_STACKS, object);
    process_unlock();
}

void catalog_add_environment(char *const *environment) {
    if (!open_for_writing())
        return;
    write_environment(environment);
    process_unlock();
}
