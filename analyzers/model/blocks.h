// The blocks that pools hand out of their allocations. Users know them as tensors or arrays.
#pragma once

#include "analyzers/model/memory.h"

// The memory that they lie in has been freed.
void blocks_release(struct memory *memory, uint64_t address, uint64_t size,
                    const struct call *call);

// The freed block at this address, if its pool has since had the chance to give it to another.
const struct allocation *blocks_find_stale(const struct memory *memory, uint64_t address);

struct gaps {
    uint64_t largest; // zero where the pool's memory is mapped piece by piece
    uint64_t work;    // how many ranges had to be looked at
};
// Also sets `splits` in the holders of blocks.
struct gaps blocks_measure_gaps(struct memory *memory, enum pool_name pool, int device);

// The pool that refused this call, or POOL_NONE.
enum pool_name pool_that_refused(const struct call *call);
