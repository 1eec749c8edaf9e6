// Holders, added up by the user's line. Many stacks lead to one line.
#pragma once

#include "analyzers/model/holders.h"

struct line {
    const char *place;           // lasts until text_release
    const struct holder *holder; // the largest
    uint64_t bytes, count, splits;
    // Of its holders that are growing.
    uint64_t piled, piled_count, each_round, rises;
    const struct holder *piling; // the one that has piled up most; or NULL
};

typedef bool holder_filter(const struct holder *holder, const void *context);

// Of struct line, largest first. `holders` is sorted so too, and must outlive them. `round` is when
// it was taken, or zero if growth is not wanted.
GPtrArray *lines_of(const GArray *holders, holder_filter *is_wanted, const void *context,
                    uint64_t round);

// Whether it had more allocations round after round, until lately.
bool holder_is_growing(const struct holder *holder, uint64_t round);
// And it has not stopped, as the loading of a data set would have.
bool holder_grows_on(const struct holder *holder, uint64_t round);
// For one that is growing: in how many rounds it allocated meanwhile.
uint64_t holder_growth_steps(const struct holder *holder);

// One pool on one GPU.
struct pool_use {
    enum pool_name pool;
    int device;
    uint64_t reserved, live;
    uint64_t of_graphs; // the part of what is reserved that CUDA graphs keep to themselves
    uint64_t by_activity[ACTIVITY_COUNT];
};

struct pool_use pool_use_of(const GArray *holders, enum pool_name pool, int device);
// `use` is a struct pool_use.
holder_filter is_block_of;

static inline uint64_t pool_free(const struct pool_use *use) {
    return use->reserved - MIN(use->live, use->reserved);
}
