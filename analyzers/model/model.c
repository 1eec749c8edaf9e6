#include "analyzers/model/tracker.h"
#include "tracer/read/cursor.h"
#include "tracer/read/selection.h"
#include "tracer/read/workers.h"

static const struct tracker *const trackers[] = {
    &context_tracker,  &memory_tracker,   &block_tracker,        &round_tracker,   &kernel_tracker,
    &stream_tracker,   &progress_tracker, &communicator_tracker, &object_tracker,  &history_tracker,
    &numerics_tracker, &solver_tracker,   &check_tracker,        &failure_tracker,
};

// Unrolled, the loop becomes direct calls of the members that there are.
#define FOR_EACH_TRACKER(name, member)                                                             \
    _Pragma("GCC unroll 16") for (size_t name = 0; name < G_N_ELEMENTS(trackers);                  \
                                  name++) if (trackers[name]->member)

static void free_thread(void *data) {
    thread_failures_clear(&((struct thread_state *)data)->failures);
    g_free(data);
}

struct state *state_new(const struct process *process, enum history_use history) {
    struct state *state = g_new0(struct state, 1);
    state->process = process;
    state->histories.use = history;
    state->removed_calls = process->removed_calls;
    state->followed = g_array_new(FALSE, TRUE, sizeof(uint64_t));
    state->threads = g_hash_table_new_full(hash_number, NULL, NULL, free_thread);
    state->tracks_in_gap = g_ptr_array_new();
    state->has_gap = (process->removed_calls && !process->saved_state) || process->lost_calls;
    state->checkable = keys_new();
    const json_t *keys = json_object_get(process->saved_state, "judged");
    for (size_t i = 0; i < json_array_size(keys); i++)
        g_hash_table_add(state->checkable, KEY(json_integer_value(json_array_get(keys, i))));
    FOR_EACH_TRACKER (i, init)
        trackers[i]->init(state);
    return state;
}

void state_free(struct state *state) {
    FOR_EACH_TRACKER (i, clear)
        trackers[i]->clear(state);
    g_array_unref(state->followed);
    g_ptr_array_unref(state->tracks_in_gap);
    g_hash_table_unref(state->threads);
    g_hash_table_unref(state->checkable);
    g_free(state);
}

bool state_resume(struct state *state) {
    bool can_go_on = true;
    FOR_EACH_TRACKER (i, resume)
        can_go_on &= trackers[i]->resume(state);
    return can_go_on;
}

struct cursor *state_cursor(const struct state *state) {
    FOR_EACH (struct track, track, state->process->call_tracks)
        if (state_has_followed(state, track->index, 1))
            select_after(track, g_array_index(state->followed, uint64_t, track->index));
    return cursor_new(state->process->call_tracks, ORDER_OF_EFFECT);
}

static struct thread_state *thread_of(struct state *state, uint32_t tid) {
    if (state->last_thread && state->last_thread->tid == tid)
        return state->last_thread;
    struct thread_state *thread = g_hash_table_lookup(state->threads, KEY(tid));
    if (!thread) {
        thread = g_new0(struct thread_state, 1);
        thread->tid = tid;
        thread_failures_init(&thread->failures);
        g_hash_table_insert(state->threads, KEY(tid), thread);
    }
    return state->last_thread = thread;
}

static inline void follow(struct step *step, const struct call *call) {
    FOR_EACH_TRACKER (i, clauses & call->contract->kinds)
        trackers[i]->follow(step, call);
}

static inline void follow_tree(struct state *state, const struct call *call) {
    struct step step = {state, thread_of(state, call->tid), call, call_succeeded(call), NULL};
    state->calls += call->size;
    step.thread->last_call = call->number;
    if (!(call->contract->kinds & (CLAUSES(FREES) | CLAUSES(DESTROYS) | CLAUSES(GIVES_BACK))) &&
        call->function->library != API_NVTX && call->status != STATUS_DEINITIALIZED)
        state->last_attempt_ns = call_time_ns(call);
    uint64_t has = ANY_CALL | call->contract->kinds |
                   (call->function->pointee_count ? FACTORS : 0) |
                   (state->histories.use ? HISTORY : 0) |
                   (call->function->flags & (FUNCTION_WORKS | FUNCTION_ALLOCATES) ? WORK : 0);
    FOR_EACH_TRACKER (i, begin && trackers[i]->attends & has)
        trackers[i]->begin(&step);
    // What a failing call loaded or described on its way is part of its explanation.
    for (const struct call *inner = call + 1; inner < call + call->size; inner++) {
        step.is_flawless &= !inner->status;
        follow(&step, inner);
    }
    has |= !step.is_flawless || step.thread->failures.has_open ? TROUBLE : 0;
    FOR_EACH_TRACKER (i, review && trackers[i]->attends & has)
        trackers[i]->review(&step);
    follow(&step, call);
    FOR_EACH_TRACKER (i, end && trackers[i]->attends & has)
        trackers[i]->end(&step);
}

void state_follow_unchecked(struct state *state, const struct call *call) {
    state->is_checked = false;
    follow_tree(state, call);
}

void state_keep(const struct state *state, GHashTable *keys) {
    FOR_EACH_TRACKER (i, keep)
        trackers[i]->keep(state, keys);
}

bool state_is_undone_by(const struct state *state, const struct call *call) {
    FOR_EACH_CALL (each, call) {
        FOR_EACH_TRACKER (i, is_undone_by) {
            if (trackers[i]->is_undone_by(state, each))
                return true;
        }
    }
    return false;
}

void save_row(json_t *saved, const char *name, json_t *row) {
    if (!json_object_get(saved, name))
        json_object_set_new(saved, name, json_array());
    json_array_append_new(json_object_get(saved, name), row);
}

void load_rows(const json_t *saved, const char *name, const GPtrArray *objects,
               key_function *key_of, const struct saved_field *fields) {
    const json_t *rows = json_object_get(saved, name);
    g_autoptr(GHashTable) by_key = g_hash_table_new(hash_number, NULL);
    FOR_EACH (void, object, objects)
        g_hash_table_insert(by_key, KEY(key_of(object)), object);
    for (size_t i = 0; i < json_array_size(rows); i++) {
        void *object = g_hash_table_lookup(by_key, KEY(row_key(json_array_get(rows, i))));
        if (object)
            row_load(json_array_get(rows, i), object, fields);
    }
}

json_t *state_save(const struct state *state, GHashTable *checkable) {
    json_t *saved = json_pack("{sb so}", "has_gap", state->has_gap, "state",
                              row_save(key_of_mark(&state->memory.peak), state, SAVED(state)));
    FOR_EACH_VALUE (void, key, checkable)
        save_row(saved, "judged", json_integer((intptr_t)key));
    FOR_EACH_TRACKER (i, save)
        trackers[i]->save(state, saved);
    return saved;
}

// A kept call lacks the calls that set up its arguments, unless they were kept for its sake.
static void follow_kept(struct state *state, const struct call *call) {
    const json_t *saved = state->process->saved_state;
    const json_t *totals = json_object_get(saved, "state");
    state->is_checked = g_hash_table_contains(state->checkable, KEY(key_of_call(call)));
    follow_tree(state, call);
    if (key_of_call(call) == row_key(totals))
        state->memory.kept_peak = call_mark(call);
    if (++state->kept_calls != state->process->kept_calls || state->has_gap)
        return;
    row_load(totals, state, SAVED(state));
    state->has_gap = json_is_true(json_object_get(saved, "has_gap"));
    FOR_EACH_TRACKER (i, load)
        trackers[i]->load(state, saved);
}

void state_follow(struct state *state, const struct call *call) {
    const struct process *process = state->process;
    if (G_UNLIKELY(call->follows_gap)) {
        g_ptr_array_remove_fast(state->tracks_in_gap, (void *)call->track);
        state->has_gap = true;
        FOR_EACH_TRACKER (i, forget)
            trackers[i]->forget(state, call);
    }
    if (G_UNLIKELY(call->number <= call->track->cut)) {
        follow_kept(state, call);
    } else {
        state->is_checked = !state->tracks_in_gap->len &&
                            (!process->lost_calls ||
                             call->end_ns < process_time_ns(process, process->first_lost_ticks));
        follow_tree(state, call);
    }
    if (G_UNLIKELY(call->precedes_gap)) {
        g_ptr_array_add(state->tracks_in_gap, (void *)call->track);
        state->has_gap = true;
        failures_lose_outcomes(state);
    }
}

struct building {
    struct model *model;
    model_watcher *watch;
    void *context;
};

static void follow_process(void *process, void *data) {
    const struct building *building = data;
    struct state *state = model_state(building->model, process);
    struct cursor *cursor = state_cursor(state);
    for (const struct call *call; (call = cursor_next(cursor));) {
        if (state_has_followed(state, call->track->index, call->number))
            continue;
        if (building->watch)
            building->watch(state, call, building->context);
        state_follow(state, call);
    }
    if (building->watch)
        building->watch(state, NULL, building->context);
    cursor_free(cursor);
    // How the process ended, and with which exception, may be among what is missing.
    if (state->process->has_partial_catalog)
        failures_lose_outcomes(state);
}

static struct model *build(struct trace *trace, GHashTable *states, model_watcher *watch,
                           void *context) {
    struct model *model = g_new0(struct model, 1);
    model->trace = trace;
    model->states = states;
    FOR_EACH (const struct process, process, trace->processes)
        if (!g_hash_table_contains(states, process))
            g_hash_table_insert(states, (void *)process, state_new(process, HISTORY_NONE));
    workers_share(trace->processes, follow_process, &(struct building){model, watch, context});
    FOR_EACH_VALUE (const struct state, state, model->states)
        model->calls += state->calls + state->removed_calls;
    job_gather(model);
    return model;
}

GHashTable *states_new(void) {
    return g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)state_free);
}

struct model *model_build(struct trace *trace) {
    return build(trace, states_new(), NULL, NULL);
}

struct model *model_build_watching(struct trace *trace, model_watcher *watch, void *context) {
    return build(trace, states_new(), watch, context);
}

struct model *model_complete(struct trace *trace, GHashTable *states) {
    return build(trace, states, NULL, NULL);
}

struct state *model_state(const struct model *model, const struct process *process) {
    return g_hash_table_lookup(model->states, process);
}

void model_free(struct model *model) {
    job_clear(&model->job);
    g_hash_table_unref(model->states);
    g_free(model);
}
