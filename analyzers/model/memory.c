#include "analyzers/model/blocks.h"
#include "analyzers/model/ranges.h"
#include "analyzers/model/tracker.h"

static void init(struct state *state) {
    struct memory *memory = &state->memory;
    for (int level = 0; level < LEVEL_COUNT; level++)
        memory->ranges[level] = ranges_new();
    memory->by_handle = g_hash_table_new_full(hash_number, NULL, NULL, g_free);
    index_init(&memory->holders.by_site, g_free);
}

static void clear(struct state *state) {
    struct memory *memory = &state->memory;
    for (int level = 0; level < LEVEL_COUNT; level++)
        ranges_free(memory->ranges[level]);
    g_hash_table_unref(memory->by_handle);
    g_hash_table_unref(memory->holders.by_site.all);
}

const struct allocation *memory_find_outer(const struct memory *memory, uint64_t address) {
    const struct allocation *inner = ranges_find(memory->ranges[LEVEL_MAPPING], address);
    return inner && !inner->freed.track ? inner
                                        : ranges_find(memory->ranges[LEVEL_ALLOCATION], address);
}

const struct allocation *memory_find(const struct memory *memory, uint64_t address) {
    const struct allocation *block = ranges_find(memory->blocks, address);
    return block && !block->freed.track && !block->is_of_graph ? block
                                                               : memory_find_outer(memory, address);
}

static struct allocation *held_at(const struct memory *memory, uint64_t address) {
    struct allocation *found = ranges_find(memory->ranges[LEVEL_ALLOCATION], address);
    return found && !found->freed.track ? found : NULL;
}

static void forget(struct state *state, const struct call *call) {
    (void)call;
    struct memory *memory = &state->memory;
    for (int level = 0; level < LEVEL_COUNT; level++) {
        ranges_free(memory->ranges[level]);
        memory->ranges[level] = ranges_new();
    }
    g_hash_table_remove_all(memory->by_handle);
    holders_forget(&memory->holders);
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

static void release_handle(struct memory *memory, uint64_t handle, bool by_mapping) {
    struct allocation *allocation = g_hash_table_lookup(memory->by_handle, KEY(handle));
    if (!allocation)
        return;
    if (by_mapping)
        allocation->mappings -= allocation->mappings > 0;
    else
        allocation->is_released = true;
    if (allocation->is_released && allocation->mappings == 0) {
        holder_remove(&memory->holders, allocation->holder, allocation->size);
        g_hash_table_remove(memory->by_handle, KEY(handle));
    }
}

// And what lies within them.
static void release_range(struct memory *memory, enum range_level level, uint64_t address,
                          uint64_t size, const struct call *call) {
    for (uint64_t last = address + MAX(size, 1) - 1;;) {
        struct allocation *old = ranges_last(memory->ranges[level], address, last);
        uint64_t start = old ? old->address : address;
        if (old && !old->freed.track) {
            if (level == LEVEL_ALLOCATION) {
                release_range(memory, LEVEL_MAPPING, old->address, old->size, call);
                blocks_release(memory, old->address, old->size, call);
            }
            holder_remove(&memory->holders, old->holder, old->size);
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

static void note_pattern(struct holder *holder, const struct allocation *allocation,
                         const struct streams *streams) {
    bool is_repeat = false;
    for (size_t i = 0; i < RECENT_SIZES; i++)
        is_repeat |= holder->recent_sizes[i] == allocation->size;
    holder->repeats += is_repeat;
    holder->recent_sizes[holder->made % RECENT_SIZES] = allocation->size;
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
            holder_remove(&memory->holders, old->holder, old->size);
        g_hash_table_insert(memory->by_handle, KEY(made->address), g_memdup2(made, sizeof *made));
        return;
    }
    // Whatever lay here went with its module, graph or context.
    bool is_inside =
        made->kind == MEMORY_MAPPED && !made->backing && held_at(memory, made->address);
    enum range_level level = made->kind == MEMORY_RESERVED ? LEVEL_RESERVATION
                             : is_inside                   ? LEVEL_MAPPING
                                                           : LEVEL_ALLOCATION;
    release_range(memory, level, made->address, made->size, call);
    ranges_add(memory->ranges[level], made);
    if (made->backing && (old = g_hash_table_lookup(memory->by_handle, KEY(made->backing))))
        old->mappings++;
}

static void allocate(struct step *step, const struct call *call, const struct clause *clause) {
    struct memory *memory = &step->state->memory;
    const struct streams *streams = &step->state->streams;
    struct event note;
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
    uint64_t device = call_note(call, NOTE_DEVICE, &note) ? read_note_device(&note).ordinal : 0;
    made.holder = holder_for(&memory->holders, call, made.kind, (int)(device % MAX_DEVICES));
    bool is_handle = made.kind == MEMORY_ARRAY || clause->roles & ROLE_HANDLE;
    add(memory, &made, call, is_handle);
    note_pattern(made.holder, &made, streams);
    rounds_note_allocation(step, made.holder);
    uint64_t peaks = memory->holders.peaks[PEAK_OF_DEVICE].count;
    holder_add(&memory->holders, made.holder, made.size, call);
    if (memory->holders.peaks[PEAK_OF_DEVICE].count != peaks)
        memory->peak = made.made;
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

static void follow(struct step *step, const struct call *call) {
    struct memory *memory = &step->state->memory;
    if (!call_succeeded(call))
        return;
    FOR_PART (clause, call, PART_EFFECTS) {
        if (clause->kind == CLAUSE_ALLOCATES && !is_repeated_outside(call, clause->kind))
            allocate(step, call, clause);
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
    FOR_EACH_VALUE (const struct holder, holder, memory->holders.by_site.all)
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
    return ranges_hold_any(state->memory.ranges[is_reserved ? LEVEL_RESERVATION : LEVEL_ALLOCATION],
                           address, operand_word(NULL, call, clause, 2)) ||
           g_hash_table_contains(state->memory.by_handle, KEY(address));
}

static void save(const struct state *state, json_t *saved) {
    FOR_EACH_VALUE (const struct holder, holder, state->memory.holders.by_site.all)
        save_row(saved, "holders", row_save(key_of_holder(holder), holder, SAVED(holder)));
}

static void load(struct state *state, const json_t *saved) {
    g_autoptr(GPtrArray) holders = g_ptr_array_new();
    FOR_EACH_VALUE (struct holder, holder, state->memory.holders.by_site.all)
        g_ptr_array_add(holders, holder);
    load_rows(saved, "holders", holders, key_of_holder, SAVED(holder));
    FOR_EACH (struct holder, holder, holders)
        holder->pool %= POOL_COUNT;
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
