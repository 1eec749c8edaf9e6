// NCCL's communicators: which group each belongs to, and how far it has got.
#pragma once

#include "analyzers/model/evaluate.h"

enum { RECENT_COLLECTIVES = 128 };

struct collective {
    uint64_t number; // on its communicator; its creation is the first
    struct call_mark call;
};

struct communicator {
    uint64_t group; // the same in every process that belongs to it
    int size, rank; // -1 after a split, which does not tell them
    uint64_t count; // of collectives that it has begun
    struct call_mark created;
    struct collective recent[RECENT_COLLECTIVES];
};

struct communicators {
    GPtrArray *all;
    GHashTable *by_handle;
};

// The earliest known collective from this one on, or NULL.
const struct collective *communicator_from(const struct communicator *communicator,
                                           uint64_t number);
