// Follows a long run in the background, so that the diagnosis at its end comes at once.
#pragma once

#include "analyzers/model/follower.h"
#include "tracer/pack/packer.h"

struct head_start {
    struct follower *follower;
    uint64_t chunks; // that had been packed when the last turn began
    GHashTable *stems;
    GThread *thread;
    int is_busy;
};

// Begins a turn if enough has been packed since the last.
void head_start_poll(struct head_start *head_start, const struct packer *packer);
// Ends the turn under way. The follower is then the caller's.
void head_start_end(struct head_start *head_start);
