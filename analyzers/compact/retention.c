#include "analyzers/compact/retention.h"

#include "analyzers/model/model.h"
#include "tracer/format/hash.h"

// What these do lasts as long as an object or allocation, whose tracker keeps it.
#define OF_OBJECTS                                                                                 \
    (CLAUSES(CREATES) | CLAUSES(DESTROYS) | CLAUSES(ALLOCATES) | CLAUSES(FREES) |                  \
     CLAUSES(BACKEND) | CLAUSES(INSTANTIATES) | CLAUSES(ENDS_GRAPH) | CLAUSES(NODE) |              \
     CLAUSES(TAKES) | CLAUSES(GIVES_BACK))

// Of calls that are alike, such as the launches of one kernel from one line, the first and the
// latest are kept.
struct samples {
    uint64_t first, latest;
    bool is_of_objects;
};

// The same for calls in which the model found something. They are checkable again each time that
// the trace is read, so what they were given is kept too.
struct evidence {
    struct samples calls;
    GHashTable *first_context, *latest_context;
};

struct retention {
    struct state *state;

    struct index alike, found;
};

static void free_evidence(void *data) {
    struct evidence *evidence = data;
    g_clear_pointer(&evidence->first_context, g_hash_table_unref);
    g_clear_pointer(&evidence->latest_context, g_hash_table_unref);
    g_free(evidence);
}

struct retention *retention_new(const struct process *process) {
    struct retention *retention = g_new(struct retention, 1);
    retention->state = state_new(process, HISTORY_OF_KEYS);

    index_init(&retention->alike, g_free);
    index_init(&retention->found, free_evidence);
    return retention;
}

void retention_free(struct retention *retention) {
    state_free(retention->state);

    g_hash_table_unref(retention->alike.all);
    g_hash_table_unref(retention->found.all);
    g_free(retention);
}

static uint64_t site_key(const struct call *root) {
    uint64_t hash = hash_mix(root->track->index, call_stack(root));
    struct event note;
    FOR_EACH_CALL (call, root) {
        hash = hash_mix(hash, (uint64_t)call->index << 32 | (uint32_t)call->status);
        FOR_PART (clause, call, PART_EFFECTS) {
            if (OF_OBJECTS >> clause->kind & 1 || clause->kind == CLAUSE_TF32)
                continue;
            hash = hash_mix(hash, operand_word(NULL, call, clause, 0));
            hash = hash_mix(
                hash, operand_word(NULL, call, clause, clause->kind == CLAUSE_LAUNCHES ? 8 : 1));
            if (clause->kind == CLAUSE_LAUNCHES && call_note(call, NOTE_KERNEL, &note))
                hash = hash_mix(hash, g_str_hash(read_note_kernel(&note).name));
        }
    }
    return hash;
}

static void add_violation(GHashTable *keys, const struct violation *violation) {
    keys_add_mark(keys, &violation->made);
    keys_add_mark(keys, &violation->released);
    keys_add_mark(keys, &violation->captured);
}

static GHashTable *context_of(const struct retention *retention, const struct call *call) {
    const struct state *state = retention->state;
    GHashTable *keys = keys_new();
    struct operand operands[MAX_OPERANDS];
    history_keep_used(state, call, keys);
    for (unsigned i = call_operands(state->objects, call, operands); i-- > 0;) {
        keys_add_allocation(keys, memory_find(&state->memory, operands[i].address));
        keys_add_allocation(keys, memory_find_outer(&state->memory, operands[i].address));
    }
    FOR_EACH (const struct violation, violation, state->checks.of_call) {
        add_violation(keys, violation);
        if (violation->allocation.kind == MEMORY_BLOCK)
            keys_add_mark(keys, &state->memory.last_take);
    }
    return keys;
}

static void note_evidence(struct retention *retention, const struct call *call, uint64_t hash) {
    FOR_EACH (const struct violation, violation, retention->state->checks.of_call)
        hash = hash_mix(hash, (uintptr_t)violation);
    struct evidence *evidence = index_find(&retention->found, hash);
    uint64_t key = key_of_call(call);
    if (!evidence) {
        index_set(&retention->found, hash, evidence = g_new0(struct evidence, 1));
        evidence->calls.first = key;
        evidence->first_context = context_of(retention, call);
    } else {
        g_clear_pointer(&evidence->latest_context, g_hash_table_unref);
        evidence->latest_context = context_of(retention, call);
    }
    evidence->calls.latest = key;
}

// Their ends may be among the lost calls.
static void forget_objects(struct retention *retention) {

    FOR_EACH_VALUE (struct samples, samples, retention->alike.all)
        if (samples->is_of_objects)
            samples->first = samples->latest = 0;
    g_hash_table_unref(retention->found.all);
    index_init(&retention->found, free_evidence);
}

static unsigned count_of_firsts(const struct state *state) {
    return state->numerics.reduced_precision->len + (state->numerics.non_finite.call != NULL) +
           (state->numerics.input.found.call != NULL);
}

void retention_follow(struct retention *retention, const struct call *call) {
    struct state *state = retention->state;
    if (call->follows_gap)
        forget_objects(retention);
    unsigned firsts = count_of_firsts(state);
    state_follow(state, call);
    uint64_t kinds = 0;
    FOR_EACH_CALL (each, call)
        kinds |= each->contract->kinds;
    bool has_effects = call->contract->parts[PART_EFFECTS] != call->contract->parts[PART_SETTINGS];
    bool is_found = state->is_checked && (call_failed(call) || state->checks.of_call->len ||
                                          firsts != count_of_firsts(state));
    if (is_found)
        note_evidence(retention, call,
                      hash_mix(site_key(call),
                               firsts != count_of_firsts(state) ? count_of_firsts(state) : 0));

    if (!call->stack && !call->status && call->size == 1 && (!has_effects || kinds & OF_OBJECTS))
        return;
    uint64_t hash = site_key(call);
    struct samples *samples = index_find(&retention->alike, hash);
    if (!samples)
        index_set(&retention->alike, hash, samples = g_new0(struct samples, 1));
    samples->latest = key_of_call(call);
    samples->first = samples->first ? samples->first : samples->latest;
    samples->is_of_objects = kinds & OF_OBJECTS;
}

json_t *retention_finish(struct retention *retention, GHashTable *keys) {
    g_autoptr(GHashTable) checkable = keys_new();
    FOR_EACH_VALUE (const struct samples, samples, retention->alike.all) {
        g_hash_table_add(keys, KEY(samples->first));
        g_hash_table_add(keys, KEY(samples->latest));
    }
    FOR_EACH_VALUE (const struct evidence, evidence, retention->found.all) {
        g_hash_table_add(checkable, KEY(evidence->calls.first));
        g_hash_table_add(checkable, KEY(evidence->calls.latest));
        keys_add_all(keys, evidence->first_context);
        keys_add_all(keys, evidence->latest_context);
    }
    keys_add_all(keys, checkable);
    state_keep(retention->state, keys);
    return state_save(retention->state, checkable);
}
