#include "analyzers/rules/lines.h"

#include "analyzers/machine/place.h"

// One rise is only the last result, which a variable keeps until the next is made.
bool holder_grows_on(const struct holder *holder, uint64_t round) {
    const struct growth *growth = &holder->growth;
    uint64_t span = growth->to.round - growth->from.round;
    return growth->rises >= 2 && growth->to.bytes > growth->from.bytes &&
           round <= growth->to.round + 2 * (span / growth->rises) + 1;
}

bool holder_is_growing(const struct holder *holder, uint64_t round) {
    uint64_t span = holder->growth.to.round - holder->growth.from.round;
    return holder_grows_on(holder, round - MIN(round, span / 4));
}

uint64_t holder_growth_steps(const struct holder *holder) {
    return MAX(holder->growth.to.turn - holder->growth.from.turn, holder->growth.rises);
}

static uint64_t piled_by(const struct holder *holder) {
    return holder->growth.to.bytes - holder->growth.from.bytes;
}

static void add_growth(struct line *line, const struct holder *holder) {
    line->piled += piled_by(holder);
    line->piled_count += holder->growth.to.count - holder->growth.from.count;
    line->each_round += piled_by(holder) / holder_growth_steps(holder);
    if (!line->piling || piled_by(holder) > piled_by(line->piling)) {
        line->piling = holder;
        line->rises = holder->growth.rises;
    }
}

static int compare_lines(const void *first, const void *second) {
    return COMPARE((*(struct line *const *)second)->bytes, (*(struct line *const *)first)->bytes);
}

GPtrArray *lines_of(const GArray *holders, holder_filter *is_wanted, const void *context,
                    uint64_t round) {
    GPtrArray *lines = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GHashTable) by_place = g_hash_table_new(g_str_hash, g_str_equal);
    for (unsigned i = 0; holders && i < holders->len; i++) {
        const struct holder *holder = &g_array_index(holders, struct holder, i);
        if (!is_wanted(holder, context))
            continue;
        const char *place = stack_place(holder->site.track->process, holder->site.stack, NULL);
        place = place ? place : "an unknown place";
        struct line *line = g_hash_table_lookup(by_place, place);
        if (!line) {
            line = g_memdup2(&(struct line){.place = place, .holder = holder}, sizeof *line);
            g_hash_table_insert(by_place, (void *)place, line);
            g_ptr_array_add(lines, line);
        }
        line->bytes += holder->bytes;
        line->count += holder->count;
        line->splits += holder->splits;
        if (round && holder_is_growing(holder, round))
            add_growth(line, holder);
    }
    g_ptr_array_sort(lines, compare_lines);
    return lines;
}

bool is_block_of(const struct holder *holder, const void *context) {
    const struct pool_use *use = context;
    return holder->kind == MEMORY_BLOCK && holder->pool == use->pool &&
           holder->device == use->device;
}

struct pool_use pool_use_of(const GArray *holders, enum pool_name pool, int device) {
    struct pool_use use = {.pool = pool, .device = device};
    for (unsigned i = 0; holders && i < holders->len; i++) {
        const struct holder *holder = &g_array_index(holders, struct holder, i);
        if (is_block_of(holder, &use)) {
            use.live += holder->bytes;
            use.by_activity[holder->activity] += holder->bytes;
        } else if (holder->pool == pool && holder->device == device && is_on_device(holder->kind)) {
            use.reserved += holder->bytes;
            use.of_graphs += holder->serves_graphs ? holder->bytes : 0;
        }
    }
    return use;
}
