#include "tracer/record/readable.h"

#include <errno.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

// The kernel reads the new mask before it looks at `how`, so this changes nothing and fails in
// one of two ways. Sandboxes that forbid process_vm_readv allow it.
static bool kernel_can_read(uintptr_t address) {
    enum { INVALID_HOW = -1, MASK_BYTES = 8 };
    return syscall(SYS_rt_sigprocmask, INVALID_HOW, address, NULL, MASK_BYTES) != 0 &&
           errno == EINVAL;
}

static uintptr_t entry_of(struct readable *known, uintptr_t page) {
    uintptr_t *set = known->more ? known->more[page % READABLE_SETS] : NULL;
    for (size_t way = 0; set && way < READABLE_WAYS; way++)
        if (set[way] / 2 == page)
            return set[way];
    uintptr_t entry = page * 2 + kernel_can_read(page << READABLE_PAGE_SHIFT);
    if (set) {
        memmove(set + 1, set, (READABLE_WAYS - 1) * sizeof *set);
        set[0] = entry;
    }
    return entry;
}

bool readable_ask(struct readable *known, uintptr_t address, size_t size) {
    uintptr_t first = address >> READABLE_PAGE_SHIFT;
    if (first == 0 || address + size < address)
        return false;
    for (uintptr_t page = first; size && page <= (address + size - 1) >> READABLE_PAGE_SHIFT;
         page++) {
        uintptr_t *entry = &known->pages[page % READABLE_ENTRIES];
        if (*entry / 2 != page)
            *entry = entry_of(known, page);
        if (*entry % 2 == 0)
            return false;
    }
    return true;
}

void readable_forget(struct readable *known) {
    memset(known->pages, 0, sizeof known->pages);
    if (known->more)
        memset(known->more, 0, READABLE_SETS * sizeof *known->more);
}

size_t readable_copy_text(struct readable *known, char *to, const char *from, size_t size) {
    const size_t page = (size_t)1 << READABLE_PAGE_SHIFT;
    size_t length = 0;
    while (length < size && is_readable(known, from + length, 1)) {
        size_t room = page - (uintptr_t)(from + length) % page;
        room = room < size - length ? room : size - length;
        size_t part = strnlen(from + length, room);
        if (to)
            memcpy(to + length, from + length, part);
        length += part;
        if (part < room)
            break;
    }
    return length;
}

bool readable_read(const void *known, uint64_t address, void *bytes, size_t size) {
    if (!is_readable((struct readable *)known, (const void *)address, size))
        return false;
    memcpy(bytes, (const void *)address, size);
    return true;
}
