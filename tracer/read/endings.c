#include "tracer/read/endings.h"

#include "tracer/format/incident.h"
#include "tracer/format/liveness.h"
#include "tracer/read/files.h"
#include "tracer/read/resources.h"

#include <sys/wait.h>
#include <unistd.h>

static char *process_key(const char *host, uint64_t pid_namespace, pid_t pid) {
    return g_strdup_printf("%d %" G_GUINT64_FORMAT " %s", pid, pid_namespace, host);
}

// Returns each pid's last process.
static GHashTable *relate_processes(struct trace *trace) {
    GHashTable *latest = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    FOR_EACH (struct process, process, trace->processes) {
        g_autofree char *parent =
            process_key(process->host, process->pid_namespace, process->parent_pid);
        char *key = process_key(process->host, process->pid_namespace, process->pid);
        struct process *before = g_hash_table_lookup(latest, key);
        if (before && !before->called_exit && !process->was_forked) {
            before->was_replaced = true;
            before->is_running = false;
        }
        process->forked_from = process->was_forked ? g_hash_table_lookup(latest, parent) : NULL;
        if (process->forked_from) {
            process->arguments = process->forked_from->arguments;
            if (!process->environment.count)
                process->environment = process->forked_from->environment;
        }
        g_hash_table_insert(latest, key, process);
    }
    return latest;
}

static void set_end(struct process *process, int status, int signal, int64_t unix_ns) {
    // The end is that of a program which took its place, and left no records.
    if (process->was_replaced)
        return;
    process->was_seen_ending = true;
    process->status = status;
    process->signal = signal;
    process->end_ns = MAX(unix_ns, process->trace->unix_ns) - process->trace->unix_ns;
}

static json_int_t integer_of(const json_t *object, const char *key) {
    return json_integer_value(json_object_get(object, key));
}

static void check_stems(struct trace *trace, const json_t *listed, GHashTable *stems) {
    for (size_t i = 0; i < json_array_size(listed); i++) {
        const char *stem = json_string_value(json_array_get(listed, i));
        if (stem && !g_hash_table_contains(stems, stem))
            trace_add_problem(trace, "the files of %s are missing", stem);
    }
}

static void add_survivors(struct trace *trace, const json_t *launch, GHashTable *latest) {
    const json_t *survivors = json_object_get(launch, "survivors");
    const char *boot_id = json_string_value(json_object_get(launch, "boot_id"));
    struct ring_header identity = {.pid_namespace = (uint64_t)integer_of(launch, "pid_namespace")};
    g_strlcpy(identity.boot_id, boot_id ? boot_id : "", sizeof identity.boot_id);
    for (size_t i = 0; i < json_array_size(survivors); i++) {
        const json_t *entry = json_array_get(survivors, i);
        const char *name = json_string_value(json_object_get(entry, "name"));
        identity.pid = (uint64_t)integer_of(entry, "pid");
        identity.start_ticks = (uint64_t)integer_of(entry, "start_ticks");
        g_autofree char *key = process_key(json_string_value(json_object_get(launch, "host")),
                                           identity.pid_namespace, (pid_t)identity.pid);
        const struct process *known = g_hash_table_lookup(latest, key);
        if (!name || (known && known->is_running) || liveness_of(&identity) != PROCESS_RUNS)
            continue;
        struct survivor *survivor = g_malloc(sizeof *survivor + strlen(name) + 1);
        survivor->pid = (pid_t)identity.pid;
        memcpy(survivor->name, name, strlen(name) + 1);
        g_ptr_array_add(trace->survivors, survivor);
    }
}

// `stems` has those of the trace's processes, or is NULL.
static void read_launch(struct trace *trace, const char *path, GHashTable *latest,
                        GHashTable *stems) {
    int file = open_for_reading(path);
    FILE *buffered = file < 0 ? NULL : fdopen(file, "r");
    json_auto_t *launch = buffered ? json_loadf(buffered, 0, NULL) : NULL;
    const char *host;
    int pid;
    int status;
    int signal;
    json_int_t end_unix_ns;
    json_t *facts = NULL;
    if (buffered)
        fclose(buffered);
    if (json_unpack(launch, "{ss si si si sI s?o}", "host", &host, "pid", &pid, "status", &status,
                    "signal", &signal, "end_unix_ns", &end_unix_ns, "facts", &facts) != 0) {
        trace_add_problem(trace, "%s is damaged", base_name(path));
        return;
    }
    json_object_update_recursive(trace->facts, facts);
    trace->has_ended = true;
    trace->has_failed |= status != 0;
    g_autofree char *key = process_key(host, (uint64_t)integer_of(launch, "pid_namespace"), pid);
    struct process *process = g_hash_table_lookup(latest, key);
    if (stems)
        check_stems(trace, json_object_get(launch, "stems"), stems);
    if (stems && !process && !json_object_get(launch, "stems"))
        trace_add_problem(trace, "the files of process %d are missing, or it was not traced", pid);
    if (stems || process)
        add_survivors(trace, launch, latest);
    if (!process)
        return;
    process->is_root = true;
    process->was_replaced = false;
    set_end(process, status, signal, end_unix_ns);
    if (!process->processor_ns)
        process->processor_ns = (uint64_t)integer_of(launch, "processor_ns");
}

// The last process before the incident that had its pid; or NULL.
static struct process *process_of(const struct trace *trace, GHashTable *by_prefix,
                                  const char *stem, const struct incident *incident) {
    const GPtrArray *candidates = g_hash_table_lookup(by_prefix, stem);
    struct process *found = NULL;
    for (guint i = 0; candidates && i < candidates->len; i++) {
        struct process *process = candidates->pdata[i];
        if (process->pid_namespace == incident->pid_namespace &&
            (uint64_t)(trace->unix_ns + process->start_ns) <= incident->unix_ns)
            found = process;
    }
    return found;
}

// An incident's stem is that of its process, up to the end of the tag.
static GHashTable *index_by_prefix(const struct trace *trace) {
    GHashTable *by_prefix =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_ptr_array_unref);
    FOR_EACH (struct process, process, trace->processes) {
        size_t length = (size_t)(strrchr(process->stem, '-') + 1 - process->stem);
        g_autofree char *prefix = g_strndup(process->stem, length + strlen(trace->tag));
        if (!g_hash_table_contains(by_prefix, prefix))
            g_hash_table_insert(by_prefix, g_strdup(prefix), g_ptr_array_new());
        g_ptr_array_add(g_hash_table_lookup(by_prefix, prefix), process);
    }
    return by_prefix;
}

static void add_incident(struct trace *trace, struct incident incident) {
    size_t length = strlen(incident.program) - strlen(INCIDENT_SUFFIX);
    struct incident *kept = g_malloc0(sizeof *kept + length + 1);
    incident.program = memcpy(kept + 1, incident.program, length);
    *kept = incident;
    g_ptr_array_add(trace->incidents, kept);
}

static int compare_incidents(const void *a, const void *b) {
    return strcmp((*(struct incident **)a)->program, (*(struct incident **)b)->program);
}

static void read_incidents(struct trace *trace) {
    g_autoptr(GHashTable) files = files_by_stem(trace->path, INCIDENT_SUFFIX);
    g_autoptr(GHashTable) by_prefix = index_by_prefix(trace);
    GHashTableIter each;
    const char *stem;
    const GPtrArray *paths;
    struct incident incident;
    g_hash_table_iter_init(&each, files);
    while (g_hash_table_iter_next(&each, (void **)&stem, (void **)&paths)) {
        FOR_EACH (const char, path, paths) {
            if (!incident_parse(base_name(path), &incident))
                continue;
            struct process *process = process_of(trace, by_prefix, stem, &incident);
            int signal = WIFSIGNALED(incident.number) ? WTERMSIG(incident.number) : 0;
            trace->has_unrecorded |= incident.kind == INCIDENT_UNRECORDED;
            if (incident.kind == INCIDENT_UNRECORDED)
                trace_add_problem(trace,
                                  "recording stopped early, or never began, in some "
                                  "processes: %s",
                                  strerror(incident.number));
            else if (incident.kind == INCIDENT_ENDED && process && !process->was_replaced)
                set_end(process, signal ? 128 + signal : WEXITSTATUS(incident.number), signal,
                        (int64_t)(incident.unix_ns & INT64_MAX / 2));
            else
                add_incident(trace, incident);
        }
    }
    g_ptr_array_sort(trace->incidents, compare_incidents);
}

void endings_read(struct trace *trace, GHashTable *launches, bool is_whole) {
    g_autoptr(GHashTable) latest = relate_processes(trace);
    g_autoptr(GHashTable) stems = g_hash_table_new(g_str_hash, g_str_equal);
    FOR_EACH (const struct process, process, trace->processes)
        g_hash_table_add(stems, (void *)base_name(process->stem));
    read_incidents(trace);
    FOR_EACH_VALUE (const GPtrArray, paths, launches)
        FOR_EACH (const char, launch, paths)
            read_launch(trace, launch, latest, is_whole ? stems : NULL);
}
