// A trace, opened: its processes and all that their catalogs say. Calls are read with cursor.h.
#pragma once

#include "tracer/format/names.h"
#include "tracer/read/description.h"
#include "tracer/read/each.h"
#include "tracer/read/event.h"

#include <jansson.h>
#include <sys/types.h>

// Where one chunk is: in memory if it was copied from a ring, and otherwise in a file.
struct chunk_location {
    struct block_header block;
    uint8_t *bytes;
    off_t offset;
    unsigned file; // among the process's
    bool follows_gap, is_skipped;
};

struct block_file {
    char *path;
    int descriptor; // or -1 if it is opened for each read
};

struct track {
    struct process *process;
    unsigned number;         // in the trace; the first half of a call's id
    GArray *chunks;          // of struct chunk_location, in order
    unsigned index;          // in its process's files
    uint64_t first_sequence; // of the chunks after the cut
    uint64_t cut;            // of the calls up to this one, --max-size has left only the kept ones
};

static inline struct chunk_location *track_chunk(const struct track *track, unsigned index) {
    return &g_array_index(track->chunks, struct chunk_location, index);
}

// The chunk with the entry of the top-level call that is open when this one begins; and with that
// of the one around this call.
unsigned track_root_chunk(const struct track *track, unsigned index);
unsigned track_chunk_of(const struct track *track, uint64_t number);

// One attempt of the loader to find a library.
struct search {
    const char *name;
    const struct library *asker; // or NULL
    GPtrArray *tried;            // of EVENT_SEARCH events
    const struct library *found; // NULL if nothing new was loaded
    int64_t time_ns;
};

struct library {
    uint64_t id, bias, start, end, file_size, file_time, file_time_ns;
    const char *path, *soname;
    char *version; // as the library gave it, or NULL
    unsigned major, minor;
    const struct search *search; // NULL for the program, and for what a fork inherited
    int64_t loaded_ns, unloaded_ns;
    const struct library *previous; // the last before it that was still loaded; or NULL
    bool is_gpu_library;
    enum library_id kind;
};

struct process {
    struct trace *trace;
    char *stem;
    pid_t pid, parent_pid;
    uint64_t pid_namespace;
    int rank;                    // in its job, or -1
    struct process *forked_from; // or NULL
    const char *host, *program, *directory;
    struct event_texts arguments, environment;
    int64_t age_ns;   // how long before its start it was forked
    int64_t start_ns; // times count from the start of the trace's first process

    bool is_running, was_replaced; // by exec
    bool was_forked, reached_main;
    bool called_exit;
    bool is_root;               // by the launcher itself
    bool was_seen_ending;       // by the launcher, or by its parent
    uint64_t processor_ns;      // that it had used when it decided to end; or zero
    int status, signal;         // -1 and 0 where unknown
    int64_t end_ns;             // the last moment at which it is known to have run
    int64_t seen_alive_unix_ns; // by the packer of another host; or zero
    int64_t last_seen_unix_ns;  // by its packer, before it ended; or zero
    int stop_errno;
    enum packer_trouble packer_trouble;
    uint64_t removed_calls, kept_calls;    // by --max-size; the kept are counted at the top level
    json_t *saved_state;                   // what the model saved at the cut; or NULL
    uint64_t lost_calls, first_lost_ticks; // those for which no track was free
    bool has_partial_catalog, has_ring, has_remote_ring;
    bool lacks_newest_events; // its catalog filled up, and had no window
    bool lacks_end;           // its last records are lost

    const struct description *description; // NULL if it made no call
    GPtrArray *tracks;                     // the catalog's first
    GPtrArray *call_tracks;                // those of the others that have calls
    struct track *window;                  // with the newest events of a full catalog; or NULL
    struct track *work_track;              // under --kernels; or NULL
    uint64_t *counted;                     // by function, or NULL
    GPtrArray *events; // but for those of which there can be many, which have tables
    GPtrArray *libraries, *searches;
    GHashTable *stacks, *stack_origins, *codes, *work_names; // events, by id
    GHashTable *kernels; // for each handle its events, oldest first
    GHashTable *libraries_by_id;
    GPtrArray *exceptions; // EVENT_EXCEPTION and EVENT_QUOTED_TRACEBACK
    GPtrArray *devices;    // events, by ordinal

    struct clock_pair first_clock, last_clock;
    int64_t unix_ns;
    double ns_per_tick;
    GPtrArray *storage;
    GArray *files; // of struct block_file
};

// A process that outlived the launcher, still runs, and has no records.
struct survivor {
    pid_t pid;
    char name[];
};

struct trace {
    char *path, tag[TAG_BYTES];
    GPtrArray *processes; // in order of their start
    GPtrArray *tracks;    // those with calls, by number less one
    GPtrArray *problems;  // what is missing or damaged, as sentences
    GPtrArray *remarks;   // what befell the recording without loss
    GHashTable *known_problems;
    GPtrArray *incidents; // of struct incident: those that are about no process of the trace
    GPtrArray *survivors; // of struct survivor
    GHashTable *descriptions;
    GHashTable *pinned;         // processes, by their stems
    json_t *facts;              // about the recording machine; see analyzers/machine/facts.h
    bool has_unrecorded;        // a process has said that its recording stopped
    bool has_ranks, has_hosts;  // more than one
    uint64_t chunks_read;       // so far, by all threads
    bool has_ended, has_failed; // as a launcher saw it
    int64_t unix_ns;
};

// Returns NULL and sets `error` if this is no trace that can be read.
struct trace *trace_open(const char *path, char **error);
// Only the process whose files have this stem.
struct trace *trace_open_process(const char *stem);
void trace_close(struct trace *trace);

// A trace that grows is read in turns. A new one is at rest, and holds no file and no records. Only
// its descriptions, and the structs of its pinned processes and their tracks, outlast a rest.
struct trace *trace_new(const char *path);
// Reads the processes whose files have these stems, or all for NULL. Returns why it cannot, or
// NULL.
char *trace_wake(struct trace *trace, GHashTable *stems);
void trace_pin(struct process *process);
void trace_rest(struct trace *trace);

// The newest trace in a directory, or NULL.
char *trace_find_newest(const char *directory);

void trace_add_problem(struct trace *trace, const char *format, ...) G_GNUC_PRINTF(2, 3);

static inline int64_t process_time_ns(const struct process *process, uint64_t ticks) {
    // 51 bits are decades, and keep a damaged time from overflowing.
    int64_t elapsed = (int64_t)((ticks - process->first_clock.ticks) << 13) >> 13;
    return process->start_ns + (int64_t)((double)elapsed * process->ns_per_tick);
}

// Whether it went on after the last of its records.
static inline bool process_breaks_off(const struct process *process) {
    return process->lacks_end || process->stop_errno;
}

// Whether their pids can be compared.
bool processes_are_neighbours(const struct process *a, const struct process *b);
bool process_has_event(const struct process *process, enum event_kind kind);
// The value of a recorded environment variable, or NULL.
const char *process_variable(const struct process *process, const char *name);

// The library that held this address at that time, or NULL.
const struct library *process_library_at(const struct process *process, uint64_t address,
                                         int64_t time_ns);

// The last library loaded whose file name begins with `prefix`, or NULL.
const struct library *process_library_named(const struct process *process, const char *prefix);

// Each is empty if the process has no such thing.
struct event_device process_device(const struct process *process, int ordinal);
static inline struct event_stack process_stack(const struct process *process, uint64_t id) {
    return read_event_stack(g_hash_table_lookup(process->stacks, KEY(id)));
}
static inline struct event_stack_origin process_stack_origin(const struct process *process,
                                                             uint64_t id) {
    return read_event_stack_origin(g_hash_table_lookup(process->stack_origins, KEY(id)));
}
// The kernel that had this handle at that time.
struct event_kernel process_kernel(const struct process *process, uint64_t handle, int64_t time_ns);
static inline struct event_code process_code(const struct process *process, uint64_t id) {
    return read_event_code(g_hash_table_lookup(process->codes, KEY(id)));
}

const char *base_name(const char *path);
