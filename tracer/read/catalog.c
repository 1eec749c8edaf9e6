// Turns a process's catalog of events into the tables of struct process.

#include "tracer/read/files.h"
#include "tracer/read/process.h"

#include <inttypes.h>
#include <link.h>
#include <sys/stat.h>

// Until the process's start is known, an event's `time_ns` holds the monotonic clock.
static void add_event(struct process *process, const struct record *record) {
    struct event event;
    if (!event_parse(record, &event) || event.number_count < 2)
        return;
    struct clock_pair time;
    event_copy(&event, &time, 2);
    event.time_ns = (int64_t)time.monotonic_ns;

    if (process->events->len == 0)
        process->first_clock = time;
    if (time.ticks > process->last_clock.ticks)
        process->last_clock = time;
    uint64_t track = read_event_catalog_full(&event).window;
    if (event.kind == EVENT_CATALOG_FULL && !process->window &&
        track - 1 < process->tracks->len - 1)
        process->window = process->tracks->pdata[track];
    g_ptr_array_add(process->storage, g_memdup2(&event, sizeof event));
    g_ptr_array_add(process->events, process->storage->pdata[process->storage->len - 1]);
}

static void calibrate_clock(struct process *process) {
    FOR_EACH (const struct track, track, process->tracks) {
        const GArray *chunks = track->chunks;
        const struct chunk_location *last =
            chunks->len ? &g_array_index(chunks, struct chunk_location, chunks->len - 1) : NULL;
        if (last && last->block.chunk.opened.ticks > process->last_clock.ticks)
            process->last_clock = last->block.chunk.opened;
    }
    uint64_t ticks = process->last_clock.ticks - process->first_clock.ticks;
    uint64_t ns = process->last_clock.monotonic_ns - process->first_clock.monotonic_ns;
    enum { LONGEST_TICK_NS = 1000 };
    process->ns_per_tick = ticks ? MIN((double)ns / (double)ticks, LONGEST_TICK_NS) : 1;
}

static int compare_times(const void *a, const void *b) {
    return COMPARE((*(struct event **)a)->time_ns, (*(struct event **)b)->time_ns);
}

static void read_events(struct process *process, struct track *catalog) {
    size_t bytes = 0;
    track_order_chunks(catalog);
    for (unsigned i = 0; i < catalog->chunks->len; i++) {
        const struct chunk_location *location = track_chunk(catalog, i);
        if ((bytes += location->block.chunk.used) > (size_t)2 * MAX_CATALOG_BYTES) {
            process_add_damage(process);
            process->has_partial_catalog = true;
            return;
        }
        uint8_t *at = g_malloc(location->block.chunk.used + 1);
        const uint8_t *end = at + location->block.chunk.used;
        g_ptr_array_add(process->storage, at);
        bool is_read = chunk_read(process, location, at);
        for (const struct record *record; is_read && (record = record_at(at, end));
             at += record->size)
            add_event(process, record);
        if (is_read && at != end)
            process_add_damage(process);
        process->has_partial_catalog |= at != end || location->follows_gap;
    }
}

// The files' name has the host and the pid, and the chunks have the clock.
static bool guess_identity(struct process *process) {
    char *host = g_strdup(base_name(process->stem));
    g_ptr_array_add(process->storage, host);
    char *dash = strrchr(host, '-');
    if (dash && (*dash = '\0', dash = strrchr(host, '-'))) {
        *dash = '\0';
        process->pid = (pid_t)strtol(dash + 1, NULL, 10);
    }
    process->host = host;
    process->program = process->directory = "";
    process->first_clock.ticks = UINT64_MAX;
    FOR_EACH (const struct track, track, process->tracks)
        if (track->chunks->len &&
            track_chunk(track, 0)->block.chunk.opened.ticks < process->first_clock.ticks)
            process->first_clock = track_chunk(track, 0)->block.chunk.opened;
    if (!process->events->len)
        process->last_clock = process->first_clock;
    g_autofree char *run = g_build_filename(process->trace->path, RUN_FILE, NULL);
    struct stat status = {0};
    stat(run, &status);
    process->unix_ns = (int64_t)(uint32_t)status.st_mtime * 1000000000;
    process->has_partial_catalog = true;
    return process->tracks->len > 1;
}

bool catalog_read(struct process *process) {
    process->events = g_ptr_array_new();
    process->has_partial_catalog = process_breaks_off(process);
    if (process->tracks->len == 0)
        return false;
    read_events(process, process->tracks->pdata[CATALOG_TRACK]);
    if (process->window) {
        read_events(process, process->window);
        g_ptr_array_sort(process->events, compare_times);
    }
    FOR_EACH (struct track, track, process->tracks)
        if (track->index != CATALOG_TRACK && track != process->window)
            track_order_chunks(track);
    const struct event *first = process->events->len ? process->events->pdata[0] : NULL;
    if (first && first->kind == EVENT_PROCESS) {
        struct event_process identity = read_event_process(first);
        process->pid = (pid_t)identity.pid;
        process->parent_pid = (pid_t)identity.parent_pid;
        process->unix_ns = (int64_t)(identity.unix_ns & INT64_MAX / 2);
        process->was_forked = identity.was_forked;
        process->age_ns = (int64_t)(identity.age_ns & INT64_MAX / 4);
        process->pid_namespace = identity.pid_namespace;
        process->host = identity.host;
        process->program = identity.program;
        process->directory = identity.directory;
    } else if (guess_identity(process)) {
        trace_add_problem(process->trace, "the start of %s is missing", base_name(process->stem));
    } else {
        return false;
    }
    calibrate_clock(process);
    return true;
}

static struct library *library_with_id(const struct process *process, uint64_t id) {
    return g_hash_table_lookup(process->libraries_by_id, KEY(id));
}

static struct search *last_search(const struct process *process) {
    return process->searches->len ? process->searches->pdata[process->searches->len - 1] : NULL;
}

static void add_search(struct process *process, const struct event *event) {
    struct event_search asked = read_event_search(event);
    if (asked.source != LA_SER_ORIG) {
        if (last_search(process))
            g_ptr_array_add(last_search(process)->tried, (void *)event);
        return;
    }
    struct search search = {asked.path, library_with_id(process, asked.asker), g_ptr_array_new(),
                            NULL, event->time_ns};
    g_ptr_array_add(process->searches, g_memdup2(&search, sizeof search));
}

static void add_library(struct process *process, const struct event *event) {
    // A full catalog says some again.
    struct event_load load = read_event_load(event);
    if (library_with_id(process, load.id))
        return;
    struct library *library = g_new(struct library, 1);
    *library = (struct library){load.id,
                                load.bias,
                                load.start,
                                load.end,
                                load.file_size,
                                load.file_seconds,
                                load.file_nanoseconds,
                                load.path,
                                load.soname,
                                .loaded_ns = load.time_ns,
                                .unloaded_ns = INT64_MAX};
    library->is_gpu_library = library_of_file(*library->soname ? library->soname : library->path,
                                              &library->kind, &library->major);
    library->major = library->major == NO_MAJOR ? 0 : library->major;
    struct search *search = last_search(process);
    if (search && !search->found &&
        strcmp(base_name(search->name), base_name(library->path)) == 0) {
        search->found = library;
        library->search = search;
    }
    if (process->libraries->len)
        library->previous = process->libraries->pdata[process->libraries->len - 1];
    while (library->previous && library->previous->unloaded_ns != INT64_MAX)
        library->previous = library->previous->previous;
    g_ptr_array_add(process->libraries, library);
    g_hash_table_insert(process->libraries_by_id, KEY(library->id), library);
}

static void add_version(struct process *process, struct event_version version) {
    struct library *library = library_with_id(process, version.id);
    if (!library)
        return;
    library->major = (unsigned)version.major;
    library->minor = (unsigned)version.minor;
    g_free(library->version);
    library->version =
        version.patch_count
            ? g_strdup_printf("%u.%u.%u", library->major, library->minor, (unsigned)*version.patch)
            : g_strdup_printf("%u.%u", library->major, library->minor);
}

static void load_description(struct process *process, uint64_t hash) {
    struct trace *trace = process->trace;
    g_autofree char *path = g_strdup_printf("%s/" API_PREFIX "%016" PRIx64, trace->path, hash);
    if (!g_hash_table_contains(trace->descriptions, KEY(hash)))
        g_hash_table_insert(trace->descriptions, KEY(hash), description_load(path));
    process->description = g_hash_table_lookup(trace->descriptions, KEY(hash));
    if (!process->description)
        trace_add_problem(trace, "%s is missing or damaged, so calls cannot be read",
                          base_name(path));
}

// Unless releases of cutrace are mixed, a trace has just one.
static void guess_description(struct process *process) {
    g_autoptr(GPtrArray) names = directory_names(process->trace->path);
    uint64_t hash = 0;
    unsigned count = 0;
    FOR_EACH (const char, name, names) {
        if (g_regex_match_simple("^" API_PREFIX "[0-9a-f]{16}$", name, G_REGEX_RAW, 0)) {
            hash = strtoull(name + strlen(API_PREFIX), NULL, 16);
            count++;
        }
    }
    if (count == 1)
        load_description(process, hash);
    else
        trace_add_problem(process->trace, "the calls of %s cannot be read",
                          base_name(process->stem));
}

static void add_kernel(struct process *process, struct event *event) {
    void *handle = KEY(read_event_kernel(event).handle);
    if (!g_hash_table_contains(process->kernels, handle))
        g_hash_table_insert(process->kernels, handle, g_ptr_array_new());
    g_ptr_array_add(g_hash_table_lookup(process->kernels, handle), event);
}

static void interpret(struct process *process, struct event *event) {
    switch (event->kind) {
    case EVENT_ARGUMENTS:
        process->arguments = read_event_arguments(event).words;
        break;
    case EVENT_ENVIRONMENT:
        process->environment = read_event_environment(event).variables;
        break;
    case EVENT_API:
        load_description(process, read_event_api(event).hash);
        break;
    case EVENT_SEARCH:
        add_search(process, event);
        break;
    case EVENT_LOAD:
        add_library(process, event);
        break;
    case EVENT_UNLOAD:
        if (library_with_id(process, read_event_unload(event).id))
            library_with_id(process, read_event_unload(event).id)->unloaded_ns = event->time_ns;
        break;
    case EVENT_VERSION:
        add_version(process, read_event_version(event));
        break;
    case EVENT_MAIN:
        process->reached_main = true;
        break;
    case EVENT_DEVICE:
        g_ptr_array_add(process->devices, event);
        break;
    case EVENT_STACK:
        g_hash_table_insert(process->stacks, KEY(read_event_stack(event).id), event);
        break;
    case EVENT_STACK_ORIGIN:
        g_hash_table_insert(process->stack_origins, KEY(read_event_stack_origin(event).id), event);
        break;
    case EVENT_KERNEL:
        add_kernel(process, event);
        break;
    case EVENT_PROGRESS_OFF:
        if (!read_event_progress_off(event).is_chosen)
            g_ptr_array_add(
                process->trace->remarks,
                g_strdup_printf("the GPU's progress was no longer followed in process %d: %s",
                                process->pid, read_event_progress_off(event).reason));
        break;
    case EVENT_CODE:
        g_hash_table_insert(process->codes, KEY(read_event_code(event).id), event);
        break;
    case EVENT_CATALOG_FULL:
        process->lacks_newest_events = !process->window;
        if (process->window)
            g_ptr_array_add(process->trace->remarks,
                            g_strdup_printf("process %d had so many stacks or library loads that "
                                            "only the first and the newest are described",
                                            process->pid));
        else
            trace_add_problem(process->trace,
                              "process %d had too many stacks and library loads, and the later "
                              "ones are not described",
                              process->pid);
        break;
    case EVENT_EXCEPTION:
        process->processor_ns = read_event_exception(event).processor_ns;
        // fall through
    case EVENT_QUOTED_TRACEBACK:
        g_ptr_array_add(process->exceptions, event);
        break;
    case EVENT_EXEC:
        process->was_replaced = read_event_exec(event).is_coming;
        break;
    case EVENT_OPTION_OFF:
        g_ptr_array_add(process->trace->remarks,
                        g_strdup_printf("%s was off in process %d: %s",
                                        read_event_option_off(event).option, process->pid,
                                        read_event_option_off(event).reason));
        break;
    case EVENT_WORK_TRACK:
        if (read_event_work_track(event).track - 1 < process->tracks->len - 1)
            process->work_track = process->tracks->pdata[read_event_work_track(event).track];
        break;
    case EVENT_WORK_NAME:
        g_hash_table_insert(process->work_names, KEY(read_event_work_name(event).id), event);
        break;
    case EVENT_EXIT:
        process->called_exit = true;
        process->processor_ns =
            process->processor_ns ? process->processor_ns : read_event_exit(event).processor_ns;
        process->status = (int)(read_event_exit(event).status & 0xff);
        break;
    default:
        break;
    }
}

static bool is_in_a_table(const struct event *event) {
    return event->kind == EVENT_STACK || event->kind == EVENT_CODE || event->kind == EVENT_SEARCH ||
           event->kind == EVENT_LOAD || event->kind == EVENT_UNLOAD ||
           event->kind == EVENT_WORK_NAME || event->kind == EVENT_STACK_ORIGIN ||
           event->kind == EVENT_KERNEL;
}

static void free_library(void *library) {
    g_free(((struct library *)library)->version);
    g_free(library);
}

static void free_search(void *search) {
    g_ptr_array_unref(((struct search *)search)->tried);
    g_free(search);
}

void catalog_interpret(struct process *process) {
    process->libraries = g_ptr_array_new_with_free_func(free_library);
    process->searches = g_ptr_array_new_with_free_func(free_search);
    process->libraries_by_id = g_hash_table_new(hash_number, NULL);
    process->exceptions = g_ptr_array_new();
    process->devices = g_ptr_array_new();
    process->stacks = g_hash_table_new(hash_number, NULL);
    process->work_names = g_hash_table_new(hash_number, NULL);
    process->stack_origins = g_hash_table_new(hash_number, NULL);
    process->kernels =
        g_hash_table_new_full(hash_number, NULL, NULL, (GDestroyNotify)g_ptr_array_unref);
    process->codes = g_hash_table_new(hash_number, NULL);
    process->reached_main = process->was_forked || process->has_partial_catalog;
    g_autoptr(GPtrArray) all = g_steal_pointer(&process->events);
    process->events = g_ptr_array_new();
    FOR_EACH (struct event, event, all) {
        uint64_t elapsed = (uint64_t)event->time_ns - process->first_clock.monotonic_ns;
        event->time_ns = process->start_ns + (int64_t)(elapsed & INT64_MAX / 4);
        process->end_ns = event->time_ns;
        interpret(process, event);
        if (!is_in_a_table(event))
            g_ptr_array_add(process->events, event);
    }
    process->is_running &= !process->was_replaced;
    if (!process->description && process->tracks->len > (process->window ? 2 : 1))
        guess_description(process);
}
