#include "analyzers/model/memory.h"

enum { MAX_FREED = 16384 };

static int compare_addresses(const void *a, const void *b, void *unused) {
    (void)unused;
    return COMPARE((uintptr_t)a, (uintptr_t)b);
}

void memory_init(struct memory *memory) {
    *memory = (struct memory){
        .held = g_tree_new_full(compare_addresses, NULL, NULL, g_free),
        .freed = g_tree_new_full(compare_addresses, NULL, NULL, g_free),
        .by_handle = g_hash_table_new_full(hash_number, NULL, NULL, g_free),
        .holders = g_hash_table_new_full(hash_number, NULL, NULL, g_free),
    };
}

void memory_clear(struct memory *memory) {
    g_tree_unref(memory->held);
    g_tree_unref(memory->freed);
    g_queue_clear(&memory->freed_order);
    g_hash_table_unref(memory->by_handle);
    g_hash_table_unref(memory->holders);
}

// The last allocation that starts at or before the address.
static struct allocation *at_or_before(GTree *tree, uint64_t address) {
    GTreeNode *after = g_tree_upper_bound(tree, KEY(address));
    GTreeNode *node = after ? g_tree_node_previous(after) : g_tree_node_last(tree);
    return node ? g_tree_node_value(node) : NULL;
}

static struct allocation *overlapping(GTree *tree, uint64_t address, uint64_t size) {
    struct allocation *found = at_or_before(tree, address + MAX(size, 1) - 1);
    return found && found->address + MAX(found->size, 1) > address ? found : NULL;
}

const struct allocation *memory_find(const struct memory *memory, uint64_t address) {
    const struct allocation *held = overlapping(memory->held, address, 1);
    return held ? held : overlapping(memory->freed, address, 1);
}

uint64_t memory_room(const struct memory *memory, const struct allocation *allocation,
                     uint64_t address) {
    uint64_t end = allocation->address + allocation->size;
    const struct allocation *next;
    while (allocation->backing && (next = g_tree_lookup(memory->held, KEY(end))) && next->backing &&
           end + next->size > end)
        end += next->size;
    return end - address;
}

static void account(struct memory *memory, const struct allocation *allocation, int64_t sign) {
    struct holder *holder = allocation->holder;
    uint64_t change = (uint64_t)sign * allocation->size;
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
    g_tree_steal(memory->held, KEY(allocation->address));
    g_tree_insert(memory->freed, KEY(allocation->address), allocation);
    g_queue_push_tail(&memory->freed_order, KEY(allocation->address));
    if (memory->freed_order.length > MAX_FREED)
        g_tree_remove(memory->freed, g_queue_pop_head(&memory->freed_order));
}

static struct holder *holder_for(struct memory *memory, const struct call *call,
                                 enum memory_kind kind) {
    const struct call *root = call_root(call);
    struct event note;
    int device =
        call_note(call, NOTE_DEVICE, &note) ? (int)(event_number(&note, 0) % MAX_DEVICES) : 0;
    uint64_t key = call_stack(root) + ((uint64_t)root->index << 16) + (uint64_t)device * 16 + kind;
    struct holder *holder = g_hash_table_lookup(memory->holders, KEY(key));
    if (!holder) {
        holder = g_new0(struct holder, 1);
        *holder = (struct holder){.site = call_mark(root), .kind = kind, .device = device};
        g_hash_table_insert(memory->holders, KEY(key), holder);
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

static void place(struct memory *memory, struct allocation *allocation, const struct call *call,
                  bool is_handle) {
    struct allocation *old;
    if (is_handle) {
        if ((old = g_hash_table_lookup(memory->by_handle, KEY(allocation->address))))
            account(memory, old, -1);
        g_hash_table_insert(memory->by_handle, KEY(allocation->address), allocation);
        return;
    }
    // Whatever lay here went with its module, graph or context.
    while ((old = overlapping(memory->held, allocation->address, allocation->size)))
        release(memory, old, call);
    // With no size to go by, nothing that was freed nearby can be trusted to be free still.
    uint64_t reach = allocation->size ? allocation->size : UINT32_MAX;
    while ((old = overlapping(memory->freed, allocation->address, reach)))
        g_tree_remove(memory->freed, KEY(old->address));
    g_tree_insert(memory->held, KEY(allocation->address), allocation);
    if ((old = g_hash_table_lookup(memory->by_handle, KEY(allocation->backing))))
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
        (made.kind == MEMORY_MAPPED && !made.backing && overlapping(memory->held, made.address, 1)))
        return;
    made.holder = holder_for(memory, call, made.kind);
    bool is_handle = made.kind == MEMORY_ARRAY || made.kind == MEMORY_RESERVED ||
                     g_str_has_prefix(clause->basis, "handle");
    place(memory, g_memdup2(&made, sizeof made), call, is_handle);
    account(memory, &made, 1);
    note_pattern(made.holder, &made, activity);
    if (memory->total_bytes > memory->peak_bytes) {
        memory->peak_bytes = memory->total_bytes;
        memory->peak = made.made;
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
    for (struct allocation *old; address && (old = overlapping(memory->held, address, size));)
        release(memory, old, call);
}

void memory_reset(struct memory *memory, const struct call *call, int device) {
    for (GTreeNode *node = g_tree_node_first(memory->held); node;) {
        struct allocation *allocation = g_tree_node_value(node);
        uint64_t address = allocation->address;
        // Pools and virtual memory belong to no context.
        if (allocation->holder->device == device && allocation->kind != MEMORY_POOLED &&
            !allocation->backing)
            release(memory, allocation, call);
        node = g_tree_upper_bound(memory->held, KEY(address));
    }
}

static int compare_holders(const void *first, const void *second) {
    const struct holder *a = first;
    const struct holder *b = second;
    return a->bytes != b->bytes ? COMPARE(b->bytes, a->bytes)
                                : COMPARE(a->site.time_ns, b->site.time_ns);
}

GArray *memory_holders(const struct memory *memory) {
    GArray *holders = g_array_new(FALSE, FALSE, sizeof(struct holder));
    FOR_EACH_VALUE (const struct holder, holder, memory->holders)
        if (holder->count && holder->kind != MEMORY_MAPPED)
            g_array_append_vals(holders, holder, 1);
    g_array_sort(holders, compare_holders);
    return holders;
}
