// A map of 64-bit numbers that all threads share without a lock, and that may forget.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { CACHE_SETS = 1 << 12, CACHE_WAYS = 4 };

struct cache {
    // The key is folded into `check`, so a read that races with a write finds no match.
    struct cache_entry {
        uint64_t check, value;
    } sets[CACHE_SETS][CACHE_WAYS];
    uint32_t evictions;
    bool is_used;
} __attribute__((aligned(64)));

#define CACHE_SPREAD UINT64_C(0x9e3779b97f4a7c15)

static inline struct cache_entry *cache_set(struct cache *cache, uint64_t key) {
    return cache->sets[(key * CACHE_SPREAD >> 40) % CACHE_SETS];
}

// Zero for an empty entry.
static inline uint64_t cache_key(const struct cache_entry *entry, uint64_t *value) {
    *value = __atomic_load_n(&entry->value, __ATOMIC_RELAXED);
    return __atomic_load_n(&entry->check, __ATOMIC_RELAXED) ^ *value * CACHE_SPREAD;
}

// No key is zero.
static inline bool cache_find(struct cache *cache, uint64_t key, uint64_t *value) {
    const struct cache_entry *set = cache_set(cache, key);
    for (size_t way = 0; way < CACHE_WAYS; way++)
        if (cache_key(&set[way], value) == key)
            return true;
    return false;
}

void cache_put(struct cache *cache, uint64_t key, uint64_t value);
void cache_remove(struct cache *cache, uint64_t key);
// Removes the keys from `start` up to `end`.
void cache_remove_range(struct cache *cache, uint64_t start, uint64_t end);
