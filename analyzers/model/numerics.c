#include "analyzers/model/tensors.h"
#include "analyzers/model/tracker.h"

// What each operand's scans found, as offsets that are past its end if there was nothing.
static bool read_scans(const struct call *call, const struct operand *operand, uint64_t *before,
                       uint64_t *after) {
    struct event note;
    for (const uint8_t *at = NULL; call_next_note(call, NOTE_NON_FINITE, &at, &note);) {
        struct note_non_finite scans = read_note_non_finite(&note);
        if (scans.address != operand->address)
            continue;
        *before = scans.before[operand->format - FORMAT_HALF];
        *after = scans.after[operand->format - FORMAT_HALF];
        return true;
    }
    return false;
}

static unsigned count_at(const struct operand *operands, unsigned count, uint64_t address) {
    unsigned found = 0;
    for (unsigned i = 0; i < count; i++)
        found += operands[i].address == address;
    return found;
}

// A buffer that no contract describes, such as a bias, may have brought it in.
static bool may_come_from_elsewhere(const struct call *call, const struct operand *operands,
                                    unsigned count, const struct operand *output) {
    struct event note;
    for (const uint8_t *at = NULL; call_next_note(call, NOTE_NON_FINITE, &at, &note);)
        if (!count_at(operands, count, read_note_non_finite(&note).address) &&
            read_note_non_finite(&note).before[output->format - FORMAT_HALF] < output->bytes)
            return true;
    return false;
}

static bool made_non_finite(const struct objects *objects, const struct call *call,
                            struct non_finite *found) {
    struct operand operands[MAX_OPERANDS];
    unsigned count = call_operands(objects, call, operands);
    const struct operand *made = NULL;
    for (const struct operand *operand = operands; operand < operands + count; operand++) {
        uint64_t before;
        uint64_t after;
        if (!is_floating(operand->format) || operand->may_be_on_host)
            continue;
        if (!read_scans(call, operand, &before, &after))
            return false;
        // A NaN that has stayed where it was has not been overwritten.
        bool was_read =
            before == after || operand->is_read || count_at(operands, count, operand->address) > 1;
        if (before < operand->bytes && was_read)
            return false;
        if (after < operand->bytes && operand->is_written && !made) {
            made = operand;
            *found = (struct non_finite){.operand = made->name,
                                         .element = after / format_bytes(made->format),
                                         .format = made->format};
        }
    }
    return made && !may_come_from_elsewhere(call, operands, count, made);
}

static void note_input(struct state *state, const struct call *call, const struct operand *operand,
                       uint64_t offset) {
    struct numerics *numerics = &state->numerics;
    const struct allocation *memory = memory_find(&state->memory, operand->address);
    const struct call_mark *seen =
        g_hash_table_lookup(numerics->seen_finite, KEY(operand->address));
    struct call_mark since = memory ? memory->made : (struct call_mark){0};
    if (seen && seen->time_ns > since.time_ns)
        since = *seen;
    numerics->input = (struct non_finite_input){
        {call_keep(call), NULL, operand->name, offset / format_bytes(operand->format),
         operand->format},
        since,
        streams_launched_since(&state->streams, since.track ? since.time_ns + 1 : INT64_MIN)};
}

static void follow_inputs(struct state *state, const struct call *call) {
    enum { MOST_ADDRESSES = 1 << 16 };
    struct numerics *numerics = &state->numerics;
    struct operand operands[MAX_OPERANDS];
    unsigned count = call_operands(state->objects, call, operands);
    if (g_hash_table_size(numerics->seen_finite) > MOST_ADDRESSES)
        g_hash_table_remove_all(numerics->seen_finite);
    for (const struct operand *operand = operands; operand < operands + count; operand++) {
        uint64_t before;
        uint64_t after;
        if (numerics->input.found.call || !is_floating(operand->format) ||
            operand->may_be_on_host || !read_scans(call, operand, &before, &after))
            continue;
        struct call_mark mark = call_mark(call);
        if (before < operand->bytes && operand->is_read)
            note_input(state, call, operand, before);
        else if (after >= operand->bytes)
            g_hash_table_insert(numerics->seen_finite, KEY(operand->address),
                                g_memdup2(&mark, sizeof mark));
    }
}

// Apart, so that the calls without a note do not pay for its frame.
__attribute__((noinline)) static void review_notes(struct step *step) {
    const struct call *call = step->root;
    struct non_finite *first = &step->state->numerics.non_finite;
    if (!call_is_work(call) || call_is_core(call) || !step->state->is_checked || first->call ||
        !call_note(call, NOTE_NON_FINITE, &(struct event){0}))
        return;
    if (!made_non_finite(step->state->objects, call, first)) {
        follow_inputs(step->state, call);
        return;
    }
    first->call = call_keep(call);
    first->descriptors = descriptors_of(step->state, call);
}

static void review(struct step *step) {
    if (G_UNLIKELY(step->root->notes != step->root->notes_end))
        review_notes(step);
}

static void follow(struct step *step, const struct call *call) {
    struct state *state = step->state;
    if (call->parent || !state->is_checked || !call_succeeded(call) ||
        !call_allows_tf32(state->objects, call))
        return;
    FOR_EACH (struct reduced_precision, known, state->numerics.reduced_precision) {
        if (known->first->index == call->index) {
            known->count++;
            return;
        }
    }
    struct reduced_precision found = {call_keep(call), descriptors_of(state, call), 1};
    g_ptr_array_add(state->numerics.reduced_precision, g_memdup2(&found, sizeof found));
}

static void free_reduced_precision(void *data) {
    struct reduced_precision *reduced = data;
    call_release(reduced->first);
    g_ptr_array_unref(reduced->descriptors);
    g_free(reduced);
}

static void init(struct state *state) {
    state->numerics.reduced_precision = g_ptr_array_new_with_free_func(free_reduced_precision);
    state->numerics.seen_finite = g_hash_table_new_full(hash_number, NULL, NULL, g_free);
}

static void clear(struct state *state) {
    g_ptr_array_unref(state->numerics.reduced_precision);
    g_hash_table_unref(state->numerics.seen_finite);
    call_release(state->numerics.input.found.call);
    g_clear_pointer(&state->numerics.input.launches, g_ptr_array_unref);
    call_release(state->numerics.non_finite.call);
    g_clear_pointer(&state->numerics.non_finite.descriptors, g_ptr_array_unref);
}

static uint64_t key_of(const void *reduced) {
    return key_of_call(((const struct reduced_precision *)reduced)->first);
}

static void save(const struct state *state, json_t *saved) {
    FOR_EACH (const struct reduced_precision, each, state->numerics.reduced_precision)
        save_row(saved, "precision", row_save(key_of(each), each, SAVED(reduced_precision)));
}

static void load(struct state *state, const json_t *saved) {
    load_rows(saved, "precision", state->numerics.reduced_precision, key_of,
              SAVED(reduced_precision));
}

const struct tracker numerics_tracker = {
    .init = init,
    .clear = clear,
    .clauses = CLAUSES(TF32) | CLAUSES(BACKEND),
    .follow = follow,
    .attends = WORK,
    .review = review,
    .save = save,
    .load = load,
};
