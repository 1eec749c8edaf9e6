// Reads an x86-64 object's .eh_frame: where a function keeps the way back to its caller.
//
// libgcc's unwinder would do that too, but it trusts the tables and the stack, and faults where
// either is wrong, as in hand-written code and at the base of a coroutine.
#pragma once

#include <stdint.h>

// The canonical frame address, or CFA, is just above the return address.
enum cfa_base {
    CFA_NONE,          // the outermost frame, or one that cannot be followed
    CFA_STACK_POINTER, // plus `offset`
    CFA_FRAME_POINTER, // plus `offset`
    CFA_STORED,        // at the frame pointer plus `offset`, in a function that realigns the stack
};

union frame_rule {
    struct {
        int32_t offset;
        int16_t frame_pointer_at; // where the caller's is saved, from the CFA; zero if it is not
        uint16_t base;            // enum cfa_base
    };
    uint64_t whole;
};

// The rule at the call that returns to `address`. `index` is the object's .eh_frame_hdr.
union frame_rule call_frame_rule(uintptr_t index, uintptr_t address);
