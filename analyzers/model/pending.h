// Failures whose outcome is not settled. A call finds those that it bears on by a key, so that its
// cost does not grow with their number.
#pragma once

#include "tracer/read/each.h"

#include <stdbool.h>

struct pending {
    GHashTable *all;    // a set
    GHashTable *by_key; // of sets, which may still have failures that have left `all`
};

void pending_init(struct pending *pending);
void pending_clear(struct pending *pending);
void pending_empty(struct pending *pending);

// It may be added under several keys.
void pending_add(struct pending *pending, void *failure, uint64_t key);
// Forgets the key, and returns the set of those that were added under it; or NULL.
GHashTable *pending_take(struct pending *pending, uint64_t key);

static inline bool pending_has_any(const struct pending *pending) {
    return g_hash_table_size(pending->all) > 0;
}
