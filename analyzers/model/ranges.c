#include "analyzers/model/ranges.h"

#include "analyzers/model/sorted.h"

#include <sys/mman.h>

enum {
    MAX_FREED = 16384,
    FORGOTTEN_AT_ONCE = 64,
    RECENT = 16384,
    SMALL_SLABS = 32,
    SMALL_SLAB_BYTES = 32 << 10,
    HUGE_PAGE_BYTES = 2 << 20
};

// Programs use the same addresses over and over, so `sorted` is seldom searched. Allocations come
// from slabs that are never freed, and so a stale pointer in `recent` or `freed` can be checked.
struct ranges {
    struct sorted sorted;
    GPtrArray *slabs, *unused;
    uint32_t frees;
    uint64_t lowest, highest;   // of all the addresses that there have been
    struct index_entry *recent; // these two are made with the first allocation
    struct allocation **freed;
};

struct ranges *ranges_new(void) {
    struct ranges *ranges = g_new0(struct ranges, 1);
    sorted_init(&ranges->sorted);
    ranges->lowest = UINT64_MAX;
    ranges->slabs = g_ptr_array_new_with_free_func(g_aligned_free);
    ranges->unused = g_ptr_array_new();
    return ranges;
}

void ranges_free(struct ranges *ranges) {
    sorted_clear(&ranges->sorted);
    g_ptr_array_unref(ranges->slabs);
    g_ptr_array_unref(ranges->unused);
    g_free(ranges->recent);
    g_free(ranges->freed);
    g_free(ranges);
}

static uint64_t last_address(const struct allocation *allocation) {
    return allocation->address + MAX(allocation->size, 1) - 1;
}

struct allocation *ranges_last(struct ranges *ranges, uint64_t first, uint64_t last) {
    if (last < ranges->lowest || first > ranges->highest || !ranges->recent)
        return NULL;
    struct index_entry *recent = &ranges->recent[hash_number(KEY(first)) % RECENT];
    struct allocation *found = recent->key == first ? recent->value : NULL;
    if (found && found->address && found->address <= last && last <= last_address(found))
        return found;
    found = sorted_floor(&ranges->sorted, last);
    if (!found || last_address(found) < first)
        return NULL;
    *recent = (struct index_entry){first, found};
    return found;
}

struct allocation *ranges_find(struct ranges *ranges, uint64_t address) {
    return ranges_last(ranges, address, address);
}

bool ranges_hold_any(struct ranges *ranges, uint64_t address, uint64_t size) {
    const struct allocation *found;
    for (uint64_t last = address + MAX(size, 1) - 1;
         address && last >= address && (found = ranges_last(ranges, address, last));
         last = found->address - 1)
        if (!found->freed.track)
            return true;
    return false;
}

static void forget(struct ranges *ranges, struct allocation *allocation) {
    sorted_remove(&ranges->sorted, allocation->address);
    allocation->address = 0;
    g_ptr_array_add(ranges->unused, allocation);
}

static struct allocation *take_unused(struct ranges *ranges) {
    if (!ranges->unused->len) {
        // With many allocations, page faults would be most of the time.
        size_t bytes = ranges->slabs->len < SMALL_SLABS ? SMALL_SLAB_BYTES : HUGE_PAGE_BYTES;
        struct allocation *slab = g_aligned_alloc(1, bytes, bytes);
        if (bytes == HUGE_PAGE_BYTES)
            madvise(slab, bytes, MADV_HUGEPAGE);
        g_ptr_array_add(ranges->slabs, slab);
        for (size_t i = bytes / sizeof *slab; i-- > 0;)
            g_ptr_array_add(ranges->unused, &slab[i]);
    }
    return g_ptr_array_steal_index_fast(ranges->unused, ranges->unused->len - 1);
}

void ranges_add(struct ranges *ranges, const struct allocation *made) {
    if (!ranges->recent) {
        ranges->recent = g_new0(struct index_entry, RECENT);
        ranges->freed = g_new0(struct allocation *, MAX_FREED);
    }
    // With no size to go by, nothing that was freed nearby can be trusted to be free still.
    uint64_t last = made->size ? last_address(made) : made->address + UINT32_MAX - 1;
    struct allocation *place;
    while ((place = ranges_last(ranges, made->address, last)) && place->address != made->address) {
        last = MAX(place->address, made->address + 1) - 1;
        if (place->freed.track)
            forget(ranges, place);
        else if (place->address < made->address)
            return;
    }
    if (!place)
        sorted_add(&ranges->sorted, made->address, place = take_unused(ranges));
    *place = *made;
    ranges->lowest = MIN(ranges->lowest, made->address);
    ranges->highest = MAX(ranges->highest, last_address(made));
    ranges->recent[hash_number(KEY(made->address)) % RECENT] =
        (struct index_entry){made->address, place};
}

// The oldest go in batches, since they lie near each other.
void ranges_retire(struct ranges *ranges, struct allocation *allocation) {
    uint32_t number = allocation->free_number = ++ranges->frees;
    for (uint32_t i = 0; number % FORGOTTEN_AT_ONCE == 0 && i < FORGOTTEN_AT_ONCE; i++) {
        struct allocation *oldest = ranges->freed[(number + i) % MAX_FREED];
        const struct allocation *next = ranges->freed[(number + i + 4) % MAX_FREED];
        for (size_t at = 0; next && at < sizeof *next; at += 64)
            __builtin_prefetch((const char *)next + at);
        if (oldest && oldest->address && oldest->freed.track &&
            oldest->free_number == number + i - MAX_FREED)
            forget(ranges, oldest);
    }
    ranges->freed[number % MAX_FREED] = allocation;
}
