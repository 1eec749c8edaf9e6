#include "analyzers/compact/choice.h"

#include "analyzers/compact/lives.h"
#include "analyzers/model/failures.h"
#include "analyzers/model/operands.h"
#include "analyzers/model/ranges.h"

enum {
    MOST_DESTROYED = 4096,
    // What these do lasts as long as an object or allocation, and is kept by that.
    BY_LIFE = 1 << CLAUSE_CREATES | 1 << CLAUSE_DESTROYS | 1 << CLAUSE_ALLOCATES |
              1 << CLAUSE_FREES | 1 << CLAUSE_BACKEND | 1 << CLAUSE_INSTANTIATES |
              1 << CLAUSE_CAPTURED | 1 << CLAUSE_NODE,
};

// Of calls that are alike, such as the launches of one kernel from one line, the first and the
// latest are kept.
struct likeness {
    uint64_t first, latest;
    bool begins_lives;
};

// The same for calls in which the model found something. They are judged again each time that the
// trace is read, so what they were given is kept too.
struct evidence {
    struct likeness calls;
    GHashTable *first_context, *latest_context;
};

struct choice {
    struct state *state;
    struct lives *lives;
    struct index alike, found;
};

static void free_evidence(void *data) {
    struct evidence *evidence = data;
    g_clear_pointer(&evidence->first_context, g_hash_table_unref);
    g_clear_pointer(&evidence->latest_context, g_hash_table_unref);
    g_free(evidence);
}

struct choice *choice_new(const struct process *process) {
    struct choice *choice = g_new(struct choice, 1);
    choice->state = state_new(process);
    choice->lives = lives_new();
    index_init(&choice->alike, g_free);
    index_init(&choice->found, free_evidence);
    return choice;
}

void choice_free(struct choice *choice) {
    state_free(choice->state);
    lives_free(choice->lives);
    g_hash_table_unref(choice->alike.all);
    g_hash_table_unref(choice->found.all);
    g_free(choice);
}

static uint64_t mix(uint64_t hash, uint64_t value) {
    hash = (hash ^ value) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ hash >> 29;
}

static uint64_t likeness_of(const struct call *root) {
    uint64_t hash = mix(root->stream->index, call_stack(root));
    struct event note;
    FOR_EACH_CALL (call, root) {
        hash = mix(hash, (uint64_t)call->index << 32 | (uint32_t)call->status);
        FOR_PART (clause, call, PART_EFFECTS) {
            if (KIND_BIT(clause->kind) & BY_LIFE || clause->kind == CLAUSE_TF32)
                continue;
            hash = mix(hash, operand_word(NULL, call, clause, 0));
            hash = mix(hash,
                       operand_word(NULL, call, clause, clause->kind == CLAUSE_LAUNCHES ? 8 : 1));
            if (clause->kind == CLAUSE_LAUNCHES && call_note(call, NOTE_KERNEL, &note))
                hash = mix(hash, g_str_hash(read_note_kernel(&note).name));
        }
    }
    return hash;
}

static void add_allocation(GHashTable *keys, const struct allocation *allocation) {
    if (allocation) {
        keys_add_mark(keys, &allocation->made);
        keys_add_mark(keys, &allocation->freed);
    }
}

static void add_violation(GHashTable *keys, const struct violation *violation) {
    keys_add_mark(keys, &violation->made);
    keys_add_mark(keys, &violation->released);
    keys_add_mark(keys, &violation->captured);
}

static GHashTable *context_of(const struct choice *choice, const struct call *call) {
    const struct state *state = choice->state;
    GHashTable *keys = keys_new();
    struct operand operands[MAX_OPERANDS];
    lives_add_used(choice->lives, call, keys);
    for (unsigned i = call_operands(state->objects, call, operands); i-- > 0;)
        add_allocation(keys, memory_find(&state->memory, operands[i].address));
    FOR_EACH (const struct violation, violation, state->checks.of_call)
        add_violation(keys, violation);
    return keys;
}

static void note_evidence(struct choice *choice, const struct call *call, uint64_t hash) {
    FOR_EACH (const struct violation, violation, choice->state->checks.of_call)
        hash = mix(hash, (uintptr_t)violation);
    struct evidence *evidence = index_find(&choice->found, hash);
    uint64_t key = key_of_call(call);
    if (!evidence) {
        index_set(&choice->found, hash, evidence = g_new0(struct evidence, 1));
        evidence->calls.first = key;
        evidence->first_context = context_of(choice, call);
    } else {
        g_clear_pointer(&evidence->latest_context, g_hash_table_unref);
        evidence->latest_context = context_of(choice, call);
    }
    evidence->calls.latest = key;
}

// Their ends may be among the lost calls.
static void forget_lives(struct choice *choice) {
    lives_free(choice->lives);
    choice->lives = lives_new();
    FOR_EACH_VALUE (struct likeness, likeness, choice->alike.all)
        if (likeness->begins_lives)
            likeness->first = likeness->latest = 0;
    g_hash_table_unref(choice->found.all);
    index_init(&choice->found, free_evidence);
}

static unsigned count_of_firsts(const struct state *state) {
    return state->reduced_precision->len + (state->non_finite.call != NULL);
}

void choice_follow(struct choice *choice, const struct call *call) {
    struct state *state = choice->state;
    if (call->follows_gap)
        forget_lives(choice);
    unsigned firsts = count_of_firsts(state);
    state_follow(state, call);
    uint64_t kinds = 0;
    FOR_EACH_CALL (each, call)
        kinds |= each->contract->kinds;
    bool has_effects = call->contract->parts[PART_EFFECTS] != call->contract->parts[PART_SETTINGS];
    bool is_found = state->was_judged && (call_failed(call) || state->checks.of_call->len ||
                                          firsts != count_of_firsts(state));
    if (is_found)
        note_evidence(
            choice, call,
            mix(likeness_of(call), firsts != count_of_firsts(state) ? count_of_firsts(state) : 0));
    lives_follow(choice->lives, state, call);
    if (!call->stack && !call->status && call->size == 1 && (!has_effects || kinds & BY_LIFE))
        return;
    uint64_t hash = likeness_of(call);
    struct likeness *likeness = index_find(&choice->alike, hash);
    if (!likeness)
        index_set(&choice->alike, hash, likeness = g_new0(struct likeness, 1));
    likeness->latest = key_of_call(call);
    likeness->first = likeness->first ? likeness->first : likeness->latest;
    likeness->begins_lives = kinds & BY_LIFE;
}

static int compare_ends(const void *a, const void *b) {
    return COMPARE((*(struct object **)b)->destroyed.time_ns,
                   (*(struct object **)a)->destroyed.time_ns);
}

static void add_objects(const struct state *state, GHashTable *keys) {
    g_autoptr(GPtrArray) destroyed = g_ptr_array_new();
    FOR_EACH_VALUE (struct object, object, objects_all(state->objects))
        if (object->destroyed.stream)
            g_ptr_array_add(destroyed, object);
    g_ptr_array_sort(destroyed, compare_ends);
    for (unsigned i = 0; i < MIN(destroyed->len, MOST_DESTROYED); i++) {
        keys_add_mark(keys, &((struct object *)destroyed->pdata[i])->created);
        keys_add_mark(keys, &((struct object *)destroyed->pdata[i])->destroyed);
    }
}

static void add_memory(const struct memory *memory, GHashTable *keys) {
    const struct allocation *allocation;
    for (uint64_t last = UINT64_MAX; (allocation = ranges_last(memory->ranges, 1, last));) {
        add_allocation(keys, allocation);
        last = allocation->address - 1;
    }
    FOR_EACH_VALUE (const struct allocation, by_handle, memory->by_handle)
        add_allocation(keys, by_handle);
    FOR_EACH_VALUE (const struct holder, holder, memory->holders.all)
        keys_add_mark(keys, &holder->site);
    keys_add_mark(keys, &memory->peak);
}

static void add_failures(const struct state *state, GHashTable *keys) {
    FOR_EACH (const struct failure, failure, state->failures) {
        keys_add_call(keys, failure->upstream);
        keys_add_call(keys, failure->load);
        keys_add_call(keys, failure->memory.asked_nvml);
        keys_add_call(keys, failure->capture_offender);
        keys_add_mark(keys, &failure->capture);
    }
    FOR_EACH (const struct communicator, communicator, state->communicators.all)
        keys_add_mark(keys, &communicator->created);
    keys_add_call(keys, state->asked_nvml);
    keys_add_call(keys, state->fault.call);
    for (unsigned i = 0; state->fault.call && i < state->fault.pointers->len; i++)
        add_allocation(keys, &g_array_index(state->fault.pointers, struct allocation, i));
}

json_t *choice_finish(struct choice *choice, GHashTable *keys) {
    g_autoptr(GHashTable) judged = keys_new();
    FOR_EACH_VALUE (const struct likeness, likeness, choice->alike.all) {
        g_hash_table_add(keys, KEY(likeness->first));
        g_hash_table_add(keys, KEY(likeness->latest));
    }
    FOR_EACH_VALUE (const struct evidence, evidence, choice->found.all) {
        g_hash_table_add(judged, KEY(evidence->calls.first));
        g_hash_table_add(judged, KEY(evidence->calls.latest));
        keys_add_all(keys, evidence->first_context);
        keys_add_all(keys, evidence->latest_context);
    }
    keys_add_all(keys, judged);
    lives_add_all(choice->lives, keys);
    add_objects(choice->state, keys);
    add_memory(&choice->state->memory, keys);
    add_failures(choice->state, keys);
    return tallies_of(choice->state, judged);
}

static bool clause_undoes(const struct state *kept, const struct call *call,
                          const struct clause *clause) {
    const struct object *object;
    switch (clause->kind) {
    case CLAUSE_ALLOCATES:
    case CLAUSE_FREES:
        return memory_holds_any(&kept->memory, operand_word(NULL, call, clause, 1),
                                operand_word(NULL, call, clause, 2));
    case CLAUSE_CREATES:
    case CLAUSE_DESTROYS:
        object = objects_of_clause(kept->objects, call, clause);
        return object && object->created.stream && !object->destroyed.stream;
    case CLAUSE_CAPTURED:
        return kept->streams.captures->len;
    default:
        return clause->kind == CLAUSE_RESETS;
    }
}

bool call_undoes(const struct state *kept, const struct call *call) {
    FOR_EACH_CALL (each, call)
        FOR_PART (clause, each, PART_EFFECTS)
            if ((call_succeeded(each) || clause->kind == CLAUSE_CAPTURED) &&
                clause_undoes(kept, each, clause))
                return true;
    return call_succeeded(call) && failures_await(kept, call);
}
