#include "analyzers/model/failures.h"

#include "analyzers/model/tensors.h"
#include "tracer/api/status.h"

const struct call *state_keep(struct state *state, const struct call *call) {
    g_ptr_array_add(state->kept, call_keep(call));
    return state->kept->pdata[state->kept->len - 1];
}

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
        g_queue_unlink(&state->with_holders, &failure->among_with_holders);
    g_clear_pointer(&failure->memory.holders, g_array_unref);
}

static void clear_details(struct failure *failure) {
    call_release(failure->call);
    call_release(failure->upstream);
    call_release(failure->capture_offender);
    call_release(failure->memory.asked_nvml);
    call_release(failure->load ? call_root(failure->load) : NULL);
    g_clear_pointer(&failure->violations, g_ptr_array_unref);
    g_clear_pointer(&failure->descriptors, g_ptr_array_unref);
    g_clear_pointer(&failure->memory.holders, g_array_unref);
}

void failure_free(void *failure) {
    clear_details(failure);
    g_free(failure);
}

void fault_clear(struct fault *fault) {
    GPtrArray *arrays[] = {fault->descriptors, fault->launches, fault->violations};
    for (size_t i = 0; i < G_N_ELEMENTS(arrays); i++)
        g_clear_pointer(&arrays[i], g_ptr_array_unref);
    g_clear_pointer(&fault->pointers, g_array_unref);
    call_release(fault->failed_allocation);
}

// Copying all holders at every failure would cost their product. So the copying keeps pace with the
// calls, and the oldest copies go.
static void snapshot_holders(struct state *state, struct failure *failure) {
    enum { COPIES_A_CALL = 16, MOST_COPIES = 1 << 18, LEAST_SNAPSHOTS = 16 };
    uint64_t count = g_hash_table_size(state->memory.holders.all);
    if (state->holders_copied > MOST_COPIES + COPIES_A_CALL * state->calls)
        return;
    state->holders_copied += count;
    failure->memory.holders = memory_holders(&state->memory);
    g_queue_push_tail_link(&state->with_holders, &failure->among_with_holders);
    while (state->with_holders.length > MAX(MOST_COPIES / (count + 1), LEAST_SNAPSHOTS))
        drop_holders(state, state->with_holders.head->data);
}

static void snapshot_memory(struct state *state, struct failure *failure) {
    struct memory_snapshot *snapshot = &failure->memory;
    struct event note;
    bool ran_out = false;
    // A reading from the moment of a refusal is better than one from after the clean-up.
    FOR_EACH_CALL (call, failure->call) {
        bool is_refusal = call_is_core(call) && call->status == STATUS_OUT_OF_MEMORY;
        if (call_note(call, NOTE_MEMORY, &note) && (is_refusal || !snapshot->total)) {
            snapshot->device = (int)(read_note_memory(&note).device % MAX_DEVICES);
            snapshot->free = read_note_memory(&note).free;
            snapshot->total = read_note_memory(&note).total;
        }
        ran_out |= is_refusal;
    }
    snapshot->may_hold_more = state->has_gap;
    snapshot->held = state->memory.device_bytes[snapshot->device];
    if (ran_out || snapshot->free < snapshot->total / 2) {
        snapshot_holders(state, failure);
        snapshot->asked_nvml = call_acquire(state->asked_nvml);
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
        if (object && object->created.stream && object->place != thread->place &&
            object->created.tid == call->tid) {
            failure->other_place = object->created;
            failure->other_place_subject = clause->subject;
        }
    }
    FOR_EACH (const struct violation, violation, failure->violations)
        if (violation->kind == VIOLATION_UNKNOWN && !violation->address && !failure->upstream)
            failure->upstream = call_acquire(thread->failed_allocation);
    FOR_EACH (struct capture, capture, state->streams.captures) {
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

static uint64_t output_of(const struct state *state, const struct call *call) {
    uint64_t output = 0;
    FOR_EACH_CLAUSE (clause, call)
        if (clause->kind == CLAUSE_DEVICE && clause->roles & ROLE_WRITTEN)
            output = operand_word(state->objects, call, clause, 0);
    return output;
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
        .work_before = thread->work,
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
    return g_hash_table_lookup(state->failures_by_site, KEY(site_of(call)));
}

// The same for a call that failed and for one from there that succeeds, which has less of a stack.
static uint64_t entry_of(const struct call *call) {
    return call->stack + ((uint64_t)call->index << 32);
}

static void await_outcome(struct state *state, struct thread_state *thread,
                          struct failure *failure) {
    pending_add(&thread->open_failures, failure, entry_of(failure->call));
    thread->has_open_failures = true;
    if (!call_is_work(failure->call))
        return;
    g_hash_table_add(thread->failed_work, failure);
    pending_add(&state->unretried, failure, entry_of(failure->call));
    if (failure->kernel)
        pending_add(&state->unretried, failure, (uintptr_t)failure->kernel);
    state->has_unretried = true;
}

static void add_failure(struct state *state, struct thread_state *thread, const struct call *call) {
    struct failure *origin =
        call_clause(call, CLAUSE_LAST_ERROR) ? thread->last_runtime_failure : NULL;
    if (origin && origin->call->status != call->status)
        origin = NULL;
    if (origin && origin->work_before == thread->work) {
        origin->was_noticed = true;
        return;
    }
    struct failure *failure = failure_like(state, call);
    if (!failure) {
        failure = g_new0(struct failure, 1);
        g_hash_table_insert(state->failures_by_site, KEY(site_of(call)), failure);
        g_ptr_array_add(state->failures, failure);
    }
    describe(state, thread, failure, call);
    failure->origin = origin;
    failure->work_since_origin = origin ? thread->work - origin->work_before : 0;
    await_outcome(state, thread, failure);
    if (call->function->library == API_RUNTIME && !call_clause(call, CLAUSE_LAST_ERROR))
        thread->last_runtime_failure = failure;
    if (call_clause(call, CLAUSE_ALLOCATES) && call->function->flags & FUNCTION_ALLOCATES)
        replace(&thread->failed_allocation, call_acquire(failure->call));
}

static void note_pointers(struct fault *fault, const struct memory *memory,
                          const struct launch *launch) {
    for (unsigned i = 0; i < launch->parameter_count; i++) {
        const struct allocation *allocation = memory_find(memory, launch->parameters[i]);
        if (allocation)
            g_array_append_vals(fault->pointers, allocation, 1);
    }
    if (launch->nodes)
        FOR_EACH (const struct launch, node, launch->nodes)
            note_pointers(fault, memory, node);
}

static void add_fault(struct state *state, const struct thread_state *thread,
                      const struct call *call, unsigned inner) {
    struct fault *fault = &state->fault;
    *fault = (struct fault){
        .call = state_keep(state, call),
        .inner = inner,
        .descriptors = descriptors_of(state, call),
        .launches = streams_unfinished(&state->streams),
        .violations = g_ptr_array_new_with_free_func(violation_free),
        .pointers = g_array_new(FALSE, FALSE, sizeof(struct allocation)),
        .last_wait = state->streams.last_wait,
        .failed_allocation = call_acquire(thread->failed_allocation),
    };
    FOR_EACH (const struct launch, launch, fault->launches)
        note_pointers(fault, &state->memory, launch);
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
            replace(&state->asked_nvml, call_keep(call));
        if (!state->failed_init && each->function->hook == HOOK_INIT)
            state->failed_init = state_keep(state, call) + (each - call);
        if (!status_is_device_fault(each->function->library, each->status) ||
            call_note_within(call, NOTE_INJECTED, &note))
            continue;
        has_fault = true;
        if (!state->fault.call)
            add_fault(state, thread, call, (unsigned)(each - call));
    }
    return has_fault;
}

void failures_before(struct state *state, struct thread_state *thread, const struct call *call) {
    bool had_fault = state->fault.call != NULL;
    bool shows_fault = note_inner_failures(state, thread, call);
    if (!call->result) {
        struct failure *unfinished = g_new0(struct failure, 1);
        describe(state, thread, unfinished, call);
        g_ptr_array_add(state->unfinished, unfinished);
    } else if (call_failed(call) && (had_fault || shows_fault)) {
        state->fault.later_failures += had_fault;
    } else if (call_failed(call)) {
        add_failure(state, thread, call);
    }
}

// The same kernel, the same call site, or a fallback that at once writes the same output.
static bool is_retry(const struct state *state, const struct thread_state *thread,
                     const struct failure *failure, const struct call *call,
                     const struct kernel *kernel) {
    if (failure->kernel && kernel && failure->kernel == kernel)
        return true;
    if (failure->output && failure->work_before + 1 == thread->work && !call_is_core(call) &&
        failure->output == output_of(state, call))
        return true;
    return failure->call->index == call->index && failure->call->stack == call->stack;
}

// `candidates` is a set, or NULL.
static void settle_retries(struct state *state, const struct thread_state *thread,
                           GHashTable *candidates, const struct call *call,
                           const struct kernel *kernel) {
    if (!candidates)
        return;
    FOR_EACH_VALUE (struct failure, failure, candidates)
        if (is_retry(state, thread, failure, call, kernel) &&
            g_hash_table_remove(state->unretried.all, failure))
            failure->was_retried = true;
}

static void settle_work(struct state *state, const struct thread_state *thread,
                        const struct call *call, const struct kernel *kernel) {
    g_autoptr(GHashTable) from_there = pending_take(&state->unretried, entry_of(call));
    g_autoptr(GHashTable) of_kernel = pending_take(&state->unretried, (uintptr_t)kernel);
    settle_retries(state, thread, from_there, call, kernel);
    settle_retries(state, thread, of_kernel, call, kernel);
    settle_retries(state, thread, thread->failed_work, call, kernel);
    state->has_unretried = pending_has_any(&state->unretried);
}

// Work and allocations overtake all of a thread's failures, and another call only its own.
static void settle_open(struct thread_state *thread, const struct call *call) {
    bool allocates = call->function->flags & FUNCTION_ALLOCATES;
    bool overtakes_all = call_is_work(call) || allocates;
    struct pending *open = &thread->open_failures;
    g_autoptr(GHashTable) overtaken = overtakes_all ? g_hash_table_ref(open->all)
                                      : call->stack ? pending_take(open, entry_of(call))
                                                    : NULL;
    if (!overtaken)
        return;
    FOR_EACH_VALUE (struct failure, failure, overtaken) {
        if (!overtakes_all && !g_hash_table_remove(open->all, failure))
            continue;
        failure->was_overtaken = true;
        failure->was_retried |= failure->call->index == call->index &&
                                (allocates || (call->stack && call->stack == failure->call->stack));
    }
    if (overtakes_all)
        pending_empty(open);
    if (call_is_work(call))
        g_hash_table_remove_all(thread->failed_work);
    thread->has_open_failures = pending_has_any(open) || g_hash_table_size(thread->failed_work);
}

void failures_after_success(struct state *state, struct thread_state *thread,
                            const struct call *call, const struct kernel *kernel) {
    bool allocates = call->function->flags & FUNCTION_ALLOCATES;
    if (call_is_work(call)) {
        thread->work++;
        state->last_work = call_mark(call);
        if (G_UNLIKELY(state->has_unretried))
            settle_work(state, thread, call, kernel);
    }
    if (G_UNLIKELY(thread->has_open_failures))
        settle_open(thread, call);
    // A later allocation from the same place makes up for the one that failed.
    if (allocates && thread->failed_allocation && call->stack == thread->failed_allocation->stack)
        replace(&thread->failed_allocation, NULL);
}

bool failures_await(const struct state *state, const struct call *call) {
    const struct thread_state *thread = g_hash_table_lookup(state->threads, KEY(call->tid));
    bool allocates = call->function->flags & FUNCTION_ALLOCATES;
    if (thread && allocates && thread->failed_allocation &&
        call->stack == thread->failed_allocation->stack)
        return true;
    // A stale error is one with work after it.
    return thread && (call_is_work(call) || allocates) &&
           (pending_has_any(&thread->open_failures) ||
            (call_is_work(call) && thread->last_runtime_failure &&
             thread->last_runtime_failure->work_before == thread->work));
}

void failures_close_settled(struct state *state) {
    FOR_EACH_VALUE (const struct failure, failure, state->unretried.all)
        if (failure->was_retried || failure->outcome_is_lost)
            g_hash_table_iter_remove(&failure_at);
    FOR_EACH_VALUE (struct thread_state, thread, state->threads)
        FOR_EACH_VALUE (const struct failure, failure, thread->open_failures.all)
            if (failure->was_overtaken || failure->outcome_is_lost)
                g_hash_table_iter_remove(&failure_at);
}
