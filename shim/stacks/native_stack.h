// Walks the native stack in a few nanoseconds a frame.
#pragma once

#include "tracer/write/peek.h"

#include <ucontext.h>

// Writes at least one and at most `limit` return addresses, from `return_slot` outwards. The
// caller's frame pointer must be saved just below that slot.
size_t native_stack_walk(const uintptr_t *return_slot, uintptr_t *addresses, size_t limit);

// The same from where a signal came. The first is the instruction's address plus one.
size_t native_stack_walk_interrupted(const ucontext_t *context, uintptr_t *addresses, size_t limit);

// The code in this range has changed.
void native_stack_forget(uintptr_t start, uintptr_t end);

// A word of the stack; zero if it cannot be read.
static inline uintptr_t stack_word(struct live_range live, struct peek_window *window,
                                   uintptr_t address) {
    uintptr_t word = 0;
    if (__builtin_expect(is_live(live, (void *)address, sizeof word), 1))
        memcpy(&word, (void *)address, sizeof word);
    else
        peek_through(window, address, &word, sizeof word);
    return word;
}
