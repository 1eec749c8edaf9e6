#include "tracer/read/trace.h"

#include "tracer/format/directory.h"
#include "tracer/format/liveness.h"
#include "tracer/read/endings.h"
#include "tracer/read/files.h"
#include "tracer/read/process.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

const char *base_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

void trace_add_problem(struct trace *trace, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *problem = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    static GMutex lock;
    g_mutex_lock(&lock);
    if (g_hash_table_contains(trace->known_problems, problem)) {
        g_free(problem);
    } else {
        g_hash_table_add(trace->known_problems, problem);
        g_ptr_array_add(trace->problems, problem);
    }
    g_mutex_unlock(&lock);
}

// Returns why this is not a trace, or NULL.
static char *check_version(const char *path) {
    g_autofree char *run = g_build_filename(path, RUN_FILE, NULL);
    char text[64];
    if (access(path, F_OK) != 0 || (access(run, R_OK) != 0 && errno == EACCES))
        return g_strdup_printf("cannot read %s: %s", path, strerror(errno));
    if (!g_file_test(run, G_FILE_TEST_IS_REGULAR) || !read_small_file(run, text, sizeof text) ||
        !run_file_version(text))
        return g_strdup_printf(
            "%s is not a trace, which would be a directory with cutrace's file named " RUN_FILE,
            path);
    unsigned long version = run_file_version(text);
    if (version > TRACE_VERSION)
        return g_strdup_printf("%s has trace format %lu and this cutrace reads formats up to %d; "
                               "use a newer cutrace",
                               path, version, TRACE_VERSION);
    return NULL;
}

char *trace_find_newest(const char *directory) {
    g_autoptr(GDir) entries = g_dir_open(directory, 0, NULL);
    char *newest = NULL;
    int64_t newest_ns = 0;
    for (const char *name; entries && (name = g_dir_read_name(entries));) {
        g_autofree char *run = g_build_filename(directory, name, RUN_FILE, NULL);
        struct stat status;
        char text[16];
        if (stat(run, &status) != 0 || !S_ISREG(status.st_mode) ||
            !read_small_file(run, text, sizeof text) || !run_file_version(text))
            continue;
        int64_t ns = status.st_mtim.tv_sec * 1000000000 + status.st_mtim.tv_nsec;
        if (!newest || ns > newest_ns) {
            g_free(newest);
            newest = g_path_get_dirname(run);
            newest_ns = ns;
        }
    }
    return newest;
}

static int compare_starts(const void *a, const void *b) {
    return COMPARE((*(struct process **)a)->unix_ns, (*(struct process **)b)->unix_ns);
}

static int64_t first_call_ns(const struct track *track) {
    return process_time_ns(
        track->process,
        g_array_index(track->chunks, struct chunk_location, 0).block.chunk.opened.ticks);
}

static int compare_tracks(const void *a, const void *b) {
    return COMPARE(first_call_ns(*(struct track **)a), first_call_ns(*(struct track **)b));
}

// Records move from the ring to a raw file, to a pack and to the kept file, and each is written
// before the last is deleted. Listing and opening them in that order misses none.
static GHashTable *index_files(struct trace *trace, GHashTable *only) {
    static const char *const suffixes[] = {RING_SUFFIX, RAW_SUFFIX, PACK_SUFFIX, KEPT_SUFFIX};
    GHashTable *processes = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t i = 0; i < G_N_ELEMENTS(suffixes); i++) {
        g_autoptr(GHashTable) files = files_by_stem(trace->path, suffixes[i]);
        GHashTableIter each;
        const char *stem;
        const GPtrArray *paths;
        g_hash_table_iter_init(&each, files);
        while (g_hash_table_iter_next(&each, (void **)&stem, (void **)&paths)) {
            if (only && !g_hash_table_contains(only, stem))
                continue;
            struct process *process = g_hash_table_lookup(processes, stem);
            if (!process) {
                process = g_hash_table_lookup(trace->pinned, stem);
                process = process ? process : process_new(trace, stem);
                g_hash_table_insert(processes, process->stem, process);
            }
            FOR_EACH (const char, path, paths)
                (i ? process_add_blocks : process_add_ring)(process, path);
        }
    }
    return processes;
}

static void put_away(void *data) {
    struct process *process = data;
    (g_hash_table_contains(process->trace->pinned, process->stem) ? process_empty
                                                                  : process_free)(process);
}

static void read_processes(struct trace *trace, GHashTable *only) {
    g_autoptr(GHashTable) found = index_files(trace, only);
    FOR_EACH_VALUE (struct process, process, found) {
        process_check_end(process);
        if (catalog_read(process)) {
            g_ptr_array_add(trace->processes, process);
            continue;
        }
        if (process->tracks->len > 1 || process->files->len)
            trace_add_problem(trace, "%s cannot be read: its start is missing",
                              base_name(process->stem));
        put_away(process);
    }
    g_ptr_array_sort(trace->processes, compare_starts);
}

bool processes_are_neighbours(const struct process *a, const struct process *b) {
    return a->pid_namespace == b->pid_namespace && strcmp(a->host, b->host) == 0;
}

// The innermost launcher's counts: torchrun is started by srun, and so is mpirun's daemon.
static int find_rank(const struct process *process) {
    static const char *const names[] = {"RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID"};
    guint64 rank;
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
        if (process_variable(process, names[i]) &&
            g_ascii_string_to_unsigned(process_variable(process, names[i]), 10, 0, INT_MAX, &rank,
                                       NULL))
            return (int)rank;
    return -1;
}

static void find_ranks(struct trace *trace) {
    int first_rank = -1;
    FOR_EACH (struct process, process, trace->processes) {
        process->rank = find_rank(process);
        first_rank = first_rank < 0 ? process->rank : first_rank;
        trace->has_ranks |= process->rank >= 0 && process->rank != first_rank;
        trace->has_hosts |=
            strcmp(process->host, ((struct process *)trace->processes->pdata[0])->host) != 0;
    }
}

struct trace *trace_new(const char *path) {
    struct trace *trace = g_new0(struct trace, 1);
    trace->path = g_strdup(path);
    trace->processes = g_ptr_array_new_with_free_func(put_away);
    trace->pinned =
        g_hash_table_new_full(g_str_hash, g_str_equal, NULL, (GDestroyNotify)process_free);
    trace->tracks = g_ptr_array_new();
    trace->problems = g_ptr_array_new_with_free_func(g_free);
    trace->known_problems = g_hash_table_new(g_str_hash, g_str_equal);
    trace->incidents = g_ptr_array_new_with_free_func(g_free);
    trace->survivors = g_ptr_array_new_with_free_func(g_free);
    trace->remarks = g_ptr_array_new_with_free_func(g_free);
    trace->descriptions =
        g_hash_table_new_full(hash_number, NULL, NULL, (GDestroyNotify)description_free);
    trace->facts = json_object();
    return trace;
}

static void open_processes(struct trace *trace, GHashTable *only) {
    name_read_tag(trace->path, trace->tag);
    // First, so that a run which is seen to have ended is seen whole.
    g_autoptr(GHashTable) launches = files_by_stem(trace->path, LAUNCHER_SUFFIX);
    read_processes(trace, only);
    // A pinned process keeps its times when an earlier one, which had nothing to tell, goes.
    const struct process *first = trace->processes->len ? trace->processes->pdata[0] : NULL;
    if (first)
        trace->unix_ns =
            g_hash_table_size(trace->pinned) ? MIN(trace->unix_ns, first->unix_ns) : first->unix_ns;
    FOR_EACH (struct process, process, trace->processes) {
        process->start_ns = process->unix_ns - trace->unix_ns;
        catalog_interpret(process);
        if (process->is_running)
            process->end_ns = (process->seen_alive_unix_ns ? process->seen_alive_unix_ns
                                                           : g_get_real_time() * 1000) -
                              trace->unix_ns;
        else if (!process->called_exit)
            process->end_ns = MAX(process->end_ns, process->last_seen_unix_ns - trace->unix_ns);
        if (process->stop_errno && process->stop_errno != ECANCELED)
            trace_add_problem(trace, "recording of process %d stopped early: %s", process->pid,
                              strerror(process->stop_errno));
        if (process->lost_calls)
            trace_add_problem(trace,
                              "%" G_GUINT64_FORMAT " calls of process %d were not recorded: more "
                              "threads were inside calls at once than --max-size has room for",
                              process->lost_calls, process->pid);
        if (process->packer_trouble)
            g_ptr_array_add(
                trace->remarks,
                g_strdup_printf(
                    "the packer was %s while process %d ran, which went on recording by itself",
                    process->packer_trouble == PACKER_WAS_STOPPED ? "stopped" : "killed",
                    process->pid));
        for (unsigned i = CATALOG_TRACK + 1; process->description && i < process->tracks->len; i++)
            if (((struct track *)process->tracks->pdata[i])->chunks->len &&
                process->tracks->pdata[i] != process->work_track &&
                process->tracks->pdata[i] != process->window)
                g_ptr_array_add(process->call_tracks, process->tracks->pdata[i]);
        g_ptr_array_extend(trace->tracks, process->call_tracks, NULL, NULL);
    }
    g_ptr_array_sort(trace->tracks, compare_tracks);
    for (unsigned i = 0; i < trace->tracks->len; i++)
        ((struct track *)trace->tracks->pdata[i])->number = i + 1;
    endings_read(trace, launches, !only);
    find_ranks(trace);
}

char *trace_wake(struct trace *trace, GHashTable *stems) {
    char *error = check_version(trace->path);
    if (!error)
        open_processes(trace, stems);
    return error;
}

void trace_pin(struct process *process) {
    if (!g_hash_table_contains(process->trace->pinned, process->stem))
        g_hash_table_insert(process->trace->pinned, process->stem, process);
}

void trace_rest(struct trace *trace) {
    GPtrArray *lists[] = {trace->processes, trace->tracks,    trace->problems,
                          trace->incidents, trace->survivors, trace->remarks};
    g_hash_table_remove_all(trace->known_problems);
    for (size_t i = 0; i < G_N_ELEMENTS(lists); i++)
        g_ptr_array_set_size(lists[i], 0);
    // One that could not be read may have been half written.
    FOR_EACH_VALUE (const struct description, description, trace->descriptions)
        if (!description)
            g_hash_table_iter_steal(&description_at);
    json_object_clear(trace->facts);
    trace->has_unrecorded = trace->has_ranks = trace->has_hosts = false;
    trace->has_ended = trace->has_failed = false;
    trace->chunks_read = 0;
}

struct trace *trace_open(const char *path, char **error) {
    struct trace *trace = trace_new(path);
    if ((*error = trace_wake(trace, NULL)))
        g_clear_pointer(&trace, trace_close);
    return trace;
}

struct trace *trace_open_process(const char *stem) {
    g_autofree char *path = g_strndup(stem, (size_t)(base_name(stem) - 1 - stem));
    g_autoptr(GHashTable) stems = g_hash_table_new(g_str_hash, g_str_equal);
    g_hash_table_add(stems, (void *)stem);
    struct trace *trace = trace_new(path);
    open_processes(trace, stems);
    return trace;
}

void trace_close(struct trace *trace) {
    g_ptr_array_unref(trace->processes);
    g_hash_table_unref(trace->pinned);
    g_ptr_array_unref(trace->tracks);
    g_ptr_array_unref(trace->problems);
    g_hash_table_unref(trace->known_problems);
    g_ptr_array_unref(trace->incidents);
    g_ptr_array_unref(trace->survivors);
    g_ptr_array_unref(trace->remarks);
    g_hash_table_unref(trace->descriptions);
    json_decref(trace->facts);
    g_free(trace->path);
    g_free(trace);
}

bool process_has_event(const struct process *process, enum event_kind kind) {
    FOR_EACH (const struct event, event, process->events)
        if (event->kind == kind)
            return true;
    return false;
}

const char *process_variable(const struct process *process, const char *name) {
    size_t length = strlen(name);
    for (size_t i = 0; i < process->environment.count; i++) {
        const char *variable = texts_at(process->environment, i);
        if (strncmp(variable, name, length) == 0 && variable[length] == '=')
            return variable + length + 1;
    }
    return NULL;
}

const struct library *process_library_at(const struct process *process, uint64_t address,
                                         int64_t time_ns) {
    // They are in the order of their loading.
    guint loaded = 0;
    for (guint end = process->libraries->len; loaded < end;) {
        guint middle = (loaded + end) / 2;
        if (((const struct library *)process->libraries->pdata[middle])->loaded_ns <= time_ns)
            loaded = middle + 1;
        else
            end = middle;
    }
    for (const struct library *library = loaded ? process->libraries->pdata[loaded - 1] : NULL;
         library; library = library->previous)
        if (address >= library->start && address < library->end && time_ns <= library->unloaded_ns)
            return library;
    return NULL;
}

const struct library *process_library_named(const struct process *process, const char *prefix) {
    const struct library *found = NULL;
    FOR_EACH (const struct library, library, process->libraries)
        if (g_str_has_prefix(base_name(library->path), prefix))
            found = library;
    return found;
}

struct event_device process_device(const struct process *process, int ordinal) {
    FOR_EACH (const struct event, device, process->devices)
        if (read_event_device(device).ordinal == (uint64_t)ordinal)
            return read_event_device(device);
    return read_event_device(NULL);
}

struct event_kernel process_kernel(const struct process *process, uint64_t handle,
                                   int64_t time_ns) {
    const GPtrArray *events = g_hash_table_lookup(process->kernels, KEY(handle));
    guint low = 0;
    for (guint high = events ? events->len : 0; low + 1 < high;) {
        guint middle = (low + high) / 2;
        *(((struct event *)events->pdata[middle])->time_ns <= time_ns ? &low : &high) = middle;
    }
    return read_event_kernel(events ? events->pdata[low] : NULL);
}
