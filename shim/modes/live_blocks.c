#include "shim/modes/live_blocks.h"

#include "shim/base/arena.h"

// By address. The modes wait for the GPU at each call, so moving entries costs little beside that.
static struct {
    struct spin lock;
    struct block {
        uint64_t address, size;
    } * all;
    size_t count, capacity;
} live;

static size_t count_up_to(uint64_t address) {
    size_t low = 0;
    for (size_t high = live.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (live.all[middle].address <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool make_room(void) {
    struct block *larger;
    if (live.count < live.capacity)
        return true;
    if (!TAKE(larger, 2 * live.capacity + 64))
        return false;
    if (live.count)
        memcpy(larger, live.all, live.count * sizeof *larger);
    GIVE_BACK(live.all, live.capacity);
    live.all = larger;
    live.capacity = 2 * live.capacity + 64;
    return true;
}

void live_blocks_follow(const struct call_registers *call) {
    bool is_taken = binding_hook(call->binding) == HOOK_TAKE;
    struct block block = {(uintptr_t)hook_argument(call, 0),
                          is_taken ? (uintptr_t)hook_argument(call, 1) : 1};
    spin_lock(&live.lock);
    // Whatever it overlaps is gone.
    size_t end = count_up_to(block.address + block.size - 1);
    size_t start = end;
    while (start && live.all[start - 1].address + live.all[start - 1].size > block.address)
        start--;
    is_taken = is_taken && make_room();
    if (end < live.count)
        memmove(live.all + start + is_taken, live.all + end, (live.count - end) * sizeof block);
    if (is_taken)
        live.all[start] = block;
    live.count += start + is_taken - end;
    spin_unlock(&live.lock);
}

uint64_t live_blocks_room(uint64_t address) {
    spin_lock(&live.lock);
    size_t count = count_up_to(address);
    uint64_t end = count ? live.all[count - 1].address + live.all[count - 1].size : 0;
    spin_unlock(&live.lock);
    return end > address ? end - address : 0;
}
