// What was launched, on which stream or into which graph, and what is known to have finished.
#pragma once

#include "analyzers/model/kernels.h"

// The latest launch of one kernel from one call site on one stream, or of one graph.
struct launch {
    const struct kernel *kernel; // NULL for a graph
    GPtrArray *nodes;            // a graph's launches; NULL if they are not known
    struct call_mark call;       // the top-level call
    uint64_t stream, context;
    uint64_t count;
    uint64_t shape[7]; // grid, block, shared memory
    unsigned parameter_count;
    uint64_t parameters[MAX_KERNEL_PARAMETERS];
};

// One that the capturing thread made on the default stream.
struct missed_launch {
    struct call_mark call, begun;
    const struct kernel *kernel;
};

struct graph_capture {
    struct call_mark begun;
    uint64_t context;
    uint64_t origin;             // the stream
    GPtrArray *nodes;            // of struct launch
    const struct call *offender; // the first call that failed because of it, or NULL
    struct missed_launch missed;
};

struct streams {
    struct index launches;
    GHashTable *finished_until; // the time, by stream and by context
    struct index events;
    GHashTable *capturing;       // struct graph_capture, by stream
    GHashTable *graphs;          // their nodes, by graph and by executable graph
    GPtrArray *captures;         // those under way
    struct missed_launch missed; // the first
    int64_t last_wait_ns;
    struct call_mark last_wait;
    uint64_t launch_count, wait_count;
    const struct launch *latest; // of the call being followed; or NULL
};

struct step;
// What a call queued, even if it failed. Of anything but a launch it has only the call and stream.
struct launch streams_queued_by(const struct step *step, const struct call *call);
// The nodes of the graph that captures the clause's stream, or NULL.
GPtrArray *streams_captured_into(const struct step *step, const struct call *call,
                                 const struct clause *works);
// For a graph whose capture --max-size has removed: its nodes, which are not known.
GPtrArray *streams_restore_graph(struct streams *streams, uint64_t handle);
// The handle of a launch's stream, with the default ones by their own.
uint64_t stream_handle(uint64_t stream);
// Whether the program has waited for it.
bool streams_have_finished(const struct streams *streams, const struct launch *launch);

// Copies of the launches that are not known to have finished, oldest first.
GPtrArray *streams_unfinished(const struct streams *streams);
GPtrArray *streams_launched_since(const struct streams *streams, int64_t time_ns);
