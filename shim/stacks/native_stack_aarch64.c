// Compilers for AArch64 keep the chain of frame records by default, so a walk only follows it.

#include "shim/stacks/native_stack.h"

void native_stack_forget(uintptr_t start, uintptr_t end) {
    (void)start, (void)end;
}

static size_t walk(struct live_range live, uintptr_t address, uintptr_t record,
                   uintptr_t *addresses, size_t limit) {
    // A signed pointer has its signature above the address.
    const uintptr_t address_bits = (UINT64_C(1) << 48) - 1;

    struct peek_window window;
    window.start = window.size = 0;
    size_t count = 0;
    while (address) {
        uintptr_t next = stack_word(live, &window, record);
        addresses[count++] = address & address_bits;
        if (count == limit || next <= record || next % sizeof next)
            break;
        record = next;
        address = stack_word(live, &window, record + sizeof record);
    }
    return count;
}

size_t native_stack_walk(const uintptr_t *return_slot, uintptr_t *addresses, size_t limit) {
    return walk(live_stack(return_slot - 1), *return_slot, (uintptr_t)(return_slot - 1), addresses,
                limit);
}

#ifdef __aarch64__
size_t native_stack_walk_interrupted(const ucontext_t *context, uintptr_t *addresses,
                                     size_t limit) {
    uintptr_t record = context->uc_mcontext.regs[29];
    struct peek_window window = {0};
    *addresses = context->uc_mcontext.pc + 1;
    return 1 + walk((struct live_range){0},
                    stack_word((struct live_range){0}, &window, record + sizeof record), record,
                    addresses + 1, limit - 1);
}
#endif
