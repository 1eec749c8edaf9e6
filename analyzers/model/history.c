#include "analyzers/model/tracker.h"

enum { MOST_HANDLES = 1024 };

struct entry {
    struct act *act;
    uint64_t slot;      // a later entry with the same one takes its place, unless it is zero
    bool is_repeatable; // or else only the model needs it
};

// Earlier acts hold it as it then was, so one that is shared is copied before it is changed.
struct history {
    unsigned references, life;
    GArray *entries;
};

struct handles {
    unsigned count, inputs; // the inputs come first
    uint64_t values[MOST_HANDLES];
};

static void clear_act(void *data) {
    struct act *act = data;
    call_release(act->call);
    for (unsigned i = 0; i < act->use_count; i++)
        g_clear_pointer(&act->uses[i].past, history_release);
}

static void release_act(void *act) {
    g_rc_box_release_full(act, clear_act);
}

static void clear_entry(void *entry) {
    release_act(((struct entry *)entry)->act);
}

static struct history *history_new(unsigned life) {
    struct history history = {1, life, g_array_new(FALSE, FALSE, sizeof(struct entry))};
    g_array_set_clear_func(history.entries, clear_entry);
    return g_memdup2(&history, sizeof history);
}

void history_release(struct history *history) {
    if (--history->references)
        return;
    g_array_unref(history->entries);
    g_free(history);
}

static void append(struct history *history, struct entry entry) {
    entry.act = g_rc_box_acquire(entry.act);
    g_array_append_val(history->entries, entry);
}

static void add_entry(struct history **place, struct entry entry) {
    struct history *old = *place;
    if (old->references > 1) {
        *place = history_new(old->life);
        for (unsigned i = 0; i < old->entries->len; i++)
            append(*place, g_array_index(old->entries, struct entry, i));
        history_release(old);
    }
    for (unsigned i = entry.slot ? (*place)->entries->len : 0; i-- > 0;)
        if (g_array_index((*place)->entries, struct entry, i).slot == entry.slot)
            g_array_remove_index((*place)->entries, i);
    append(*place, entry);
}

bool is_stream_type(const struct api *api, const struct api_type *type) {
    const char *name = api_string(api, type->name);
    return strcmp(name, "cudaStream_t") == 0 || strcmp(name, "CUstream") == 0;
}

static void add_handles(struct handles *handles, const struct call *call, bool are_outputs) {
    const struct api *api = call_api(call);
    if (are_outputs && !call->function->pointee_count)
        return;
    for (unsigned i = 0; i < call->function->param_count; i++) {
        const struct api_param *param = api_param(api, call->function->first_param + i);
        struct pointee values = {.type = api_type(api, param->type),
                                 .bytes = call->args + param->offset,
                                 .size = param->size};
        bool is_output = call->function->pointee_count && call_pointee(call, i, 0, &values) &&
                         values.form->is_output;
        if (values.type->kind != TYPE_HANDLE || !values.type->size || is_output != are_outputs)
            continue;
        for (size_t at = 0; at + values.type->size <= values.size && handles->count < MOST_HANDLES;
             at += values.type->size)
            handles->values[handles->count++] =
                (uint64_t)api_read_integer(values.bytes + at, values.type->size, false);
    }
}

static void find_handles(struct handles *handles, const struct call *call) {
    handles->count = 0;
    add_handles(handles, call, false);
    handles->inputs = handles->count;
    add_handles(handles, call, true);
}

static bool is_output(const struct handles *handles, uint64_t handle) {
    for (unsigned i = handles->inputs; i < handles->count; i++)
        if (handles->values[i] == handle)
            return true;
    return false;
}

// It does not hold the past of `own`, or every setting ever made would be kept.
static struct act *act_new(const struct histories *histories, const struct call *call,
                           const struct handles *handles, const struct object *own) {
    struct act *act = g_rc_box_alloc(sizeof *act + handles->count * sizeof *act->uses);
    *act = (struct act){.key = key_of_call(call),
                        .call = histories->use == HISTORY_OF_CALLS ? call_keep(call) : NULL};
    for (unsigned i = 0; i < handles->count; i++) {
        const struct object *object =
            g_hash_table_lookup(histories->latest, KEY(handles->values[i]));
        if (!object || !object->history)
            continue;
        object->history->references += object != own;
        act->uses[act->use_count++] = (struct handle_use){object->handle, object->history->life,
                                                          object == own ? NULL : object->history};
    }
    return act;
}

unsigned act_life(const struct act *act, uint64_t handle) {
    for (unsigned i = 0; i < act->use_count; i++)
        if (act->uses[i].handle == handle)
            return act->uses[i].life;
    return 0;
}

// A setting replaces the last one by the same function, of the same attribute, with the same
// outcome.
static uint64_t slot_of(const struct call *call) {
    static const enum clause_kind kinds[] = {CLAUSE_CONFIGURES, CLAUSE_BACKEND, CLAUSE_SET};
    const struct clause *clause = NULL;
    for (size_t i = 0; !clause && i < G_N_ELEMENTS(kinds); i++)
        clause = call_clause(call, kinds[i]);
    if (!clause && !call_has_clause(call, CLAUSE_INSTANTIATES))
        return 0;
    uint64_t attribute = clause ? operand_word(NULL, call, clause, 1) : 0;
    return attribute << 18 | (uint64_t)call->index << 2 | (uint64_t)call_succeeded(call) << 1 | 1;
}

static void add_changes(struct state *state, const struct call *call, GPtrArray *changed) {
    struct histories *histories = &state->histories;
    bool may_repeat = call_succeeded(call) && !call_is_core(call);
    struct handles handles;
    find_handles(&handles, call);
    FOR_EACH (struct object, object, changed) {
        object->has_changed = false;
        if (!object->history && !object->destroyed.track) {
            object->history =
                history_new(may_repeat && object->created.track ? ++histories->lives : 0);
            g_hash_table_insert(histories->latest, KEY(object->handle), object);
        }
    }
    const struct clause *configures = call_clause(call, CLAUSE_CONFIGURES);
    const struct object *configured =
        configures ? objects_of_clause(state->objects, call, configures) : NULL;

    // cuDNN fetches into many descriptors at once.
    struct act *filling =
        handles.count > handles.inputs ? act_new(histories, call, &handles, NULL) : NULL;
    FOR_EACH (struct object, object, changed) {
        if (object->history && is_output(&handles, object->handle)) {
            add_entry(&object->history, (struct entry){filling, 0, may_repeat});
        } else if (object->history) {
            struct act *act = act_new(histories, call, &handles, object);
            bool is_made = act_life(act, object->handle) && !object->history->entries->len;
            add_entry(&object->history,
                      (struct entry){act, slot_of(call),
                                     may_repeat && (object == configured || is_made)});
            release_act(act);
        }
    }
    g_clear_pointer(&filling, release_act);
    g_ptr_array_set_size(changed, 0);
}

static const struct handles no_handles;

// A graph rests on all that was queued while it was captured.
static void add_captured(struct state *state, const struct call *call) {
    struct histories *histories = &state->histories;
    if (!histories->captured)
        histories->captured = history_new(0);
    if (call_is_work(call) || call_is_core(call)) {
        struct act *act = act_new(histories, call, &no_handles, NULL);
        append(histories->captured, (struct entry){.act = act});
        release_act(act);
    }
    const struct clause *ends = call_succeeded(call) ? call_clause(call, CLAUSE_ENDS_GRAPH) : NULL;
    struct object *graph =
        ends ? objects_find(state->objects, well_known.graph, operand_word(NULL, call, ends, 1))
             : NULL;
    for (unsigned i = 0; graph && graph->history && i < histories->captured->entries->len; i++)
        add_entry(&graph->history, g_array_index(histories->captured->entries, struct entry, i));
    if (!state->streams.captures->len)
        g_clear_pointer(&histories->captured, history_release);
}

static void end(struct step *step) {
    struct state *state = step->state;

    if (objects_changed(state->objects)->len)
        add_changes(state, step->root, objects_changed(state->objects));
    if (state->histories.captured || state->streams.captures->len)
        add_captured(state, step->root);
}

static void add_pasts(GPtrArray *histories, const struct act *act) {
    for (unsigned i = 0; i < act->use_count; i++)
        if (act->uses[i].past)
            g_ptr_array_add(histories, act->uses[i].past);
}

// The acts of these histories and of all that they rest on, which are added to them.
static GPtrArray *acts_behind(GPtrArray *histories, bool only_repeatable) {
    GPtrArray *acts = g_ptr_array_new_with_free_func(release_act);
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    for (unsigned at = 0; at < histories->len; at++) {
        const struct history *history = histories->pdata[at];
        unsigned count = g_hash_table_add(seen, (void *)history) ? history->entries->len : 0;
        for (unsigned i = 0; i < count; i++) {
            struct entry entry = g_array_index(history->entries, struct entry, i);
            if ((only_repeatable && !entry.is_repeatable) || !g_hash_table_add(seen, entry.act))
                continue;
            g_ptr_array_add(acts, g_rc_box_acquire(entry.act));
            add_pasts(histories, entry.act);
        }
    }
    return acts;
}

static struct act *act_of(const struct state *state, const struct call *call) {
    struct handles handles;
    find_handles(&handles, call);
    if (call_has_clause(call, CLAUSE_CREATES))
        handles.count = handles.inputs;
    return act_new(&state->histories, call, &handles, NULL);
}

static int compare_acts(const void *first, const void *second) {
    const struct call *a = (*(const struct act *const *)first)->call;
    const struct call *b = (*(const struct act *const *)second)->call;
    return a->track == b->track ? COMPARE(a->number, b->number) : COMPARE(a->start_ns, b->start_ns);
}

GPtrArray *history_slice(const struct state *state, const struct call *call) {
    g_autoptr(GPtrArray) histories = g_ptr_array_new();
    struct act *last = act_of(state, call);
    add_pasts(histories, last);
    GPtrArray *slice = acts_behind(histories, true);
    g_ptr_array_sort(slice, compare_acts);
    g_ptr_array_add(slice, last);
    return slice;
}

void histories_keep(GPtrArray *histories, GHashTable *keys) {
    g_autoptr(GPtrArray) acts = acts_behind(histories, false);
    FOR_EACH (const struct act, act, acts)
        g_hash_table_add(keys, KEY(act->key));
}

void history_keep_used(const struct state *state, const struct call *call, GHashTable *keys) {
    g_autoptr(GPtrArray) histories = g_ptr_array_new();
    struct act *act = act_of(state, call);
    add_pasts(histories, act);
    histories_keep(histories, keys);
    release_act(act);
}

static void init(struct state *state) {
    state->histories.latest = g_hash_table_new(hash_number, NULL);
}

static void clear(struct state *state) {
    g_hash_table_unref(state->histories.latest);
    g_clear_pointer(&state->histories.captured, history_release);
}

static void forget(struct state *state, const struct call *call) {
    (void)call;
    clear(state);
    init(state);
}

static void keep(const struct state *state, GHashTable *keys) {
    g_autoptr(GPtrArray) histories = g_ptr_array_new();
    if (state->histories.captured)
        g_ptr_array_add(histories, state->histories.captured);
    histories_keep(histories, keys);
}

const struct tracker history_tracker = {
    .init = init,
    .clear = clear,
    .attends = HISTORY,
    .end = end,
    .forget = forget,
    .keep = keep,
};
