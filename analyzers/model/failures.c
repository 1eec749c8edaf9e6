#include "analyzers/model/blocks.h"
#include "analyzers/model/outcomes.h"
#include "analyzers/model/tensors.h"
#include "tracer/api/status.h"

static void replace(const struct call **place, const struct call *kept) {
    call_release(*place);
    *place = kept;
}

static void free_descriptor_use(void *data) {
    struct descriptor_use *use = data;
    call_release(use->setter);
    g_clear_pointer(&use->tensors, tensors_release);
    g_free(use);
}

static const struct object *object_used(const struct state *state, const struct call *call,
                                        const struct clause *clause) {
    return clause->kind == CLAUSE_USES ? objects_of_clause(state->objects, call, clause) : NULL;
}

GPtrArray *descriptors_of(const struct state *state, const struct call *call) {
    GPtrArray *uses = g_ptr_array_new_with_free_func(free_descriptor_use);
    FOR_EACH_CLAUSE (clause, call) {
        const struct object *object = object_used(state, call, clause);
        if (!object || !(object->setter || object->tensors) || call_clause(call, CLAUSE_SET))
            continue;
        struct descriptor_use use = {clause->subject, call_acquire(object->setter),
                                     object->tensors ? g_rc_box_acquire(object->tensors) : NULL};
        g_ptr_array_add(uses, g_memdup2(&use, sizeof use));
    }
    return uses;
}

static void drop_holders(struct state *state, struct failure *failure) {
    if (failure->memory.holders)
        g_queue_unlink(&state->failures.with_holders, &failure->among_with_holders);
    g_clear_pointer(&failure->memory.holders, g_array_unref);
}

static void clear_details(struct failure *failure) {
    call_release(failure->call);
    call_release(failure->upstream);
    call_release(failure->capture_offender);
    call_release(failure->memory.asked_nvml);
    call_release(failure->memory.card_refusal);
    call_release(failure->load ? call_root(failure->load) : NULL);
    g_clear_pointer(&failure->violations, g_ptr_array_unref);
    g_clear_pointer(&failure->descriptors, g_ptr_array_unref);
    g_clear_pointer(&failure->memory.holders, g_array_unref);
}

static void free_failure(void *failure) {
    clear_details(failure);
    g_free(failure);
}

static void clear_fault(struct fault *fault) {
    GPtrArray *arrays[] = {fault->descriptors, fault->launches, fault->violations};
    for (size_t i = 0; i < G_N_ELEMENTS(arrays); i++)
        g_clear_pointer(&arrays[i], g_ptr_array_unref);

    call_release(fault->failed_allocation);
    call_release(fault->call);
}

// Copying all holders at every failure would cost their product. So the copying keeps pace with the
// calls, and the oldest copies go.
static void snapshot_holders(struct state *state, struct failure *failure) {
    enum { COPIES_A_CALL = 16, MOST_COPIES = 1 << 18, LEAST_SNAPSHOTS = 16 };
    uint64_t count = g_hash_table_size(state->memory.holders.by_site.all);
    if (state->failures.holders_copied > MOST_COPIES + COPIES_A_CALL * state->calls)
        return;
    state->failures.holders_copied += count;
    enum pool_name pool = pool_that_refused(failure->call);
    if (pool) {
        struct gaps gaps = blocks_measure_gaps(&state->memory, pool, failure->memory.device);
        failure->memory.largest_gap = gaps.largest;
        state->failures.holders_copied += gaps.work;
    }
    failure->memory.holders = holders_now(&state->memory.holders);
    g_queue_push_tail_link(&state->failures.with_holders, &failure->among_with_holders);
    while (state->failures.with_holders.length > MAX(MOST_COPIES / (count + 1), LEAST_SNAPSHOTS))
        drop_holders(state, state->failures.with_holders.head->data);
}

static void snapshot_memory(struct state *state, struct failure *failure) {
    struct memory_snapshot *snapshot = &failure->memory;
    struct event note;
    bool ran_out = false;
    // A reading from the moment of a refusal is better than one from after the clean-up.
    FOR_EACH_CALL (call, failure->call) {
        bool is_refusal = call_ran_out(call);
        if (call_note(call, NOTE_MEMORY, &note) && (is_refusal || !snapshot->total)) {
            snapshot->device = (int)(read_note_memory(&note).device % MAX_DEVICES);
            snapshot->free = read_note_memory(&note).free;
            snapshot->total = read_note_memory(&note).total;
        }
        ran_out |= is_refusal;
    }
    snapshot->may_hold_more = state->has_gap;
    snapshot->held = state->memory.holders.device_bytes[snapshot->device];
    if (ran_out)
        rounds_note_refusal(&state->rounds);
    snapshot->activity = rounds_activity(state, failure->call->stack);
    snapshot->round = rounds_unrefused(&state->rounds);
    if (ran_out || snapshot->free < snapshot->total / 2) {
        snapshot_holders(state, failure);
        snapshot->asked_nvml = call_acquire(state->failures.asked_nvml);
    }
}

// Finds the kernel that the call is about, and the call that loaded its code.
static void find_code(struct state *state, struct failure *failure) {
    FOR_EACH_CALL (call, failure->call) {
        if (call_succeeded(call))
            continue;
        FOR_EACH_CLAUSE (clause, call) {
            if (clause->kind != CLAUSE_USES && clause->kind != CLAUSE_LAUNCHES &&
                clause->kind != CLAUSE_LOADS)
                continue;
            uint64_t handle = operand_word(state->objects, call, clause, 0);
            const struct kernel *kernel = clause->kind == CLAUSE_LAUNCHES
                                              ? kernels_of_launch(&state->kernels, call, handle)
                                              : index_find(&state->kernels.by_handle, handle);
            const struct call *load =
                clause->kind == CLAUSE_LOADS
                    ? call
                    : kernels_find_load(&state->kernels, kernel ? kernel->module : handle);
            failure->kernel = kernel ? kernel : failure->kernel;
            failure->load = load ? load : failure->load;
        }
    }
    if (failure->load)
        call_acquire(call_root(failure->load));
}

static void find_earlier_calls(struct state *state, const struct thread_state *thread,
                               struct failure *failure) {
    const struct call *call = failure->call;
    FOR_EACH_CLAUSE (clause, call) {
        const struct object *object = object_used(state, call, clause);
        if (object && object->failed_setter && !failure->upstream && !call_clause(call, CLAUSE_SET))
            failure->upstream = call_acquire(object->failed_setter);
        if (object && object->created.track && object->context != thread->context &&
            object->created.tid == call->tid) {
            failure->other_context = object->created;
            failure->other_context_subject = clause->subject;
        }
    }
    FOR_EACH (const struct violation, violation, failure->violations)
        if (violation->kind == VIOLATION_UNKNOWN && !violation->address && !failure->upstream)
            failure->upstream = call_acquire(thread->failures.failed_allocation);
    const struct call *refusal = thread->failures.failed_allocation;
    if (refusal && pool_that_refused(call) &&
        failure_like(state, refusal)->work_before == thread->failures.work)
        failure->memory.card_refusal = call_acquire(refusal);
    FOR_EACH (struct graph_capture, capture, state->streams.captures) {
        bool is_offence = false;
        FOR_EACH_CALL (each, call)
            is_offence |= call_is_core(each) && each->status >= STATUS_CAPTURE_FIRST &&
                          each->status <= STATUS_CAPTURE_LAST;
        if (!capture->offender && is_offence)
            capture->offender = call_acquire(call);
        failure->capture = capture->begun;
        replace(&failure->capture_offender, call_acquire(capture->offender));
    }
}

static void describe(struct state *state, struct thread_state *thread, struct failure *failure,
                     const struct call *call) {
    drop_holders(state, failure);
    clear_details(failure);
    *failure = (struct failure){
        .among_with_holders = {.data = failure},
        .call = call_keep(call),
        .count = failure->count + 1,
        .first_ns = failure->count ? failure->first_ns : call_time_ns(call),
        .violations = g_ptr_array_new_with_free_func(violation_free),
        .descriptors = descriptors_of(state, call),
        .output = output_of(state, call),
        .work_before = thread->failures.work,
    };
    FOR_EACH (const struct violation, violation, state->checks.of_call)
        g_ptr_array_add(failure->violations, violation_copy(violation));
    snapshot_memory(state, failure);
    find_code(state, failure);
    find_earlier_calls(state, thread, failure);
}

static uint64_t site_of(const struct call *call) {
    return call_stack(call) + ((uint64_t)call->index << 32) + (uint32_t)call->status;
}

struct failure *failure_like(const struct state *state, const struct call *call) {
    return g_hash_table_lookup(state->failures.by_site, KEY(site_of(call)));
}

static void add_failure(struct state *state, struct thread_state *thread, const struct call *call) {
    struct failure *origin =
        call_clause(call, CLAUSE_LAST_ERROR) ? thread->failures.last_of_runtime : NULL;
    if (origin && origin->call->status != call->status)
        origin = NULL;
    if (origin && origin->work_before == thread->failures.work) {
        origin->was_noticed = true;
        return;
    }
    struct failure *failure = failure_like(state, call);
    if (!failure) {
        failure = g_new0(struct failure, 1);
        g_hash_table_insert(state->failures.by_site, KEY(site_of(call)), failure);
        g_ptr_array_add(state->failures.all, failure);
    }
    describe(state, thread, failure, call);
    failure->origin = origin;
    failure->work_since_origin = origin ? thread->failures.work - origin->work_before : 0;
    outcome_await(state, thread, failure);
    if (call->function->library == API_RUNTIME && !call_clause(call, CLAUSE_LAST_ERROR))
        thread->failures.last_of_runtime = failure;
    if (call_clause(call, CLAUSE_ALLOCATES) && call->function->flags & FUNCTION_ALLOCATES)
        replace(&thread->failures.failed_allocation, call_acquire(failure->call));
}

static void add_fault(struct state *state, const struct thread_state *thread,
                      const struct call *call, unsigned inner) {
    struct fault *fault = &state->failures.fault;
    *fault = (struct fault){
        .call = call_keep(call),
        .inner = inner,
        .descriptors = descriptors_of(state, call),
        .launches = streams_unfinished(&state->streams),
        .violations = g_ptr_array_new_with_free_func(violation_free),
        .launches_so_far = state->streams.launch_count,
        .last_wait = state->streams.last_wait,
        .failed_allocation = call_acquire(thread->failures.failed_allocation),
    };

    // The fault can also be the call's own, if it waits for the kernels that it launches.
    FOR_EACH (const struct violation, violation, state->checks.violations)
        if ((call_succeeded(violation->call) ||
             g_ptr_array_find(state->checks.of_call, violation, NULL)) &&
            call_time_ns(violation->call) >= state->streams.last_wait_ns)
            g_ptr_array_add(fault->violations, violation_copy(violation));
}

// Returns whether the call shows a fault.
static bool note_inner_failures(struct state *state, const struct thread_state *thread,
                                const struct call *call) {
    struct event note;
    bool has_fault = false;
    FOR_EACH_CALL (each, call) {
        if (!each->status)
            continue;
        if (call_note(each, NOTE_PROCESSES, &note))
            replace(&state->failures.asked_nvml, call_keep(call));
        if (!state->failures.failed_init && call_has_clause(each, CLAUSE_INITIALISES))
            state->failures.failed_init = call_keep(call) + (each - call);
        if (!status_is_device_fault(each->function->library, each->status) ||
            call_note_within(call, NOTE_INJECTED, &note))
            continue;
        has_fault = true;
        if (!state->failures.fault.call)
            add_fault(state, thread, call, (unsigned)(each - call));
    }
    return has_fault;
}

static void add_failures(struct state *state, struct thread_state *thread,
                         const struct call *call) {
    bool had_fault = state->failures.fault.call != NULL;
    bool shows_fault = note_inner_failures(state, thread, call);
    if (!call->result) {
        struct failure *unfinished = g_new0(struct failure, 1);
        describe(state, thread, unfinished, call);
        g_ptr_array_add(state->failures.unfinished, unfinished);
    } else if (call_failed(call) && (had_fault || shows_fault)) {
        state->failures.fault.later_failures += had_fault;
    } else if (call_failed(call)) {
        add_failure(state, thread, call);
    }
}

static void review(struct step *step) {
    if (!step->is_flawless)
        add_failures(step->state, step->thread, step->root);
}

static void end(struct step *step) {
    if (call_succeeded(step->root))
        outcomes_settle(step->state, step->thread, step->root, step->launched);
}

static void init(struct state *state) {
    state->failures.all = g_ptr_array_new_with_free_func(free_failure);
    state->failures.by_site = g_hash_table_new(hash_number, NULL);
    state->failures.unfinished = g_ptr_array_new_with_free_func(free_failure);
    pending_init(&state->failures.unretried);
}

static void clear(struct state *state) {
    struct failures *failures = &state->failures;
    g_ptr_array_unref(failures->all);
    g_hash_table_unref(failures->by_site);
    g_ptr_array_unref(failures->unfinished);
    pending_clear(&failures->unretried);
    call_release(failures->asked_nvml);
    call_release(failures->failed_init ? call_root(failures->failed_init) : NULL);
    clear_fault(&failures->fault);
}

static void forget(struct state *state, const struct call *call) {
    (void)call;
    failures_lose_outcomes(state);
}

static void keep(const struct state *state, GHashTable *keys) {
    const struct fault *fault = &state->failures.fault;
    FOR_EACH (const struct failure, failure, state->failures.all) {
        keys_add_call(keys, failure->upstream);
        keys_add_call(keys, failure->load);
        keys_add_call(keys, failure->memory.asked_nvml);
        keys_add_call(keys, failure->memory.card_refusal);
        keys_add_call(keys, failure->capture_offender);
        keys_add_mark(keys, &failure->capture);
    }
    keys_add_call(keys, state->failures.asked_nvml);
    keys_add_call(keys, fault->call);
}

static uint64_t key_of(const void *failure) {
    return key_of_call(((const struct failure *)failure)->call);
}

static void save(const struct state *state, json_t *saved) {
    json_t *held_at = json_object();
    FOR_EACH (const struct failure, failure, state->failures.all) {
        g_autofree char *name = g_strdup_printf("%" G_GUINT64_FORMAT, key_of(failure));
        save_row(saved, "failures", row_save(key_of(failure), failure, SAVED(failure)));
        for (unsigned i = 0; failure->memory.holders && i < failure->memory.holders->len; i++) {
            const struct holder *holder = &g_array_index(failure->memory.holders, struct holder, i);
            save_row(held_at, name, row_save(key_of_holder(holder), holder, SAVED(holder)));
        }
    }
    json_object_set_new(saved, "held_at", held_at);
}

static void load_holders(struct failure *failure, const json_t *held_at, GHashTable *holders) {
    g_autofree char *name = g_strdup_printf("%" G_GUINT64_FORMAT, key_of(failure));
    const json_t *rows = json_object_get(held_at, name);
    g_array_set_size(failure->memory.holders, 0);
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const struct holder *now =
            g_hash_table_lookup(holders, KEY(row_key(json_array_get(rows, i))));
        if (!now)
            continue;
        struct holder then = *now;
        row_load(json_array_get(rows, i), &then, SAVED(holder));
        then.pool %= POOL_COUNT;
        g_array_append_val(failure->memory.holders, then);
    }
}

static void load(struct state *state, const json_t *saved) {
    g_autoptr(GHashTable) holders = g_hash_table_new(hash_number, NULL);
    FOR_EACH_VALUE (struct holder, holder, state->memory.holders.by_site.all)
        g_hash_table_insert(holders, KEY(key_of_holder(holder)), holder);
    FOR_EACH (struct failure, failure, state->failures.all)
        if (failure->memory.holders)
            load_holders(failure, json_object_get(saved, "held_at"), holders);
    load_rows(saved, "failures", state->failures.all, key_of, SAVED(failure));
    outcomes_close_settled(state);
}

const struct tracker failure_tracker = {
    .init = init,
    .clear = clear,
    .attends = TROUBLE | WORK,
    .review = review,
    .end = end,
    .forget = forget,
    .keep = keep,
    .is_undone_by = outcomes_await,
    .save = save,
    .load = load,
};
