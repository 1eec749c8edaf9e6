#include "shim/base/map.h"

#include "shim/base/arena.h"
#include "tracer/format/hash.h"

static size_t home_of(const struct map *map, uint64_t key) {
    return (hash_mix(0, key) >> 20) & (map->size - 1);
}

// The key's slot, or the empty one where it belongs.
static struct map_slot *slot_of(const struct map *map, uint64_t key) {
    size_t at = home_of(map, key);
    while (map->slots[at].key && map->slots[at].key != key)
        at = (at + 1) & (map->size - 1);
    return &map->slots[at];
}

void *map_find(const struct map *map, uint64_t key) {
    return map->size ? slot_of(map, key)->value : NULL;
}

static bool grow(struct map *map) {
    struct map larger = {.size = map->size ? 2 * map->size : 16, .count = map->count};
    if (!TAKE(larger.slots, larger.size))
        return false;
    for (size_t i = 0; i < map->size; i++)
        if (map->slots[i].key)
            *slot_of(&larger, map->slots[i].key) = map->slots[i];
    map_clear(map);
    *map = larger;
    return true;
}

bool map_put(struct map *map, uint64_t key, void *value) {
    if (2 * map->count >= map->size && !grow(map))
        return false;
    struct map_slot *slot = slot_of(map, key);
    map->count += !slot->key;
    *slot = (struct map_slot){key, value};
    return true;
}

void *map_remove(struct map *map, uint64_t key) {
    struct map_slot *slot = map->size ? slot_of(map, key) : NULL;
    if (!slot || !slot->key)
        return NULL;
    void *value = slot->value;
    *slot = (struct map_slot){0};
    map->count--;
    // Those behind it may have been pushed there, and would no longer be found.
    for (size_t at = (size_t)(slot - map->slots);
         map->slots[at = (at + 1) & (map->size - 1)].key;) {
        struct map_slot moved = map->slots[at];
        map->slots[at] = (struct map_slot){0};
        *slot_of(map, moved.key) = moved;
    }
    return value;
}

void map_clear(struct map *map) {
    GIVE_BACK(map->slots, map->size);
    *map = (struct map){0};
}
