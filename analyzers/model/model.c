#include "analyzers/model/model.h"

#include "analyzers/model/failures.h"
#include "analyzers/model/gaps.h"
#include "analyzers/model/tallies.h"
#include "analyzers/model/tensors.h"
#include "tracer/read/cursor.h"
#include "tracer/read/workers.h"

enum {
    UNKNOWN_PLACE = MAX_DEVICES,
    ABOUT_OBJECTS = 1 << CLAUSE_CREATES | 1 << CLAUSE_DESTROYS | 1 << CLAUSE_SET,
    ABOUT_STREAMS = 1 << CLAUSE_CAPTURES | 1 << CLAUSE_CAPTURED | 1 << CLAUSE_WAITS |
                    1 << CLAUSE_MARKS | 1 << CLAUSE_JOINS | 1 << CLAUSE_INSTANTIATES |
                    1 << CLAUSE_DESTROYS,
    RELEASES = 1 << CLAUSE_FREES | 1 << CLAUSE_DESTROYS,
};

// What is known while the calls inside one top-level call are followed.
struct step {
    struct state *state;
    struct thread_state *thread;
    const struct call *root;
    const struct kernel *launched;
    struct check_context checking;
};

static void free_thread(void *data) {
    struct thread_state *thread = data;
    pending_clear(&thread->open_failures);
    g_hash_table_unref(thread->failed_work);
    call_release(thread->failed_allocation);
    g_free(thread);
}

static void free_reduced_precision(void *data) {
    g_ptr_array_unref(((struct reduced_precision *)data)->descriptors);
    g_free(data);
}

struct state *state_new(const struct process *process) {
    struct state *state = g_new0(struct state, 1);
    state->process = process;
    state->objects = objects_new();
    memory_init(&state->memory);
    kernels_init(&state->kernels);
    streams_init(&state->streams);
    checks_init(&state->checks);
    communicators_init(&state->communicators);
    state->threads = g_hash_table_new_full(hash_number, NULL, NULL, free_thread);
    state->streams_in_gap = g_ptr_array_new();
    state->judged = tallies_judged(process->tallies);
    state->has_gap = (process->removed_calls && !process->tallies) || process->lost_calls;
    state->symbols = g_hash_table_new(hash_number, NULL);
    state->failures = g_ptr_array_new_with_free_func(failure_free);
    state->failures_by_site = g_hash_table_new(hash_number, NULL);
    pending_init(&state->unretried);
    state->unfinished = g_ptr_array_new_with_free_func(failure_free);
    state->reduced_precision = g_ptr_array_new_with_free_func(free_reduced_precision);
    state->kept = g_ptr_array_new_with_free_func((GDestroyNotify)call_release);
    return state;
}

void state_free(struct state *state) {
    GPtrArray *arrays[] = {state->failures, state->unfinished, state->reduced_precision,
                           state->kept, state->streams_in_gap};
    for (size_t i = 0; i < G_N_ELEMENTS(arrays); i++)
        g_ptr_array_unref(arrays[i]);
    pending_clear(&state->unretried);
    g_hash_table_unref(state->threads);
    g_hash_table_unref(state->symbols);
    g_hash_table_unref(state->judged);
    g_hash_table_unref(state->failures_by_site);
    call_release(state->asked_nvml);
    g_clear_pointer(&state->non_finite.descriptors, g_ptr_array_unref);
    fault_clear(&state->fault);
    checks_clear(&state->checks);
    communicators_clear(&state->communicators);
    streams_clear(&state->streams);
    kernels_clear(&state->kernels);
    memory_clear(&state->memory);
    objects_free(state->objects);
    g_free(state);
}

struct state *model_state(const struct model *model, const struct process *process) {
    return g_hash_table_lookup(model->states, process);
}

void model_free(struct model *model) {
    g_hash_table_unref(model->states);
    g_free(model);
}

static struct thread_state *thread_of(struct state *state, uint32_t tid) {
    if (state->last_thread && state->last_thread->tid == tid)
        return state->last_thread;
    struct thread_state *thread = g_hash_table_lookup(state->threads, KEY(tid));
    if (!thread) {
        thread = g_new0(struct thread_state, 1);
        thread->tid = tid;
        pending_init(&thread->open_failures);
        thread->failed_work = g_hash_table_new(NULL, NULL);
        g_hash_table_insert(state->threads, KEY(tid), thread);
    }
    return state->last_thread = thread;
}

// The runtime's call and the driver's inside it are one allocation.
static bool is_repeated_outside(const struct call *call, enum clause_kind kind) {
    const struct call *parent = call - call->parent;
    return call->parent && parent->function->library == API_RUNTIME &&
           call_has_clause(parent, kind);
}

// They are one launch too, and the driver's has the notes.
static bool is_repeated_inside(const struct call *call, enum clause_kind kind) {
    FOR_EACH_CALL (inner, call)
        if (inner != call && call_has_clause(inner, kind))
            return true;
    return false;
}

// A place is a device's number or a context.
static int current_device(const struct step *step) {
    uint64_t place = step->thread->place;
    if (place < MAX_DEVICES)
        return (int)place;
    value_t device =
        objects_property(step->state->objects, well_known.context, place, well_known.device);
    return device >= 0 && device < MAX_DEVICES ? (int)device : -1;
}

static struct check_context context_of(const struct step *step) {
    struct state *state = step->state;
    return (struct check_context){
        &state->checks, state->objects, &state->memory, step->root,
        state->process->devices->len > 1 && !state->has_peer_access ? current_device(step) : -1};
}

// With one GPU, all work is known to be on it.
static uint64_t place_of(const struct step *step) {
    return step->state->process->devices->len > 1 ? step->thread->place : 0;
}

static void follow_launch(struct step *step, const struct stream_call *at) {
    struct state *state = step->state;
    if (is_repeated_inside(at->call, at->clause->kind))
        return;
    const struct kernel *kernel =
        at->clause->kind == CLAUSE_LAUNCHES
            ? kernels_of_launch(&state->kernels, at->call,
                                operand_word(at->objects, at->call, at->clause, 0))
            : NULL;
    const struct launch *launch = streams_launch(&state->streams, at, kernel);
    step->launched = kernel;
    state->activity.launches++;
    // A library's kernels are its own business, and its arguments have been checked.
    if (launch && state->was_judged && call_is_core(step->root))
        check_launch(&step->checking, launch);
}

static void note_reduced_precision(struct state *state, const struct call *call) {
    FOR_EACH (struct reduced_precision, known, state->reduced_precision) {
        if (known->first->index == call->index) {
            known->count++;
            return;
        }
    }
    struct reduced_precision found = {state_keep(state, call), descriptors_of(state, call), 1};
    g_ptr_array_add(state->reduced_precision, g_memdup2(&found, sizeof found));
}

static void note_non_finite(struct state *state, const struct call *call) {
    struct non_finite *first = &state->non_finite;
    if (first->call || !call_note(call, NOTE_NON_FINITE, &(struct event){0}) ||
        !call_made_non_finite(state->objects, call, first))
        return;
    first->call = state_keep(state, call);
    first->descriptors = descriptors_of(state, call);
}

static void follow_reset(struct step *step, const struct call *call) {
    struct state *state = step->state;
    int device = state->process->devices->len > 1 ? current_device(step) : 0;
    state->context_ended = call_mark(call);
    // Which memory was a destroyed context's is not known, so it all stays.
    if (call_clause(call, CLAUSE_DESTROYS) || device < 0)
        return;
    memory_reset(&state->memory, call, device);
    objects_reset(state->objects, call, step->thread->place);
}

static void follow_clause(struct step *step, const struct call *call, const struct clause *clause) {
    struct state *state = step->state;
    const struct objects *objects = state->objects;
    struct stream_call at = {objects, call, clause, place_of(step)};
    bool is_top = call == step->root;
    if (is_top && KIND_BIT(clause->kind) & ABOUT_STREAMS)
        streams_apply(&state->streams, &at);
    if (is_top && (clause->kind == CLAUSE_COMMUNICATES || clause->kind == CLAUSE_COLLECTIVE))
        communicators_follow(&state->communicators, call, clause);
    if (!call_succeeded(call))
        return;
    switch (clause->kind) {
    case CLAUSE_ALLOCATES:
        if (!is_repeated_outside(call, clause->kind))
            memory_allocate(&state->memory, objects, call, clause, state->activity);
        break;
    case CLAUSE_FREES:
        if (!is_repeated_outside(call, clause->kind))
            memory_free(&state->memory, objects, call, clause);
        break;
    case CLAUSE_LAUNCHES:
    case CLAUSE_REPLAYS:
        follow_launch(step, &at);
        break;
    case CLAUSE_LOADS:
        kernels_load(&state->kernels, objects, call, clause);
        break;
    case CLAUSE_NAMES:
        kernels_name(&state->kernels, objects, call, clause);
        break;
    case CLAUSE_REGISTERS:
        g_hash_table_insert(state->symbols, KEY(operand_word(objects, call, clause, 0)),
                            KEY(operand_word(objects, call, clause, 1)));
        break;
    case CLAUSE_SELECTS:
        if (is_top)
            step->thread->place =
                clause->operands[0] ? operand_word(objects, call, clause, 0) : UNKNOWN_PLACE;
        break;
    case CLAUSE_PEERS:
        state->has_peer_access = true;
        break;
    case CLAUSE_NODE:
        streams_add_node(
            &state->streams, &at,
            clause->operands[0]
                ? kernels_of_launch(&state->kernels, call, operand_word(objects, call, clause, 0))
                : NULL);
        break;
    case CLAUSE_RESETS:
        if (is_top)
            follow_reset(step, call);
        break;
    case CLAUSE_CREATES:
        if (call->function->library == API_DRIVER && clause->object_kind == well_known.context)
            state->context_made = call_mark(step->root);
        break;
    case CLAUSE_WAITS:
        state->activity.waits++;
        break;
    case CLAUSE_TF32:
    case CLAUSE_BACKEND:
        if (is_top && state->was_judged && clause_allows_tf32(objects, call, clause))
            note_reduced_precision(state, call);
        break;
    default:
        break;
    }
}

static inline void follow(struct step *step, const struct call *call) {
    struct state *state = step->state;
    if (call->function->hook == HOOK_INIT && call_succeeded(call) && !state->initialised.stream)
        state->initialised = call_mark(step->root);
    FOR_PART (clause, call, PART_EFFECTS)
        follow_clause(step, call, clause);
    if (call->contract->kinds & ABOUT_OBJECTS && !is_repeated_outside(call, CLAUSE_CREATES) &&
        !is_repeated_outside(call, CLAUSE_DESTROYS))
        objects_apply(state->objects, call, step->thread->place);
}

static inline void follow_tree(struct state *state, const struct call *call) {
    struct step step = {.state = state, .thread = thread_of(state, call->tid), .root = call};
    step.checking = context_of(&step);
    state->calls += call->size;
    objects_size_factors(state->objects, call);
    step.thread->last_call = call->number;
    if (!(call->contract->kinds & RELEASES) && call->function->library != API_NVTX &&
        call->status != STATUS_DEINITIALIZED)
        state->last_attempt_ns = call_time_ns(call);
    state->checks.of_call->len = 0;
    if (state->was_judged)
        check_call(&step.checking);
    // What a failing call loaded or described on its way is part of its explanation.
    bool is_flawless = call_succeeded(call);
    for (const struct call *inner = call + 1; inner < call + call->size; inner++) {
        is_flawless &= !inner->status;
        follow(&step, inner);
    }
    if (call_has_clause(call, CLAUSE_BACKEND))
        backend_apply(state->objects, call, call_clause(call, CLAUSE_BACKEND));
    if (call_is_work(call) && !call_is_core(call) && state->was_judged)
        note_non_finite(state, call);
    if (!is_flawless)
        failures_before(state, step.thread, call);
    follow(&step, call);
    if (call_succeeded(call))
        failures_after_success(state, step.thread, call, step.launched);
}

void state_replay(struct state *state, const struct call *call) {
    state->was_judged = false;
    follow_tree(state, call);
}

// A kept call lacks the calls that set up its arguments, unless they were kept for its sake.
static void follow_kept(struct state *state, const struct call *call) {
    uint64_t key = key_of_call(call);
    state->was_judged = g_hash_table_contains(state->judged, KEY(key));
    follow_tree(state, call);
    if (key == tallies_peak(state->process->tallies))
        state->kept_peak = call_mark(call);
    if (++state->kept_calls == state->process->kept_calls && !state->has_gap)
        tallies_apply(state, state->process->tallies);
}

void state_follow(struct state *state, const struct call *call) {
    if (G_UNLIKELY(call->follows_gap))
        gap_end(state, call);
    if (G_UNLIKELY(call->number <= call->stream->cut)) {
        follow_kept(state, call);
    } else {
        const struct process *process = state->process;
        state->was_judged = !state->streams_in_gap->len &&
                            (!process->lost_calls ||
                             call->end_ns < process_time_ns(process, process->first_lost_ticks));
        follow_tree(state, call);
    }
    if (G_UNLIKELY(call->precedes_gap))
        gap_begin(state, call);
}

struct building {
    struct model *model;
    model_watcher *watch;
    void *context;
};

static void follow_process(void *process, void *data) {
    const struct building *building = data;
    struct state *state = model_state(building->model, process);
    struct cursor *cursor = cursor_new(state->process->call_streams, ORDER_OF_EFFECT);
    for (const struct call *call; (call = cursor_next(cursor));) {
        if (building->watch)
            building->watch(state, call, building->context);
        state_follow(state, call);
    }
    if (building->watch)
        building->watch(state, NULL, building->context);
    cursor_free(cursor);
    // How the process ended, and with which exception, may be among what is missing.
    if (state->process->has_partial_catalog)
        gap_lose_outcomes(state);
}

struct model *model_build(struct trace *trace) {
    return model_build_watching(trace, NULL, NULL);
}

struct model *model_build_watching(struct trace *trace, model_watcher *watch, void *context) {
    struct model *model = g_new0(struct model, 1);
    model->trace = trace;
    model->states = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)state_free);
    FOR_EACH (const struct process, process, trace->processes)
        g_hash_table_insert(model->states, (void *)process, state_new(process));
    workers_share(trace->processes, follow_process, &(struct building){model, watch, context});
    FOR_EACH_VALUE (const struct state, state, model->states)
        model->calls += state->calls + state->process->removed_calls;
    return model;
}
