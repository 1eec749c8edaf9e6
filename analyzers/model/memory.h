// A process's allocations, and who made them.
#pragma once

#include "analyzers/model/holders.h"

// Less than any library needs to start; an allocation is rounded up by at most this, too.
enum { FULL_CARD_BYTES = 32 << 20 };

struct allocation {
    uint64_t address, size;       // the size is zero if it is not known
    struct call_mark made, freed; // `freed` is empty while it is held
    struct holder *holder;
    uint64_t backing; // of a mapping: the handle of its memory
    enum memory_kind kind;
    uint32_t mappings;    // of such memory, which outlives its handle while it has any
    uint32_t free_number; // which of the process's frees ended it
    bool is_released;
    bool is_of_graph; // which makes it anew at each launch, or uses a block whoever has it
};

// A range of one level lies within one of the level before it, if that has any there.
enum range_level { LEVEL_RESERVATION, LEVEL_ALLOCATION, LEVEL_MAPPING, LEVEL_COUNT };

struct memory {
    struct ranges *ranges[LEVEL_COUNT];
    GHashTable *by_handle; // those that have no addresses
    struct ranges *blocks; // of pools; one may lie across several mappings
    struct holders holders;
    struct call_mark peak, kept_peak; // the second is among the calls that --max-size kept
    uint64_t frees;
    struct call_mark last_take; // of a block
};

// The innermost allocation that holds the address, or that held it until lately; or NULL.
const struct allocation *memory_find(const struct memory *memory, uint64_t address);
// The same, whatever blocks a pool has in it.
const struct allocation *memory_find_outer(const struct memory *memory, uint64_t address);
// The bytes from the address to the end of its allocation, and of the mappings that adjoin it.
uint64_t memory_room(const struct memory *memory, const struct allocation *allocation,
                     uint64_t address);

static inline uint64_t memory_now(const struct memory *memory) {
    return memory->holders.peaks[PEAK_OF_DEVICE].now;
}
static inline uint64_t memory_peak_bytes(const struct memory *memory) {
    return memory->holders.peaks[PEAK_OF_DEVICE].bytes;
}

void keys_add_allocation(GHashTable *keys, const struct allocation *allocation);
