// Reads the program's memory through pointers that may be wild, or may point at the GPU.
//
// There is no signal handler to catch a fault, so the kernel is asked about each page once. A
// page can be unmapped later, so the answers are kept only across calls that succeed: a library
// that accepted a pointer has not been given one to freed memory.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { READABLE_PAGE_SHIFT = 12, READABLE_ENTRIES = 128, READABLE_SETS = 256, READABLE_WAYS = 4 };

struct readable {
    uintptr_t pages[READABLE_ENTRIES]; // the page's number, doubled, plus one if it can be read
    uintptr_t (*more)[READABLE_WAYS];  // READABLE_SETS of them behind those; or NULL
};

bool readable_ask(struct readable *known, uintptr_t address, size_t size);
void readable_forget(struct readable *known);

static inline bool is_readable(struct readable *known, const void *pointer, size_t size) {
    uintptr_t page = (uintptr_t)pointer >> READABLE_PAGE_SHIFT;
    uintptr_t last = ((uintptr_t)pointer + size - 1) >> READABLE_PAGE_SHIFT;
    if (page == last && known->pages[page % READABLE_ENTRIES] == page * 2 + 1)
        return true;
    return readable_ask(known, (uintptr_t)pointer, size);
}

// Copies at most `size` bytes of text, and not its NUL, unless `to` is NULL. Returns how many.
size_t readable_copy_text(struct readable *known, char *to, const char *from, size_t size);

// A code_reader; `known` is a struct readable.
bool readable_read(const void *known, uint64_t address, void *bytes, size_t size);
