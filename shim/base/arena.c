#include "shim/base/arena.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

enum { SMALLEST = 16, MAPPING_BYTES = 256 << 10 };

struct arena heap;

static unsigned class_of(size_t size) {
    return 64 - (unsigned)__builtin_clzll(MAX(size, SMALLEST) - 1);
}

static void *take_new(struct arena *arena, size_t size) {
    if (size > (size_t)(arena->end - arena->next)) {
        size_t bytes = MAX(size, MAPPING_BYTES);
        char *more = arena->is_fixed ? MAP_FAILED
                                     : mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                                            MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (more == MAP_FAILED)
            return NULL;
        if (size == bytes)
            return more;
        arena->next = more;
        arena->end = more + bytes;
    }
    arena->next += size;
    return arena->next - size;
}

void *arena_take(struct arena *arena, size_t size) {
    unsigned class = class_of(size);
    spin_lock(&arena->lock);
    void **used = arena->given_back[class];
    if (used)
        arena->given_back[class] = *used;
    void *block = used ? used : take_new(arena, (size_t)1 << class);
    spin_unlock(&arena->lock);
    return used ? memset(used, 0, size) : block;
}

void arena_give_back(struct arena *arena, void *block, size_t size) {
    if (!block)
        return;
    spin_lock(&arena->lock);
    *(void **)block = arena->given_back[class_of(size)];
    arena->given_back[class_of(size)] = block;
    spin_unlock(&arena->lock);
}
