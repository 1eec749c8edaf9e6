#include "shim/base/cache.h"

static void store(struct cache_entry *entry, uint64_t key, uint64_t value) {
    __atomic_store_n(&entry->value, value, __ATOMIC_RELAXED);
    __atomic_store_n(&entry->check, key ^ value * CACHE_SPREAD, __ATOMIC_RELAXED);
}

void cache_put(struct cache *cache, uint64_t key, uint64_t value) {
    struct cache_entry *set = cache_set(cache, key);
    size_t way = 0;
    while (way < CACHE_WAYS && cache_key(&set[way], &(uint64_t){0}))
        way++;
    if (way == CACHE_WAYS)
        way = __atomic_add_fetch(&cache->evictions, 1, __ATOMIC_RELAXED) % CACHE_WAYS;
    cache->is_used = true;
    store(&set[way], key, value);
}

static void remove_from(struct cache_entry *set, uint64_t start, uint64_t end) {
    for (size_t way = 0; way < CACHE_WAYS; way++) {
        uint64_t key = cache_key(&set[way], &(uint64_t){0});
        if (key && key >= start && key < end)
            store(&set[way], 0, 0);
    }
}

void cache_remove(struct cache *cache, uint64_t key) {
    if (cache->is_used)
        remove_from(cache_set(cache, key), key, key + 1);
}

void cache_remove_range(struct cache *cache, uint64_t start, uint64_t end) {
    for (size_t i = 0; cache->is_used && i < CACHE_SETS; i++)
        remove_from(cache->sets[i], start, end);
}
