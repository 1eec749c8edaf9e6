// What the walkers of stacks give.
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { MAX_PYTHON_FRAMES = 128, MAX_NATIVE_FRAMES = 48 };

struct python_frame {
    const char *code; // a PyCodeObject
    uint64_t code_id;
    intptr_t offset; // of the instruction, in bytes
};
