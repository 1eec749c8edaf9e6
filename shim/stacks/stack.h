// Stacks, native and Python. Each distinct one is written to the catalog once.
#pragma once

#include "shim/stacks/frames.h"

enum stack_extent {
    STACK_CALL_SITE, // enough to find the program's own line; cheap enough for every launch
    STACK_WHOLE,
};

// The id of the stack whose innermost return address is at `return_slot`.
uint64_t stack_record(const uintptr_t *return_slot, enum stack_extent extent);

// The id of a stack of these frames, innermost first.
uint64_t stack_record_frames(const struct python_frame *python, size_t python_count,
                             const uintptr_t *native, size_t native_count);

// Code that recorded stacks pass through is gone, and other code may get its addresses.
void stack_retire_code(uintptr_t start, uintptr_t end);
