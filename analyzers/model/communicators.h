// NCCL's communicators: which group each belongs to, and what it has been given to do.
#pragma once

#include "analyzers/model/evaluate.h"
#include "analyzers/model/index.h"
#include "analyzers/model/sequence.h"

// The sends to one peer, or the receives from it.
struct channel {
    struct sequence transfers;
    int peer;
    bool sends;
};

struct communicator {
    uint64_t group; // the same in every process that belongs to it
    uint64_t id;    // a hash of the unique id, which a later group may have again
    int size, rank; // after a split they are -1, until the job is gathered
    const struct communicator *parent; // that it was split from; or NULL
    int64_t key;                       // of that split
    struct call_mark created;
    struct sequence collectives; // its creation is the first
    GHashTable *channels;        // or NULL
    bool was_left;               // the process ended it, and went on to use another
    bool has_formed, is_in_graphs;
    bool is_lost; // its operations could not all be counted
    bool lacks_transfers;
};

// The outermost ncclGroupStart that a thread has not ended.
struct thread_group {
    unsigned depth;
    struct call_mark begun;
};

struct communicators {
    GPtrArray *all;
    struct index by_handle, by_form;
    GPtrArray *forms;
    GPtrArray *unnamed; // those whose handles were written after their calls had returned
    GPtrArray *ended;   // and not yet left
    GHashTable *graphs; // what each was given while it was captured, by its nodes
};

// ncclBcast is ncclBroadcast in place.
static inline const char *collective_name(const char *name) {
    return strcmp(name, "ncclBcast") == 0 ? "ncclBroadcast" : name;
}

// An empty one if there have been none.
const struct sequence *communicator_transfers(const struct communicator *communicator, int peer,
                                              bool sends);
