#include "analyzers/model/tracker.h"

static void clear(struct state *state) {
    call_release(state->solvers.latest);
    call_release(state->solvers.failed);
}

static void forget(struct state *state, const struct call *call) {
    (void)call;
    call_release(g_steal_pointer(&state->solvers.latest));
}

static void follow(struct step *step, const struct call *call) {
    struct solvers *solvers = &step->state->solvers;
    struct event note;
    if (call->parent || !call_succeeded(call))
        return;
    if (call_has_clause(call, CLAUSE_SOLVES)) {
        call_release(solvers->latest);
        solvers->latest = call_keep(call);
    }
    if (!solvers->latest || !call_note(call, NOTE_SOLVER_INFO, &note))
        return;
    struct note_solver_info seen = read_note_solver_info(&note);
    const struct allocation *memory = memory_find(&step->state->memory, seen.address);
    // The address may have passed to something else since.
    if (seen.address !=
            operand_word(NULL, solvers->latest, call_clause(solvers->latest, CLAUSE_SOLVES), 0) ||
        !memory || memory->made.time_ns > call_time_ns(solvers->latest))
        return;
    call_release(solvers->failed);
    *solvers =
        (struct solvers){NULL, solvers->latest, call_mark(call), seen.info, solvers->failures + 1};
}

static void keep(const struct state *state, GHashTable *keys) {
    keys_add_call(keys, state->solvers.latest);
    keys_add_call(keys, state->solvers.failed);
    keys_add_mark(keys, &state->solvers.shown_by);
}

const struct tracker solver_tracker = {
    .clear = clear,
    .clauses = CLAUSES(SOLVES) | CLAUSES(WAITS),
    .follow = follow,
    .forget = forget,
    .keep = keep,
};
