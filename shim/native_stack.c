// The unwinder costs microseconds, so it is used only to learn: for each return address, how far
// up the stack the next one lies. A walk then hops from one to the next. If a frame's size has
// changed (alloca), the hop lands on something that is no known return address, and the unwinder
// is asked again.

#include "shim/native_stack.h"

#include "shim/thread.h"

#include <unwind.h>

enum {
    ENTRIES = 1 << 15,
    PROBES = 8,
    HOP_BITS = 17,                   // an entry is the address, then the hop in words
    OUTERMOST = (1 << HOP_BITS) - 1, // the hop where the stack ends
};

static uint64_t hops[ENTRIES];
static bool has_hops;

static uint64_t *entry_for(uintptr_t address) {
    size_t home = address * UINT64_C(0x9e3779b97f4a7c15) >> 40;
    for (size_t i = 0; i < PROBES; i++) {
        uint64_t *entry = &hops[(home + i) % ENTRIES];
        uint64_t held = __atomic_load_n(entry, __ATOMIC_RELAXED);
        if (!held || held >> HOP_BITS == address)
            return entry;
    }
    return &hops[(home + address % PROBES) % ENTRIES];
}

static void remember(uintptr_t address, size_t hop) {
    has_hops = true;
    __atomic_store_n(entry_for(address), address << HOP_BITS | (hop < OUTERMOST ? hop : OUTERMOST),
                     __ATOMIC_RELAXED);
}

void native_stack_forget(uintptr_t start, uintptr_t end) {
    for (size_t i = 0; has_hops && i < ENTRIES; i++)
        if (hops[i] >> HOP_BITS >= start && hops[i] >> HOP_BITS < end)
            __atomic_store_n(&hops[i], 0, __ATOMIC_RELAXED);
}

struct lesson {
    const uintptr_t *first, *last;
    uintptr_t *addresses;
    size_t count, limit;
    bool stopped_early;
};

static _Unwind_Reason_Code learn_frame(struct _Unwind_Context *context, void *argument) {
    struct lesson *lesson = argument;
    const uintptr_t *slot = (const uintptr_t *)_Unwind_GetCFA(context) - 1;
    uintptr_t address = _Unwind_GetIP(context);
    if (!lesson->last && slot != lesson->first)
        return _URC_NO_REASON;
    // Past a signal frame, or on another stack, there is nothing to hop to.
    if (!address || (lesson->last && slot <= lesson->last) || *slot != address)
        return _URC_END_OF_STACK;
    if (lesson->last)
        remember(*lesson->last, (size_t)(slot - lesson->last));
    lesson->stopped_early = lesson->count == lesson->limit;
    if (lesson->stopped_early)
        return _URC_END_OF_STACK;
    lesson->last = slot;
    lesson->addresses[lesson->count++] = address;
    return _URC_NO_REASON;
}

__attribute__((noinline)) static size_t learn(const uintptr_t *return_slot, uintptr_t *addresses,
                                              size_t limit) {
    struct lesson lesson = {.first = return_slot, .addresses = addresses, .limit = limit};
    _Unwind_Backtrace(learn_frame, &lesson);
    if (lesson.last && !lesson.stopped_early)
        remember(*lesson.last, OUTERMOST);
    addresses[0] = *return_slot;
    return lesson.count ? lesson.count : 1;
}

size_t native_stack_walk(const uintptr_t *return_slot, uintptr_t *addresses, size_t limit) {
    struct thread *thread = current_thread;
    const uintptr_t *slot = return_slot;
    for (size_t count = 0; thread && is_readable(&thread->readable, slot, sizeof *slot);) {
        uintptr_t address = *slot;
        uint64_t entry = __atomic_load_n(entry_for(address), __ATOMIC_RELAXED);
        if (!entry || entry >> HOP_BITS != address)
            break;
        addresses[count++] = address;
        if (count == limit || (entry & OUTERMOST) == OUTERMOST)
            return count;
        slot += entry & OUTERMOST;
    }
    return learn(return_slot, addresses, limit);
}
