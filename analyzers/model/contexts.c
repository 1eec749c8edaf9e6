#include "analyzers/model/tracker.h"

enum { UNKNOWN_CONTEXT = MAX_DEVICES };

int current_device(const struct step *step) {
    uint64_t context = step->thread->context;
    if (context < MAX_DEVICES)
        return (int)context;
    value_t device =
        objects_property(step->state->objects, well_known.context, context, well_known.device);
    return device >= 0 && device < MAX_DEVICES ? (int)device : -1;
}

// What belonged to a context that is destroyed is not known, so it all stays.
int device_reset_by(const struct step *step, const struct call *call) {
    if (call->parent || !call_has_clause(call, CLAUSE_RESETS) || !call_succeeded(call) ||
        call_has_clause(call, CLAUSE_DESTROYS))
        return -1;
    const struct clause *clause = call_clause(call, CLAUSE_RESETS);
    if (clause->operands[0])
        return (int)(operand_word(NULL, call, clause, 0) % MAX_DEVICES);
    return step->state->process->devices->len > 1 ? current_device(step) : 0;
}

static void follow(struct step *step, const struct call *call) {
    struct contexts *contexts = &step->state->contexts;
    if (!call_succeeded(call))
        return;
    FOR_PART (clause, call, PART_EFFECTS) {
        if (clause->kind == CLAUSE_INITIALISES && !contexts->initialised.track)
            contexts->initialised = call_mark(step->root);
        else if (clause->kind == CLAUSE_SELECTS && !call->parent)
            step->thread->context =
                clause->operands[0] ? operand_word(NULL, call, clause, 0) : UNKNOWN_CONTEXT;
        else if (clause->kind == CLAUSE_PEERS)
            contexts->has_peer_access = true;
        else if (clause->kind == CLAUSE_RESETS && !call->parent)
            contexts->ended = call_mark(call);
        else if (clause->kind == CLAUSE_CREATES && clause->object_kind == well_known.context)
            contexts->made = call_mark(step->root);
    }
}

static bool is_undone_by(const struct state *state, const struct call *call) {
    (void)state;
    return call_succeeded(call) && call_has_clause(call, CLAUSE_RESETS);
}

const struct tracker context_tracker = {
    .clauses = CLAUSES(INITIALISES) | CLAUSES(SELECTS) | CLAUSES(PEERS) | CLAUSES(RESETS) |
               CLAUSES(CREATES),
    .follow = follow,
    .is_undone_by = is_undone_by,
};
