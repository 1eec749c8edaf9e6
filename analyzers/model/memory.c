#include "analyzers/model/ranges.h"
#include "analyzers/model/tracker.h"

static void init(struct state *state) {
    struct memory *memory = &state->memory;
    for (int level = 0; level < LEVEL_COUNT; level++)
        memory->ranges[level] = ranges_new();
    memory->by_handle = g_hash_table_new_full(hash_number, NULL, NULL, g_free);
    index_init(&memory->holders, g_free);
}

static void clear(struct state *state) {
    struct memory *memory = &state->memory;
    for (int level = 0; level < LEVEL_COUNT; level++)
        ranges_free(memory->ranges[level]);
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
    const struct allocation *block = ranges_find(memory->ranges[LEVEL_BLOCK], address);
    return block && !block->freed.track ? block
                                        : ranges_find(memory->ranges[LEVEL_ALLOCATION], address);
}

static struct allocation *held_at(const struct memory *memory, uint64_t address) {
    struct allocation *found = ranges_find(memory->ranges[LEVEL_ALLOCATION], address);
    return found && !found->freed.track ? found : NULL;
}

static bool holds_any(struct ranges *ranges, uint64_t address, uint64_t size) {
    const struct allocation *found;
    for (uint64_t last = address + MAX(size, 1) - 1;
         address && last >= address && (found = ranges_last(ranges, address, last));
         last = found->address - 1)
        if (!found->freed.track)
            return true;
    return false;
}

// The holders stay, empty.
static void forget(struct state *state, const struct call *call) {
    (void)call;
    struct memory *memory = &state->memory;
    for (int level = 0; level < LEVEL_COUNT; level++) {
        ranges_free(memory->ranges[level]);
        memory->ranges[level] = ranges_new();
    }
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

// And the blocks within them.
static void release_range(struct memory *memory, enum range_level level, uint64_t address,
                          uint64_t size, const struct call *call) {
    for (uint64_t last = address + MAX(size, 1) - 1;;) {
        struct allocation *old = ranges_last(memory->ranges[level], address, last);
        uint64_t start = old ? old->address : address;
        if (old && !old->freed.track) {
            if (level == LEVEL_ALLOCATION)
                release_range(memory, LEVEL_BLOCK, old->address, old->size, call);
            account(memory, old, -1);
            if (old->backing)
                release_handle(memory, old->backing, true);
            old->freed = call_mark(call_root(call));
            memory->frees++;
            ranges_retire(memory->ranges[level], old);
        }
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
                         const struct streams *streams) {
    bool is_repeat = false;
    for (size_t i = 0; i < RECENT_SIZES; i++)
        is_repeat |= holder->recent_sizes[i] == allocation->size;
    holder->repeats += is_repeat;
    holder->recent_sizes[holder->made++ % RECENT_SIZES] = allocation->size;
    if (holder->last_call == allocation->made.number)
        return;
    holder->calls++;
    holder->after_launch += streams->launch_count != holder->launches_seen;
    holder->after_wait += streams->wait_count != holder->waits_seen;
    holder->last_call = allocation->made.number;
    holder->launches_seen = streams->launch_count;
    holder->waits_seen = streams->wait_count;
}

static void add(struct memory *memory, const struct allocation *made, const struct call *call,
                bool is_handle) {
    struct allocation *old;
    if (is_handle) {
        if ((old = g_hash_table_lookup(memory->by_handle, KEY(made->address))))
            account(memory, old, -1);
        g_hash_table_insert(memory->by_handle, KEY(made->address), g_memdup2(made, sizeof *made));
        return;
    }
    // Whatever lay here went with its module, graph or context.
    bool is_inside =
        made->kind == MEMORY_MAPPED && !made->backing && held_at(memory, made->address);
    enum range_level level = made->kind == MEMORY_RESERVED ? LEVEL_RESERVATION
                             : is_inside                   ? LEVEL_BLOCK
                                                           : LEVEL_ALLOCATION;
    release_range(memory, level, made->address, made->size, call);
    ranges_add(memory->ranges[level], made);
    if (made->backing && (old = g_hash_table_lookup(memory->by_handle, KEY(made->backing))))
        old->mappings++;
}

static void allocate(struct memory *memory, const struct call *call, const struct clause *clause,
                     const struct streams *streams) {
    struct allocation made = {
        .kind = (enum memory_kind)operand_word(NULL, call, clause, 0),
        .address = operand_word(NULL, call, clause, 1),
        .size = operand_word(NULL, call, clause, 2),
        .backing = operand_word(NULL, call, clause, 4),
        .made = call_mark(call_root(call)),
    };
    if (!made.address || made.address + made.size < made.address)
        return;
    made.is_of_graph = made.kind == MEMORY_POOLED && streams->captures->len;
    made.holder = holder_for(memory, call, made.kind);
    bool is_handle = made.kind == MEMORY_ARRAY || clause->roles & ROLE_HANDLE;
    add(memory, &made, call, is_handle);
    account(memory, &made, 1);
    note_pattern(made.holder, &made, streams);
    if (memory->total_bytes > memory->peak_bytes) {
        memory->peak_bytes = memory->total_bytes;
        memory->peak = made.made;
        memory->peaks++;
    }
}

static void release(struct memory *memory, const struct call *call, const struct clause *clause) {
    enum memory_kind kind = (enum memory_kind)operand_word(NULL, call, clause, 0);
    uint64_t address = operand_word(NULL, call, clause, 1);
    uint64_t size = operand_word(NULL, call, clause, 2);
    if (kind == MEMORY_ARRAY || kind == MEMORY_PHYSICAL) {
        release_handle(memory, address, false);
        return;
    }
    if (address)
        release_range(memory, kind == MEMORY_RESERVED ? LEVEL_RESERVATION : LEVEL_ALLOCATION,
                      address, size, call);
}

static void reset(struct memory *memory, const struct call *call, int device) {
    struct allocation *allocation;
    for (uint64_t last = UINT64_MAX;
         (allocation = ranges_last(memory->ranges[LEVEL_ALLOCATION], 1, last));) {
        last = allocation->address - 1;
        // Pools and virtual memory belong to no context.
        if (!allocation->freed.track && allocation->holder->device == device &&
            allocation->kind != MEMORY_POOLED && !allocation->backing)
            release_range(memory, LEVEL_ALLOCATION, allocation->address, 1, call);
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

static void follow(struct step *step, const struct call *call) {
    struct memory *memory = &step->state->memory;
    if (!call_succeeded(call))
        return;
    FOR_PART (clause, call, PART_EFFECTS) {
        if (clause->kind == CLAUSE_ALLOCATES && !is_repeated_outside(call, clause->kind))
            allocate(memory, call, clause, &step->state->streams);
        else if (clause->kind == CLAUSE_FREES && !is_repeated_outside(call, clause->kind))
            release(memory, call, clause);
        else if (clause->kind == CLAUSE_RESETS && device_reset_by(step, call) >= 0)
            reset(memory, call, device_reset_by(step, call));
    }
}

void keys_add_allocation(GHashTable *keys, const struct allocation *allocation) {
    if (allocation) {
        keys_add_mark(keys, &allocation->made);
        keys_add_mark(keys, &allocation->freed);
    }
}

static void keep(const struct state *state, GHashTable *keys) {
    const struct memory *memory = &state->memory;
    const struct allocation *allocation;
    for (int level = 0; level < LEVEL_COUNT; level++)
        for (uint64_t last = UINT64_MAX; (allocation = ranges_last(memory->ranges[level], 1, last));
             last = allocation->address - 1)
            keys_add_allocation(keys, allocation);
    FOR_EACH_VALUE (const struct allocation, by_handle, memory->by_handle)
        keys_add_allocation(keys, by_handle);
    FOR_EACH_VALUE (const struct holder, holder, memory->holders.all)
        keys_add_mark(keys, &holder->site);
    keys_add_mark(keys, &memory->peak);
}

static bool is_undone_by(const struct state *state, const struct call *call) {
    const struct clause *clause =
        call_clause(call, call_has_clause(call, CLAUSE_FREES) ? CLAUSE_FREES : CLAUSE_ALLOCATES);
    if (!clause || !call_succeeded(call))
        return false;
    bool is_reserved = operand(NULL, call, clause, 0) == MEMORY_RESERVED;
    uint64_t address = operand_word(NULL, call, clause, 1);
    return holds_any(state->memory.ranges[is_reserved ? LEVEL_RESERVATION : LEVEL_ALLOCATION],
                     address, operand_word(NULL, call, clause, 2)) ||
           g_hash_table_contains(state->memory.by_handle, KEY(address));
}

// One call can begin a holder of each kind on each device.
uint64_t key_of_holder(const void *data) {
    const struct holder *holder = data;
    return key_of_mark(&holder->site) * 1021 + (uint64_t)holder->device * 8 + holder->kind;
}

static void save(const struct state *state, json_t *saved) {
    FOR_EACH_VALUE (const struct holder, holder, state->memory.holders.all)
        save_row(saved, "holders", row_save(key_of_holder(holder), holder, SAVED(holder)));
}

static void load(struct state *state, const json_t *saved) {
    g_autoptr(GPtrArray) holders = g_ptr_array_new();
    FOR_EACH_VALUE (struct holder, holder, state->memory.holders.all)
        g_ptr_array_add(holders, holder);
    load_rows(saved, "holders", holders, key_of_holder, SAVED(holder));
    state->memory.peak = state->memory.kept_peak;
}

const struct tracker memory_tracker = {
    .init = init,
    .clear = clear,
    .clauses = CLAUSES(ALLOCATES) | CLAUSES(FREES) | CLAUSES(RESETS),
    .follow = follow,
    .forget = forget,
    .keep = keep,
    .is_undone_by = is_undone_by,
    .save = save,
    .load = load,
};
