#include "analyzers/model/blocks.h"

#include "analyzers/model/ranges.h"
#include "analyzers/model/tracker.h"

enum { ADDRESS, SIZE, POOL, DEVICE, FOR_BACKWARD }; // the operands of `takes`

static void init(struct state *state) {
    state->memory.blocks = ranges_new();
}

static void clear(struct state *state) {
    ranges_free(state->memory.blocks);
}

static void forget(struct state *state, const struct call *call) {
    (void)call;
    clear(state);
    init(state);
}

void blocks_release(struct memory *memory, uint64_t address, uint64_t size,
                    const struct call *call) {
    struct allocation *block;
    for (uint64_t last = address + MAX(size, 1) - 1;
         address && last >= address && (block = ranges_last(memory->blocks, address, last));) {
        last = block->address - 1;
        if (block->freed.track)
            continue;
        holder_remove(&memory->holders, block->holder, block->size);
        block->freed = call_mark(call_root(call));
        ranges_retire(memory->blocks, block);
    }
}

// The call sites whose memory a block lies in are its pool's. Returns whether graphs use theirs.
static bool claim(struct memory *memory, uint64_t address, enum pool_name pool, bool is_captured) {
    const struct allocation *segment = ranges_find(memory->ranges[LEVEL_ALLOCATION], address);
    if (!segment || segment->freed.track)
        return is_captured;
    const struct allocation *backing =
        segment->backing ? g_hash_table_lookup(memory->by_handle, KEY(segment->backing)) : NULL;
    segment->holder->pool = pool;
    segment->holder->serves_graphs |= is_captured;
    if (backing) {
        backing->holder->pool = pool;
        backing->holder->serves_graphs |= is_captured;
    }
    return segment->holder->serves_graphs;
}

static enum pool_name pool_of(const struct call *call, const struct clause *clause) {
    return (enum pool_name)(operand_word(NULL, call, clause, POOL) % POOL_COUNT);
}

static void take(struct step *step, const struct call *call, const struct clause *clause) {
    struct memory *memory = &step->state->memory;
    enum pool_name pool = pool_of(call, clause);
    bool is_captured = step->state->streams.captures->len;
    struct allocation made = {.kind = MEMORY_BLOCK,
                              .address = operand_word(NULL, call, clause, ADDRESS),
                              .size = operand_word(NULL, call, clause, SIZE),
                              .made = call_mark(call_root(call))};
    if (!made.address || made.address + made.size <= made.address)
        return;
    made.is_of_graph = claim(memory, made.address, pool, is_captured);
    made.is_of_graph |= claim(memory, made.address + made.size - 1, pool, is_captured);
    made.holder = holder_for(&memory->holders, call, MEMORY_BLOCK,
                             (int)(operand_word(NULL, call, clause, DEVICE) % MAX_DEVICES));
    made.holder->pool = pool;
    made.holder->for_backward += operand_word(NULL, call, clause, FOR_BACKWARD) != 0;
    blocks_release(memory, made.address, made.size, call);
    ranges_add(memory->blocks, &made);
    rounds_note_allocation(step, made.holder);
    holder_add(&memory->holders, made.holder, made.size, call);
    memory->last_take = made.made;
}

static void follow(struct step *step, const struct call *call) {
    if (!call_succeeded(call))
        return;
    FOR_PART (clause, call, PART_EFFECTS) {
        if (clause->kind == CLAUSE_TAKES)
            take(step, call, clause);
        else if (clause->kind == CLAUSE_GIVES_BACK)
            blocks_release(&step->state->memory, operand_word(NULL, call, clause, ADDRESS), 1,
                           call);
    }
}

enum pool_name pool_that_refused(const struct call *call) {
    const struct clause *clause = call->status ? call_clause(call, CLAUSE_TAKES) : NULL;
    return clause ? pool_of(call, clause) : POOL_NONE;
}

// Frameworks free a workspace just before the call that uses it, and nothing can come between.
const struct allocation *blocks_find_stale(const struct memory *memory, uint64_t address) {
    const struct allocation *block = ranges_find(memory->blocks, address);
    if (!block || !block->freed.track || block->freed.time_ns >= memory->last_take.time_ns)
        return NULL;
    const struct allocation *segment = memory_find_outer(memory, address);
    bool is_the_pools = segment && !segment->freed.track && segment->holder->pool &&
                        segment->made.time_ns <= block->made.time_ns;
    return is_the_pools && !segment->holder->serves_graphs && !block->is_of_graph ? block : NULL;
}

static void measure_segment(struct memory *memory, const struct allocation *segment,
                            GPtrArray *inside, struct gaps *gaps) {
    uint64_t end = segment->address + segment->size;
    uint64_t unused = 0;
    uint64_t largest = 0;
    const struct allocation *block;
    g_ptr_array_set_size(inside, 0);
    for (uint64_t last = end - 1;
         last >= segment->address && (block = ranges_last(memory->blocks, segment->address, last));
         last = block->address - 1) {
        gaps->work++;
        if (block->freed.track)
            continue;
        uint64_t gap = end - MIN(block->address + block->size, end);
        unused += gap;
        largest = MAX(largest, gap);
        end = MAX(block->address, segment->address);
        g_ptr_array_add(inside, block->holder);
    }
    unused += end - segment->address;
    if (!segment->backing)
        gaps->largest = MAX(gaps->largest, MAX(largest, end - segment->address));
    FOR_EACH (struct holder, holder, inside)
        holder->splits += unused / inside->len;
}

struct gaps blocks_measure_gaps(struct memory *memory, enum pool_name pool, int device) {
    struct gaps gaps = {0};
    g_autoptr(GPtrArray) inside = g_ptr_array_new();
    const struct allocation *segment;
    FOR_EACH_VALUE (struct holder, holder, memory->holders.by_site.all)
        holder->splits = 0;
    for (uint64_t last = UINT64_MAX;
         (segment = ranges_last(memory->ranges[LEVEL_ALLOCATION], 1, last));
         last = segment->address - 1, gaps.work++)
        if (!segment->freed.track && segment->size && segment->holder->pool == pool &&
            segment->holder->device == device && !segment->holder->serves_graphs)
            measure_segment(memory, segment, inside, &gaps);
    return gaps;
}

static void keep(const struct state *state, GHashTable *keys) {
    const struct allocation *block;
    for (uint64_t last = UINT64_MAX; (block = ranges_last(state->memory.blocks, 1, last));
         last = block->address - 1)
        if (!block->freed.track)
            keys_add_mark(keys, &block->made);
}

static bool is_undone_by(const struct state *state, const struct call *call) {
    if (!(call->contract->kinds & (CLAUSES(TAKES) | CLAUSES(GIVES_BACK))) || !call_succeeded(call))
        return false;
    const struct clause *takes = call_clause(call, CLAUSE_TAKES);
    return ranges_hold_any(
        state->memory.blocks,
        operand_word(NULL, call, takes ? takes : call_clause(call, CLAUSE_GIVES_BACK), ADDRESS),
        takes ? operand_word(NULL, call, takes, SIZE) : 1);
}

const struct tracker block_tracker = {
    .init = init,
    .clear = clear,
    .clauses = CLAUSES(TAKES) | CLAUSES(GIVES_BACK),
    .follow = follow,
    .forget = forget,
    .keep = keep,
    .is_undone_by = is_undone_by,
};
