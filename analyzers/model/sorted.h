// A map from numbers to pointers, in order. It is a list of sorted blocks, since with a tree a
// program that allocates all the time is analysed several times more slowly.
#pragma once

#include <glib.h>
#include <stdint.h>

struct sorted {
    GArray *blocks;
    unsigned last_block; // where the last search ended
};

void sorted_init(struct sorted *sorted);
void sorted_clear(struct sorted *sorted);
// The value with the highest key that is not above this one, or NULL.
void *sorted_floor(struct sorted *sorted, uint64_t key);
// The key must be new to add it, and present to remove it.
void sorted_add(struct sorted *sorted, uint64_t key, void *value);
void sorted_remove(struct sorted *sorted, uint64_t key);
