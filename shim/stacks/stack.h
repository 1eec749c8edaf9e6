// Stacks, native and Python. Each distinct one is written to the catalog once.
#pragma once

#include "shim/stacks/frames.h"
#include "tracer/write/peek.h"

enum stack_extent {
    STACK_CALL_SITE, // enough to find the program's own line; cheap enough for every launch
    STACK_WHOLE,
};

// What the calling thread is doing for another. It is part of each stack that it records.
extern THREAD_LOCAL struct stack_origin {
    uint64_t parent;         // the other's stack
    const void *const *task; // the virtual table of a C++ object; NULL if there is none
} stack_origin;

// The id of the stack whose innermost return address is at `return_slot`.
uint64_t stack_record(const uintptr_t *return_slot, enum stack_extent extent);

// The id of a stack of these frames, innermost first.
uint64_t stack_record_frames(const struct python_frame *python, size_t python_count,
                             const uintptr_t *native, size_t native_count);

// Code that recorded stacks pass through is gone, and other code may get its addresses.
void stack_retire_code(uintptr_t start, uintptr_t end);
