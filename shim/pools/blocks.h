// What a pool's adapter reports. It is recorded as calls of poolAllocate and poolFree.
#pragma once

#include "tracer/format/format.h"

#include <stdbool.h>

extern struct block_calls {
    // An address of zero means that the pool refused.
    int (*take)(enum pool_name pool, int device, uint64_t address, uint64_t size,
                int is_for_backward);
    void (*give_back)(uint64_t address);
} blocks;

// Fills that in. An adapter calls it before its first report.
void blocks_prepare(void);
