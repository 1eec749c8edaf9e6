// The allocations of an address space, held or lately freed, by address. None overlap.
#pragma once

#include "analyzers/model/memory.h"

struct ranges *ranges_new(void);
void ranges_free(struct ranges *ranges);

// The one that holds the address, or NULL.
struct allocation *ranges_find(struct ranges *ranges, uint64_t address);
// The highest one that has an address from `first` to `last`, or NULL.
struct allocation *ranges_last(struct ranges *ranges, uint64_t first, uint64_t last);
// Whether one that is held lies in this range.
bool ranges_hold_any(struct ranges *ranges, uint64_t address, uint64_t size);
// Adds a copy, in place of the freed ones that lie there. No held one may.
void ranges_add(struct ranges *ranges, const struct allocation *made);
// It has been freed. It stays until its place is taken, or until many more have been.
void ranges_retire(struct ranges *ranges, struct allocation *allocation);
