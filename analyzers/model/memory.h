// A process's allocations, and who made them.
#pragma once

#include "analyzers/model/evaluate.h"
#include "analyzers/model/index.h"

enum { MAX_DEVICES = 64, RECENT_SIZES = 4 };

// Less than any library needs to start; an allocation is rounded up by at most this, too.
enum { FULL_CARD_BYTES = 32 << 20 };

// All that one call site has allocated, of one kind, on one device.
struct holder {
    struct call_mark site; // the top-level call that first allocated there
    enum memory_kind kind;
    int device;
    uint64_t bytes, count; // now held
    uint64_t made, freed, calls;
    uint64_t repeats; // allocations with the size of one just before them
    // How many of its calls had a launch, and a wait, since the one before.
    uint64_t after_launch, after_wait;

    uint64_t recent_sizes[RECENT_SIZES], last_call, launches_seen, waits_seen;
    // What it held at the peak, once it has changed since; `peak` is which one that was.
    uint64_t peak, bytes_at_peak, count_at_peak;
};

struct allocation {
    uint64_t address, size;       // the size is zero if it is not known
    struct call_mark made, freed; // `freed` is empty while it is held
    struct holder *holder;
    uint64_t backing; // of a mapping: the handle of its memory
    enum memory_kind kind;
    uint32_t mappings;    // of such memory, which outlives its handle while it has any
    uint32_t free_number; // which of the process's frees ended it
    bool is_released;
    bool is_of_graph; // which makes it anew at each launch
};

// A range of one level lies within one of the level before it, if that has any there.
enum range_level { LEVEL_RESERVATION, LEVEL_ALLOCATION, LEVEL_BLOCK, LEVEL_COUNT };

struct memory {
    struct ranges *ranges[LEVEL_COUNT];
    GHashTable *by_handle; // those that have no addresses
    struct index holders;
    uint64_t device_bytes[MAX_DEVICES], total_bytes, peak_bytes;
    struct call_mark peak, kept_peak; // the second is among the calls that --max-size kept
    uint64_t peaks, frees;
};

// The innermost allocation that holds the address, or that held it until lately; or NULL.
const struct allocation *memory_find(const struct memory *memory, uint64_t address);
// The bytes from the address to the end of its allocation, and of the mappings that adjoin it.
uint64_t memory_room(const struct memory *memory, const struct allocation *allocation,
                     uint64_t address);

// Copies of the holders that hold anything, largest first.
GArray *memory_holders(const struct memory *memory);
GArray *memory_holders_at_peak(const struct memory *memory);

static inline bool is_on_device(enum memory_kind kind) {
    return kind != MEMORY_MAPPED && kind != MEMORY_RESERVED && kind != MEMORY_PINNED;
}

void keys_add_allocation(GHashTable *keys, const struct allocation *allocation);
uint64_t key_of_holder(const void *data);
