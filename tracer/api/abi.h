// This processor's calling convention, as the slots of the API description have it: see abi.py.
#pragma once

#include <stddef.h>
#include <stdint.h>

#ifdef __aarch64__
enum { INTEGER_WORDS = 8 };
#else
enum { INTEGER_WORDS = 6 };
#endif

// The start of what the thunks save. Four more words follow, and then the arguments on the stack.
#define ABI_REGISTERS uint64_t result[4], integers[INTEGER_WORDS], floats[8]

enum {
    INTEGER_SLOT = 32,
    STACK_SLOT = INTEGER_SLOT + 8 * (INTEGER_WORDS + 8 + 4),
    // Only AArch64 has these: the slot points at the argument; or each word has four of its bytes.
    SLOT_IS_INDIRECT = 0x8000,
    SLOT_IS_SPREAD = 0x4000,
    SLOT_OFFSET = 0x3fff,
};
