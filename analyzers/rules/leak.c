// leak: memory that piles up from step to step, in a pool's blocks or before anything has failed.

#include "analyzers/rules/frameworks.h"
#include "analyzers/rules/lines.h"
#include "analyzers/rules/pools.h"

enum { MOST_LINES = 3 };

struct pile {
    GPtrArray *lines; // most piled up first
    const struct line *top;
    const struct framework *pool; // or NULL
    uint64_t bytes, each_round;
    unsigned in_graphs;        // how many of its holders were made for a backward pass
    const struct holder *last; // of those, the one that comes last in a step
};

static int compare_piles(const void *first, const void *second) {
    return COMPARE((*(struct line *const *)second)->piled, (*(struct line *const *)first)->piled);
}

struct wish {
    int device;
    uint64_t round;
};

// The growth of a pool whose blocks are not seen says little about the program's own.
static bool is_piling(const struct holder *holder, const void *context) {
    const struct wish *wish = context;
    return holder->device == wish->device && holder_is_growing(holder, wish->round) &&
           (holder->kind == MEMORY_BLOCK || holder->kind == MEMORY_POOLED ||
            (is_on_device(holder->kind) && !holder->pool &&
             !framework_of_stack(holder->site.track->process, holder->site.stack)));
}

// One operation may allocate several blocks, and only its first says so.
static bool is_for_backward(const struct holder *holder) {
    return holder->for_backward > holder->growth.rises / 2;
}

static struct pile find_pile(const GArray *holders, struct wish wish) {
    struct pile pile = {.lines = lines_of(holders, is_piling, &wish, wish.round)};
    g_ptr_array_sort(pile.lines, compare_piles);
    FOR_EACH (const struct line, line, pile.lines) {
        pile.bytes += line->piled;
        pile.each_round += line->each_round;
    }
    if (!pile.bytes)
        return pile;
    pile.top = pile.lines->pdata[0];
    const struct holder *top = pile.top->piling;
    pile.pool = top->pool ? framework_of_pool(top->pool)
                          : framework_of_stack(top->site.track->process, top->site.stack);
    for (unsigned i = 0; i < holders->len; i++) {
        const struct holder *holder = &g_array_index(holders, struct holder, i);
        if (!is_for_backward(holder) || !is_piling(holder, &wish))
            continue;
        pile.in_graphs++;
        if (!pile.last || holder->site.time_ns > pile.last->site.time_ns)
            pile.last = holder;
    }
    return pile;
}

static const char *noun_of(const struct pile *pile) {
    return pile->pool && pile->pool->block ? pile->pool->block : "allocation";
}

static void describe(struct finding *finding, const struct pile *pile) {
    finding->stack = pile->top->piling->site.stack;
    uint64_t unlisted = 0;
    unsigned unlisted_lines = 0;
    for (guint i = 1; i < pile->lines->len; i++) {
        const struct line *line = pile->lines->pdata[i];
        bool is_listed = i < MOST_LINES && line->piled > pile->bytes / 50;
        if (is_listed)
            finding_add(finding, "%s more has piled up from %s, %s each step",
                        text_bytes(line->piled), line->place, text_bytes(line->each_round));
        unlisted += is_listed ? 0 : line->piled;
        unlisted_lines += !is_listed;
    }
    if (unlisted > pile->bytes / 50)
        finding_add(finding, "and %s from %s, which `cutrace memory` lists", text_bytes(unlisted),
                    text_plural(unlisted_lines, "other line"));
    // A result that was detached would pile up alone.
    const struct holder *top = pile->top->piling;
    if (pile->in_graphs < 2 || !is_for_backward(top) || !pile->pool ||
        !pile->pool->stop_graph_leak) {
        finding->fix =
            pile->pool ? pile->pool->stop_leak
            : function_is_core(top->site.function)
                ? "Free each buffer when it is done with, or allocate one and reuse it."
                : "Create one handle and reuse it, or destroy each when it is done with.";
        return;
    }
    finding_add(finding, "autograd was recording when they were made; inferred: it keeps them for "
                         "a backward pass that has not run");
    const char *last = stack_place(finding->process, pile->last->site.stack, NULL);
    if (last && strcmp(last, pile->top->place) != 0)
        finding_add(finding, "the last result of that graph is made at %s", last);
    finding->fix = pile->pool->stop_graph_leak;
}

struct finding *finding_of_piled_blocks(const struct failure *failure, uint64_t asked) {
    enum { FEW_STEPS = 4 };
    const struct memory_snapshot *memory = &failure->memory;
    struct pile pile = find_pile(memory->holders, (struct wish){memory->device, memory->round});
    g_autoptr(GPtrArray) lines = pile.lines;
    if (!pile.top || pile.top->piling->kind != MEMORY_BLOCK)
        return NULL;
    struct pool_use use = pool_use_of(memory->holders, pile.top->piling->pool, memory->device);
    uint64_t alive = 0;
    FOR_EACH (const struct line, line, lines)
        alive += MIN(line->piled, line->bytes);
    // Without the pile there must have been room, and for more than one more step.
    if (alive < asked ||
        alive < MAX(use.live, memory->held / 2) / (pile.top->rises < FEW_STEPS ? 2 : 10))
        return NULL;
    // A pile that is followed by other work may be a data set that was loaded for it.
    uint64_t newer = 0;
    for (unsigned i = 0; i < memory->holders->len; i++) {
        const struct holder *holder = &g_array_index(memory->holders, struct holder, i);
        if (is_block_of(holder, &use) && holder->site.time_ns > pile.top->piling->growth.to.time_ns)
            newer += holder->bytes;
    }
    if (!holder_grows_on(pile.top->piling, memory->round) || newer > alive / 4)
        return NULL;
    struct finding *finding =
        finding_of_call(RULE_LEAK, failure->call, "GPU %d filled up with %ss made at %s",
                        memory->device, noun_of(&pile), pile.top->place);
    finding_add(finding, "%s from that line are alive: %s of the %s in use, %s more each step",
                text_plural(pile.top->count, noun_of(&pile)), text_bytes(pile.top->bytes),
                text_bytes(use.live), text_bytes(pile.top->each_round));
    describe(finding, &pile);
    const char *place = stack_place(finding->process, call_stack(failure->call), NULL);
    if (place)
        finding_add(finding, "%s then ran out of memory at %s", called_as(failure->call), place);
    return finding;
}

static void add_forecast(struct finding *finding, const struct state *state,
                         const struct pile *pile) {
    const struct holder *top = pile->top->piling;
    uint64_t total = process_device(state->process, top->device).memory;
    uint64_t used = memory_peak_bytes(&state->memory);
    if (total <= used || !pile->each_round)
        return;
    uint64_t steps = (total - used) / pile->each_round;
    double step_ns = (double)(top->growth.to.time_ns - top->growth.from.time_ns) /
                     (double)holder_growth_steps(top);
    finding_add(finding,
                "at this rate the card's %s are full in %s, or %s, if nothing else limits it",
                text_bytes(total), text_duration((int64_t)MIN(step_ns * (double)steps, 1e18)),
                text_plural(steps, "step"));
    finding->is_notable = true;
}

// By the end, a program has usually let go of everything, so this goes by the last step.
void examine_growth(const struct model *model, const struct state *state, GPtrArray *findings) {
    enum { LEAST_STEPS = 16, LEAST_BYTES = 64 << 20 };
    (void)model;
    uint64_t round = rounds_unrefused(&state->rounds);
    g_autoptr(GArray) growing = g_array_new(FALSE, FALSE, sizeof(struct holder));
    FOR_EACH_VALUE (const struct holder, holder, state->memory.holders.by_site.all)
        if (holder->growth.rises >= LEAST_STEPS && holder_is_growing(holder, round))
            g_array_append_vals(growing, holder, 1);
    for (int device = 0; growing->len && device < MAX_DEVICES; device++) {
        struct pile pile = find_pile(growing, (struct wish){device, round});
        g_autoptr(GPtrArray) lines = pile.lines;
        if (pile.bytes < LEAST_BYTES)
            continue;
        struct finding *finding =
            finding_new(RULE_LEAK, state->process, pile.top->piling->growth.to.time_ns,
                        "%ss made at %s pile up on GPU %d, by %s each step", noun_of(&pile),
                        pile.top->place, device, text_bytes(pile.top->each_round));
        finding->severity = SEVERITY_NOTE;
        finding_add(finding, "after %s, %s of them were alive: %s",
                    text_plural(holder_growth_steps(pile.top->piling), "step"),
                    text_count(pile.top->piled_count), text_bytes(pile.top->piled));
        add_forecast(finding, state, &pile);
        describe(finding, &pile);
        finding->fix =
            text_format("%s If they are meant to grow, there is nothing to fix.", finding->fix);
        g_ptr_array_add(findings, finding);
    }
    decline("no line's memory grew step after step");
}
