// Which call made each node of a graph, from the time that it is made until the graph is destroyed.
#pragma once

#include "shim/intercept/thread.h"

struct origin {
    void *node, *kernel;
    uint64_t call, stack;
    uint16_t function; // of the outermost call
    bool is_users;
};

struct origins {
    struct origin *all; // oldest first, since a node's handle may have been used again
    size_t count, room;
    void *context; // of its nodes; NULL if they have several
    bool is_being_captured;
};

// Of the thread's latest call. `kernel` may be NULL.
struct origin origin_now(const struct thread *thread, void *node, void *kernel);

void origins_note_captured(const struct thread *thread, void *stream, void *kernel);
void origins_note_added(const struct thread *thread, void *graph, void *node);
// Before the call that ends it.
void origins_end_capture(void *stream);

// NULL if it has none.
const struct origins *origins_of(void *graph);
void origins_drop(void *graph);
void origins_forget(void);
