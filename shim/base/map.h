// A map from numbers other than zero to pointers, which forgets nothing. Its users take turns.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct map {
    struct map_slot {
        uint64_t key;
        void *value;
    } * slots;
    size_t size, count;
};

void *map_find(const struct map *map, uint64_t key);
// Returns false if there is no memory.
bool map_put(struct map *map, uint64_t key, void *value);
// Returns what was there, or NULL.
void *map_remove(struct map *map, uint64_t key);
void map_clear(struct map *map);
