// A hash table by number that remembers its recent answers, for the lookups that every call makes.
#pragma once

#include "tracer/read/each.h"

enum { INDEX_RECENT = 512 };

// Entries may be replaced, and are never removed.
struct index {
    GHashTable *all;
    struct index_entry {
        uint64_t key;
        void *value;
    } recent[INDEX_RECENT];
};

static inline void index_init(struct index *index, GDestroyNotify free_value) {
    *index = (struct index){.all = g_hash_table_new_full(hash_number, NULL, NULL, free_value)};
}

static inline void *index_find(const struct index *index, uint64_t key) {
    struct index_entry *entry =
        (struct index_entry *)&index->recent[hash_number(KEY(key)) % INDEX_RECENT];
    if (__builtin_expect(entry->key != key, 0))
        *entry = (struct index_entry){key, g_hash_table_lookup(index->all, KEY(key))};
    return entry->value;
}

static inline void index_set(struct index *index, uint64_t key, void *value) {
    g_hash_table_insert(index->all, KEY(key), value);
    index->recent[hash_number(KEY(key)) % INDEX_RECENT] = (struct index_entry){key, value};
}
