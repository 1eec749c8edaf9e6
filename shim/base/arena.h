// Memory for the shim, which may use neither the program's malloc nor its own.
#pragma once

#include "shim/base/spin.h"

#include <stddef.h>

struct arena {
    struct spin lock;
    bool is_fixed; // it has only what lies between these
    char *next, *end;
    void *given_back[64]; // lists, by the logarithm of the size
};

extern struct arena heap;

// Zeroed, or NULL.
void *arena_take(struct arena *arena, size_t size);
// Accepts NULL.
void arena_give_back(struct arena *arena, void *block, size_t size);

#define TAKE(pointer, count) ((pointer) = arena_take(&heap, (count) * sizeof *(pointer)))
#define GIVE_BACK(pointer, count) arena_give_back(&heap, pointer, (count) * sizeof *(pointer))
