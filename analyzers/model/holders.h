// What each call site holds, now and at the peaks, and how that grows from round to round.
#pragma once

#include "analyzers/model/evaluate.h"
#include "analyzers/model/index.h"

enum { MAX_DEVICES = 64, RECENT_SIZES = 4 };

// That of all that was allocated from CUDA, and that of the blocks inside pools.
enum peak_kind { PEAK_OF_DEVICE, PEAK_OF_BLOCKS, PEAK_COUNT };

// What a holder had left when a round began (rounds.h).
struct remainder {
    uint64_t bytes, count;
    uint64_t round; // not counting those in which memory was refused
    int64_t time_ns;
    uint64_t turn; // how many rounds the holder had allocated in
};

struct growth {
    uint64_t last_round; // in which it allocated
    uint64_t turns;
    uint64_t rises; // how many rounds since `from` began with more allocations than any before
    struct remainder from, to;
    // How many rounds in a row began with more bytes than the one before, as a cache's do.
    uint64_t swellings, last_bytes;
};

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
    struct growth growth;

    // That its blocks are of, or whose blocks have been seen in its allocations.
    enum pool_name pool;
    bool serves_graphs; // which go on using blocks that the pool takes for free
    enum activity activity;
    uint64_t for_backward; // how many of its blocks were made for a later backward pass
    uint64_t splits;       // the free bytes around its blocks, when that was last measured

    uint64_t recent_sizes[RECENT_SIZES], last_call, launches_seen, waits_seen;
    // What it held at each peak, once it has changed since; `peak` is which one that was.
    struct {
        uint64_t peak, bytes, count;
    } at_peak[PEAK_COUNT];
};

struct holders {
    struct index by_site;
    uint64_t device_bytes[MAX_DEVICES], block_bytes[MAX_DEVICES];
    struct peak {
        uint64_t now, bytes;
        uint64_t count; // of new heights
        uint64_t call;  // the key of the one that reached the last
    } peaks[PEAK_COUNT];
};

static inline bool is_on_device(enum memory_kind kind) {
    return kind != MEMORY_MAPPED && kind != MEMORY_RESERVED && kind != MEMORY_PINNED &&
           kind != MEMORY_BLOCK;
}

// The one of this call's site, which is made if it is new.
struct holder *holder_for(struct holders *holders, const struct call *call, enum memory_kind kind,
                          int device);
void holder_add(struct holders *holders, struct holder *holder, uint64_t bytes,
                const struct call *call);
void holder_remove(struct holders *holders, struct holder *holder, uint64_t bytes);
// They stay, empty.
void holders_forget(struct holders *holders);

// Copies of those that hold anything, largest first.
GArray *holders_now(const struct holders *holders);
GArray *holders_at_peak(const struct holders *holders, enum peak_kind peak);

uint64_t key_of_holder(const void *data);
