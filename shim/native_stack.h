// Walks the native stack in a few nanoseconds a frame.
#pragma once

#include <stddef.h>
#include <stdint.h>

// Writes at least one and at most `limit` return addresses, from `return_slot` outwards. The
// caller's frame pointer must be saved just below that slot.
size_t native_stack_walk(const uintptr_t *return_slot, uintptr_t *addresses, size_t limit);

// The code in this range is gone.
void native_stack_forget(uintptr_t start, uintptr_t end);
