// What is known only of all processes together.
#pragma once

#include "analyzers/model/communicators.h"

struct model;

// One rank's side of a group.
struct member {
    const struct state *state;
    struct communicator *communicator;
};

struct group {
    GPtrArray *members; // by rank, with those first whose rank is not known
    GPtrArray *whole;   // those of them whose operations are all known
    int size;           // or -1
};

struct job {
    GPtrArray *groups; // oldest first
    GHashTable *by_id;
};

// After every process has been followed. It also gives processes the ranks that NCCL knows them by.
void job_gather(struct model *model);
void job_clear(struct job *job);

// The whole member with this rank, or NULL.
const struct member *member_of_rank(const struct group *group, int rank);

// Or NULL, unless the transfers of both are all known.
const struct member *channel_peer(const struct group *group, const struct communicator *own,
                                  const struct channel *channel);

static inline const struct group *group_of(const struct job *job,
                                           const struct communicator *communicator) {
    return g_hash_table_lookup(job->by_id, KEY(communicator->group));
}
