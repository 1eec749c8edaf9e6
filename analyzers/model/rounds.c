#include "analyzers/model/tracker.h"

static void read_signs(struct state *state) {
    g_ptr_array_set_size(state->rounds.signs, 0);
    FOR_EACH (struct event, event, state->process->events)
        if (event->kind == EVENT_ACTIVITY)
            g_ptr_array_add(state->rounds.signs, event);
}

static void init(struct state *state) {
    state->rounds.signs = g_ptr_array_new();
    index_init(&state->rounds.activities, NULL);
    read_signs(state);
}

static bool resume(struct state *state) {
    guint known = state->rounds.signs->len;
    read_signs(state);
    return state->rounds.signs->len == known;
}

static void clear(struct state *state) {
    g_ptr_array_unref(state->rounds.signs);
    g_hash_table_unref(state->rounds.activities.all);
}

// The outermost frame that shows one decides: an optimizer may run the model.
static enum activity find_activity(const struct state *state, uint64_t id) {
    struct event_stack stack = process_stack(state->process, id);
    if (*process_stack_origin(state->process, id).task)
        return ACTIVITY_BACKWARD;
    for (size_t i = state->rounds.signs->len ? stack.python_count : 0; i-- > 0;) {
        struct event_code code = process_code(state->process, stack.python[i].code);
        FOR_EACH (const struct event, event, state->rounds.signs) {
            struct event_activity sign = read_event_activity(event);
            if (strstr(code.file, sign.file) && strstr(code.function, sign.function))
                return (enum activity)(sign.activity % ACTIVITY_COUNT);
        }
    }
    return ACTIVITY_OTHER;
}

enum activity rounds_activity(struct state *state, uint64_t stack) {
    uintptr_t known = (uintptr_t)index_find(&state->rounds.activities, stack);
    if (!known && stack)
        index_set(&state->rounds.activities, stack, KEY(known = find_activity(state, stack) + 1));
    return known ? (enum activity)(known - 1) : ACTIVITY_OTHER;
}

static void follow(struct step *step, const struct call *call) {
    struct thread_round *own = &step->thread->round;
    const struct clause *clause = call_clause(call, CLAUSE_WAITS);
    uint64_t launches = step->state->streams.launch_count;
    if (call->parent || own->launches_seen == launches || call_has_clause(call, CLAUSE_POLLS) ||
        !clause_applies(NULL, call, clause))
        return;
    own->launches_seen = launches;
    own->has_waited |= rounds_activity(step->state, call->stack) == ACTIVITY_OTHER;
}

static uint64_t round_of(struct rounds *rounds, struct thread_round *own, enum activity activity) {
    if (activity == ACTIVITY_BACKWARD) {
        rounds->backward_count++;
        return rounds->count;
    }
    if (!own->number || own->has_waited || own->backward_seen != rounds->backward_count)
        *own = (struct thread_round){++rounds->count, own->launches_seen, rounds->backward_count,
                                     false};
    return own->number;
}

void rounds_note_allocation(struct step *step, struct holder *holder) {
    struct rounds *rounds = &step->state->rounds;
    struct growth *growth = &holder->growth;
    if (!holder->made)
        holder->activity = rounds_activity(step->state, holder->site.stack);
    uint64_t round = round_of(rounds, &step->thread->round, holder->activity);
    // Of threads that are in different rounds at once, only the latest counts.
    if (round <= growth->last_round)
        return;
    growth->last_round = round;
    growth->swellings = holder->bytes > growth->last_bytes ? growth->swellings + 1 : 0;
    growth->last_bytes = holder->bytes;
    struct remainder now = {holder->bytes, holder->count, rounds_unrefused(rounds),
                            call_time_ns(step->root), ++growth->turns};
    if (now.count > growth->to.count) {
        growth->rises++;
        growth->to = now;
    } else if (now.count - growth->from.count <= (growth->to.count - growth->from.count) / 2 ||
               now.count < growth->from.count) {
        growth->rises = 0;
        growth->from = growth->to = now;
    }
}

void rounds_note_refusal(struct rounds *rounds) {
    rounds->refused += rounds->last_refused != rounds->count;
    rounds->last_refused = rounds->count;
}

const struct tracker round_tracker = {
    .init = init,
    .clear = clear,
    .clauses = CLAUSES(WAITS),
    .follow = follow,
    .resume = resume,
};
