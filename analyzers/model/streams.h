// What was launched, on which stream or into which graph, and what is known to have finished.
#pragma once

#include "analyzers/model/kernels.h"

// The latest launch of one kernel from one call site on one stream, or of one graph.
struct launch {
    const struct kernel *kernel; // NULL for a graph
    GPtrArray *nodes;            // a graph's launches; NULL if they are not known
    struct call_mark call;       // the top-level call
    uint64_t stream, place;
    uint64_t count;
    bool has_finished_before; // an earlier one is known to have run to its end
    uint64_t shape[7];        // grid, block, shared memory
    unsigned parameter_count;
    uint64_t parameters[MAX_KERNEL_PARAMETERS];
};

struct capture {
    struct call_mark begun;
    uint64_t origin;             // the stream
    GPtrArray *nodes;            // of struct launch
    const struct call *offender; // the first call that failed because of it, or NULL
};

struct streams {
    struct index launches;
    GHashTable *finished_until; // the time, by stream and by place
    struct index events;
    GHashTable *capturing; // struct capture, by stream
    GHashTable *graphs;    // their nodes, by graph and by executable graph
    GPtrArray *captures;   // those under way
    int64_t last_wait_ns;
    struct call_mark last_wait;
};

// Where a call is made: `place` tells devices and contexts apart.
struct stream_call {
    const struct objects *objects;
    const struct call *call;
    const struct clause *clause;
    uint64_t place;
};

void streams_init(struct streams *streams);
void streams_clear(struct streams *streams);

// Follows a launch or a graph's launch that succeeded. Returns NULL if it was only captured.
const struct launch *streams_launch(struct streams *streams, const struct stream_call *at,
                                    const struct kernel *kernel);
// Follows a node that is added to a graph; `kernel` is NULL if what it runs is not known.
void streams_add_node(struct streams *streams, const struct stream_call *at,
                      const struct kernel *kernel);
// Follows the other clauses about streams, events and graphs.
void streams_apply(struct streams *streams, const struct stream_call *at);

// Copies of the launches that are not known to have finished, oldest first.
GPtrArray *streams_unfinished(const struct streams *streams);
