// Compilers for AArch64 keep the chain of frame records by default, so a walk only follows it.

#include "shim/native_stack.h"

#include "shim/thread.h"

void native_stack_forget(uintptr_t start, uintptr_t end) {
    (void)start, (void)end;
}

size_t native_stack_walk(const uintptr_t *return_slot, uintptr_t *addresses, size_t limit) {
    // A signed pointer has its signature above the address.
    const uintptr_t address_bits = (UINT64_C(1) << 48) - 1;
    struct readable *known = current_thread ? &current_thread->readable : &(struct readable){0};
    size_t count = 0;
    for (const uintptr_t *record = return_slot - 1;;) {
        const uintptr_t *next = (const uintptr_t *)record[0];
        addresses[count++] = record[1] & address_bits;
        if (count == limit || next <= record || (uintptr_t)next % sizeof *next ||
            !is_readable(known, next, 2 * sizeof *next) || !next[1])
            return count;
        record = next;
    }
}
