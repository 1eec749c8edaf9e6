// Reading the unwind tables costs microseconds, so it is done once for each return address.

#include "shim/stacks/native_stack.h"

#include "shim/base/cache.h"
#include "shim/base/object.h"
#include "shim/stacks/call_frame.h"

static struct cache rules;

void native_stack_forget(uintptr_t start, uintptr_t end) {
    cache_remove_range(&rules, start, end);
}

__attribute__((noinline)) static union frame_rule find_rule(uintptr_t address) {
    const struct object *object = object_at(address);
    union frame_rule rule = {.base = CFA_NONE};
    if (object && object->unwind_index)
        rule = call_frame_rule(object->unwind_index, address);
    cache_put(&rules, address, rule.whole);
    return rule;
}

__attribute__((always_inline)) static inline size_t walk(struct live_range live, uintptr_t first,
                                                         uintptr_t stack_pointer,
                                                         uintptr_t frame_pointer,
                                                         uintptr_t *addresses, size_t limit) {
    struct peek_window window;
    window.start = window.size = 0;

    size_t count = 0;
    for (uintptr_t address = addresses[count++] = first; count < limit;
         addresses[count++] = address) {
        union frame_rule rule;
        if (!cache_find(&rules, address, &rule.whole))
            rule = find_rule(address);
        uintptr_t base = rule.base == CFA_STACK_POINTER ? stack_pointer : frame_pointer;
        uintptr_t cfa = base + (uintptr_t)(intptr_t)rule.offset;
        if (rule.base == CFA_STORED) {
            cfa = stack_word(live, &window, cfa);
            frame_pointer = stack_word(live, &window, frame_pointer);
        }
        if (rule.base == CFA_NONE || cfa <= stack_pointer)
            break;
        if (rule.frame_pointer_at)
            frame_pointer = stack_word(live, &window, cfa + (uintptr_t)rule.frame_pointer_at);
        stack_pointer = cfa;
        if (!(address = stack_word(live, &window, cfa - sizeof address)))
            break;
    }
    return count;
}

size_t native_stack_walk(const uintptr_t *return_slot, uintptr_t *addresses, size_t limit) {
    return walk(live_stack(return_slot), *return_slot, (uintptr_t)(return_slot + 1),
                return_slot[-1], addresses, limit);
}

size_t native_stack_walk_interrupted(const ucontext_t *context, uintptr_t *addresses,
                                     size_t limit) {
    const greg_t *registers = context->uc_mcontext.gregs;
    return walk((struct live_range){0}, (uintptr_t)registers[REG_RIP] + 1,
                (uintptr_t)registers[REG_RSP], (uintptr_t)registers[REG_RBP], addresses, limit);
}
