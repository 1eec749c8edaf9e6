// The unwinder costs microseconds, so it is used only to learn, for each return address, where the
// next one lies: a fixed distance up the stack, or just above the frame pointer. A walk then hops
// from one to the next, and asks the unwinder again when it meets an address that it does not know.

#include "shim/native_stack.h"

#include "shim/thread.h"

#include <unwind.h>

enum {
    ENTRIES = 1 << 15,
    PROBES = 8,
    FRAME_POINTER = 6, // rbp's number in DWARF
    SAVED_REGISTERS = 6,
    // Hops that are no distance.
    BY_FRAME_POINTER = 0,
    OUTERMOST = (1 << 14) - 1,
};

union hop {
    struct {
        uint64_t address : 47;
        uint64_t words : 14;
        uint64_t saved_at : 3; // how far below the next return address the frame pointer is saved
    };
    uint64_t whole; // read and written at once, since all threads share the table
};

static uint64_t hops[ENTRIES];
static bool has_hops;

static union hop read_hop(const uint64_t *entry) {
    return (union hop){.whole = __atomic_load_n(entry, __ATOMIC_RELAXED)};
}

static uint64_t *entry_for(uintptr_t address) {
    size_t home = address * UINT64_C(0x9e3779b97f4a7c15) >> 40;
    for (size_t i = 0; i < PROBES; i++) {
        uint64_t *entry = &hops[(home + i) % ENTRIES];
        if (!read_hop(entry).whole || read_hop(entry).address == address)
            return entry;
    }
    return &hops[(home + address % PROBES) % ENTRIES];
}

static void remember(union hop hop) {
    has_hops = true;
    __atomic_store_n(entry_for(hop.address), hop.whole, __ATOMIC_RELAXED);
}

void native_stack_forget(uintptr_t start, uintptr_t end) {
    for (size_t i = 0; has_hops && i < ENTRIES; i++)
        if (read_hop(&hops[i]).address >= start && read_hop(&hops[i]).address < end)
            __atomic_store_n(&hops[i], 0, __ATOMIC_RELAXED);
}

struct lesson {
    const uintptr_t *first, *last;
    uintptr_t last_frame_pointer;
    uintptr_t *addresses;
    size_t count, limit;
    bool stopped_early;
};

// A frame whose size varies (alloca) always has a frame pointer.
static void learn_hop(const struct lesson *lesson, const uintptr_t *next, uintptr_t frame_pointer) {
    union hop hop = {.address = *lesson->last, .words = BY_FRAME_POINTER};
    size_t words = (size_t)(next - lesson->last);
    if (lesson->last_frame_pointer != (uintptr_t)(next - 1)) {
        if (words >= OUTERMOST)
            return;
        hop.words = words;
    }
    for (size_t below = 1; !hop.saved_at && below <= SAVED_REGISTERS && below < words; below++)
        if (*(next - below) == frame_pointer)
            hop.saved_at = below;
    remember(hop);
}

static _Unwind_Reason_Code learn_frame(struct _Unwind_Context *context, void *argument) {
    struct lesson *lesson = argument;
    const uintptr_t *slot = (const uintptr_t *)_Unwind_GetCFA(context) - 1;
    uintptr_t address = _Unwind_GetIP(context);
    if (!lesson->last && slot != lesson->first)
        return _URC_NO_REASON;
    // Past a signal frame, or on another stack, there is nothing to hop to.
    if (!address || (lesson->last && slot <= lesson->last) || *slot != address)
        return _URC_END_OF_STACK;
    uintptr_t frame_pointer = _Unwind_GetGR(context, FRAME_POINTER);
    if (lesson->last)
        learn_hop(lesson, slot, frame_pointer);
    lesson->stopped_early = lesson->count == lesson->limit;
    if (lesson->stopped_early)
        return _URC_END_OF_STACK;
    lesson->last = slot;
    lesson->last_frame_pointer = frame_pointer;
    lesson->addresses[lesson->count++] = address;
    return _URC_NO_REASON;
}

__attribute__((noinline)) static size_t learn(const uintptr_t *return_slot, uintptr_t *addresses,
                                              size_t limit) {
    struct lesson lesson = {.first = return_slot, .addresses = addresses, .limit = limit};
    _Unwind_Backtrace(learn_frame, &lesson);
    if (lesson.last && !lesson.stopped_early)
        remember((union hop){.address = *lesson.last, .words = OUTERMOST});
    addresses[0] = *return_slot;
    return lesson.count ? lesson.count : 1;
}

size_t native_stack_walk(const uintptr_t *return_slot, uintptr_t *addresses, size_t limit) {
    struct thread *thread = current_thread;
    const uintptr_t *slot = return_slot;
    const uintptr_t *frame_pointer = (const uintptr_t *)return_slot[-1];
    for (size_t count = 0; thread;) {
        union hop hop = read_hop(entry_for(*slot));
        if (!hop.whole || hop.address != *slot)
            break;
        addresses[count++] = *slot;
        if (count == limit || hop.words == OUTERMOST)
            return count;
        const uintptr_t *next =
            hop.words == BY_FRAME_POINTER ? frame_pointer + 1 : slot + hop.words;
        if (next <= slot || !is_readable(&thread->readable, next - hop.saved_at,
                                         (hop.saved_at + 1U) * sizeof *next))
            break;
        if (hop.saved_at)
            frame_pointer = (const uintptr_t *)*(next - hop.saved_at);
        slot = next;
    }
    return learn(return_slot, addresses, limit);
}
