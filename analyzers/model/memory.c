#include "analyzers/model/memory.h"

#include "analyzers/model/ranges.h"

void memory_init(struct memory *memory) {
    *memory = (struct memory){
        .ranges = ranges_new(),
        .by_handle = g_hash_table_new_full(hash_number, NULL, NULL, g_free),
    };
    index_init(&memory->holders, g_free);
}

void memory_clear(struct memory *memory) {
    ranges_free(memory->ranges);
    g_hash_table_unref(memory->by_handle);
    g_hash_table_unref(memory->holders.all);
}

// Before the holder changes.
static void note_peak(const struct memory *memory, struct holder *holder) {
    if (holder->peak != memory->peaks) {
        holder->peak = memory->peaks;
        holder->bytes_at_peak = holder->bytes;
        holder->count_at_peak = holder->count;
    }
}

const struct allocation *memory_find(const struct memory *memory, uint64_t address) {
    return ranges_find(memory->ranges, address);
}

static struct allocation *held_at(const struct memory *memory, uint64_t address) {
    struct allocation *found = ranges_find(memory->ranges, address);
    return found && !found->freed.stream ? found : NULL;
}

bool memory_holds_any(const struct memory *memory, uint64_t address, uint64_t size) {
    const struct allocation *found;
    for (uint64_t last = address + MAX(size, 1) - 1;
         address && last >= address && (found = ranges_last(memory->ranges, address, last));
         last = found->address - 1)
        if (!found->freed.stream)
            return true;
    return g_hash_table_contains(memory->by_handle, KEY(address));
}

void memory_forget(struct memory *memory) {
    ranges_free(memory->ranges);
    memory->ranges = ranges_new();
    g_hash_table_remove_all(memory->by_handle);
    FOR_EACH_VALUE (struct holder, holder, memory->holders.all) {
        note_peak(memory, holder);
        *holder = (struct holder){holder->site,
                                  holder->kind,
                                  holder->device,
                                  .peak = holder->peak,
                                  .bytes_at_peak = holder->bytes_at_peak,
                                  .count_at_peak = holder->count_at_peak};
    }
    memset(memory->device_bytes, 0, sizeof memory->device_bytes);
    memory->total_bytes = 0;
}

uint64_t memory_room(const struct memory *memory, const struct allocation *allocation,
                     uint64_t address) {
    uint64_t end = allocation->address + allocation->size;
    const struct allocation *next;
    while (allocation->backing && (next = held_at(memory, end)) && next->backing &&
           end + next->size > end)
        end += next->size;
    return end - address;
}

static void account(struct memory *memory, const struct allocation *allocation, int64_t sign) {
    struct holder *holder = allocation->holder;
    uint64_t change = (uint64_t)sign * allocation->size;
    note_peak(memory, holder);
    holder->bytes += change;
    holder->count += (uint64_t)sign;
    holder->freed += sign < 0;
    if (is_on_device(allocation->kind)) {
        memory->device_bytes[holder->device] += change;
        memory->total_bytes += change;
    }
}

static void release_handle(struct memory *memory, uint64_t handle, bool by_mapping) {
    struct allocation *allocation = g_hash_table_lookup(memory->by_handle, KEY(handle));
    if (!allocation)
        return;
    if (by_mapping)
        allocation->mappings -= allocation->mappings > 0;
    else
        allocation->is_released = true;
    if (allocation->is_released && allocation->mappings == 0) {
        account(memory, allocation, -1);
        g_hash_table_remove(memory->by_handle, KEY(handle));
    }
}

static void release(struct memory *memory, struct allocation *allocation, const struct call *call) {
    account(memory, allocation, -1);
    if (allocation->backing)
        release_handle(memory, allocation->backing, true);
    allocation->freed = call_mark(call_root(call));
    memory->frees++;
    ranges_retire(memory->ranges, allocation);
}

static void release_range(struct memory *memory, uint64_t address, uint64_t size,
                          const struct call *call) {
    for (uint64_t last = address + MAX(size, 1) - 1;;) {
        struct allocation *old = ranges_last(memory->ranges, address, last);
        uint64_t start = old ? old->address : address;
        if (old && !old->freed.stream)
            release(memory, old, call);
        if (start <= address)
            return;
        last = start - 1;
    }
}

static struct holder *holder_for(struct memory *memory, const struct call *call,
                                 enum memory_kind kind) {
    const struct call *root = call_root(call);
    struct event note;
    int device = call_note(call, NOTE_DEVICE, &note)
                     ? (int)(read_note_device(&note).ordinal % MAX_DEVICES)
                     : 0;
    uint64_t key = call_stack(root) + ((uint64_t)root->index << 16) + (uint64_t)device * 16 + kind;
    struct holder *holder = index_find(&memory->holders, key);
    if (!holder) {
        holder = g_new0(struct holder, 1);
        *holder = (struct holder){.site = call_mark(root), .kind = kind, .device = device};
        index_set(&memory->holders, key, holder);
    }
    return holder;
}

static void note_pattern(struct holder *holder, const struct allocation *allocation,
                         struct activity activity) {
    bool is_repeat = false;
    for (size_t i = 0; i < RECENT_SIZES; i++)
        is_repeat |= holder->recent_sizes[i] == allocation->size;
    holder->repeats += is_repeat;
    holder->recent_sizes[holder->made++ % RECENT_SIZES] = allocation->size;
    if (holder->last_call == allocation->made.number)
        return;
    holder->calls++;
    holder->after_launch += activity.launches != holder->launches_seen;
    holder->after_wait += activity.waits != holder->waits_seen;
    holder->last_call = allocation->made.number;
    holder->launches_seen = activity.launches;
    holder->waits_seen = activity.waits;
}

static void place(struct memory *memory, const struct allocation *made, const struct call *call,
                  bool is_handle) {
    struct allocation *old;
    if (is_handle) {
        if ((old = g_hash_table_lookup(memory->by_handle, KEY(made->address))))
            account(memory, old, -1);
        g_hash_table_insert(memory->by_handle, KEY(made->address), g_memdup2(made, sizeof *made));
        return;
    }
    // Whatever lay here went with its module, graph or context.
    release_range(memory, made->address, made->size, call);
    ranges_add(memory->ranges, made);
    if (made->backing && (old = g_hash_table_lookup(memory->by_handle, KEY(made->backing))))
        old->mappings++;
}

void memory_allocate(struct memory *memory, const struct objects *objects, const struct call *call,
                     const struct clause *clause, struct activity activity) {
    struct allocation made = {
        .kind = (enum memory_kind)operand_word(objects, call, clause, 0),
        .address = operand_word(objects, call, clause, 1),
        .size = operand_word(objects, call, clause, 2),
        .backing = operand_word(objects, call, clause, 4),
        .made = call_mark(call_root(call)),
    };
    if (!made.address || made.address + made.size < made.address ||
        (made.kind == MEMORY_MAPPED && !made.backing && held_at(memory, made.address)))
        return;
    made.holder = holder_for(memory, call, made.kind);
    bool is_handle =
        made.kind == MEMORY_ARRAY || made.kind == MEMORY_RESERVED || clause->roles & ROLE_HANDLE;
    place(memory, &made, call, is_handle);
    account(memory, &made, 1);
    note_pattern(made.holder, &made, activity);
    if (memory->total_bytes > memory->peak_bytes) {
        memory->peak_bytes = memory->total_bytes;
        memory->peak = made.made;
        memory->peaks++;
    }
}

void memory_free(struct memory *memory, const struct objects *objects, const struct call *call,
                 const struct clause *clause) {
    enum memory_kind kind = (enum memory_kind)operand_word(objects, call, clause, 0);
    uint64_t address = operand_word(objects, call, clause, 1);
    uint64_t size = operand_word(objects, call, clause, 2);
    if (kind == MEMORY_ARRAY || kind == MEMORY_RESERVED || kind == MEMORY_PHYSICAL) {
        release_handle(memory, address, false);
        return;
    }
    if (address)
        release_range(memory, address, size, call);
}

void memory_reset(struct memory *memory, const struct call *call, int device) {
    struct allocation *allocation;
    for (uint64_t last = UINT64_MAX; (allocation = ranges_last(memory->ranges, 1, last));) {
        last = allocation->address - 1;
        // Pools and virtual memory belong to no context.
        if (!allocation->freed.stream && allocation->holder->device == device &&
            allocation->kind != MEMORY_POOLED && !allocation->backing)
            release(memory, allocation, call);
    }
}

static int compare_holders(const void *first, const void *second) {
    const struct holder *a = first;
    const struct holder *b = second;
    return a->bytes != b->bytes ? COMPARE(b->bytes, a->bytes)
                                : COMPARE(a->site.time_ns, b->site.time_ns);
}

static GArray *list_holders(const struct memory *memory, bool is_at_peak) {
    GArray *holders = g_array_new(FALSE, FALSE, sizeof(struct holder));
    FOR_EACH_VALUE (const struct holder, holder, memory->holders.all) {
        struct holder copy = *holder;
        if (is_at_peak && holder->peak == memory->peaks) {
            copy.bytes = holder->bytes_at_peak;
            copy.count = holder->count_at_peak;
        }
        if (copy.count && copy.kind != MEMORY_MAPPED)
            g_array_append_val(holders, copy);
    }
    g_array_sort(holders, compare_holders);
    return holders;
}

GArray *memory_holders(const struct memory *memory) {
    return list_holders(memory, false);
}

GArray *memory_holders_at_peak(const struct memory *memory) {
    return list_holders(memory, true);
}
