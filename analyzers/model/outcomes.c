#include "analyzers/model/outcomes.h"

void thread_failures_init(struct thread_failures *failures) {
    pending_init(&failures->open);
    failures->failed_work = g_hash_table_new(NULL, NULL);
}

void thread_failures_clear(struct thread_failures *failures) {
    pending_clear(&failures->open);
    g_hash_table_unref(failures->failed_work);
    call_release(failures->failed_allocation);
}

uint64_t output_of(const struct state *state, const struct call *call) {
    uint64_t output = 0;
    FOR_EACH_CLAUSE (clause, call)
        if (clause->kind == CLAUSE_DEVICE && clause->roles & ROLE_WRITTEN)
            output = operand_word(state->objects, call, clause, 0);
    return output;
}

// The same for a call that failed and for one from there that succeeds, which has less of a stack.
static uint64_t entry_of(const struct call *call) {
    return call->stack + ((uint64_t)call->index << 32);
}

void outcome_await(struct state *state, struct thread_state *thread, struct failure *failure) {
    pending_add(&thread->failures.open, failure, entry_of(failure->call));
    thread->failures.has_open = true;
    if (!call_is_work(failure->call))
        return;
    g_hash_table_add(thread->failures.failed_work, failure);
    pending_add(&state->failures.unretried, failure, entry_of(failure->call));
    if (failure->kernel)
        pending_add(&state->failures.unretried, failure, (uintptr_t)failure->kernel);
    state->failures.has_unretried = true;
}

// The same kernel, the same call site, or a fallback that at once writes the same output.
static bool is_retry(const struct state *state, const struct thread_state *thread,
                     const struct failure *failure, const struct call *call,
                     const struct kernel *kernel) {
    if (failure->kernel && kernel && failure->kernel == kernel)
        return true;
    if (failure->output && failure->work_before + 1 == thread->failures.work &&
        !call_is_core(call) && failure->output == output_of(state, call))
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
            g_hash_table_remove(state->failures.unretried.all, failure))
            failure->was_retried = true;
}

static void settle_work(struct state *state, const struct thread_state *thread,
                        const struct call *call, const struct kernel *kernel) {
    g_autoptr(GHashTable) from_there = pending_take(&state->failures.unretried, entry_of(call));
    g_autoptr(GHashTable) of_kernel = pending_take(&state->failures.unretried, (uintptr_t)kernel);
    settle_retries(state, thread, from_there, call, kernel);
    settle_retries(state, thread, of_kernel, call, kernel);
    settle_retries(state, thread, thread->failures.failed_work, call, kernel);
    state->failures.has_unretried = pending_has_any(&state->failures.unretried);
}

// Work and allocations overtake all of a thread's failures, and another call only its own.
static void settle_open(struct thread_state *thread, const struct call *call) {
    bool allocates = call->function->flags & FUNCTION_ALLOCATES;
    bool overtakes_all = call_is_work(call) || allocates;
    struct pending *open = &thread->failures.open;
    g_autoptr(GHashTable) overtaken = overtakes_all ? g_hash_table_ref(open->all)
                                      : call->stack ? pending_take(open, entry_of(call))
                                                    : NULL;
    if (!overtaken)
        return;
    FOR_EACH_VALUE (struct failure, failure, overtaken) {
        if (!overtakes_all && !g_hash_table_remove(open->all, failure))
            continue;
        failure->thread_went_on = true;
        failure->was_retried |= failure->call->index == call->index &&
                                (allocates || (call->stack && call->stack == failure->call->stack));
    }
    if (overtakes_all)
        pending_empty(open);
    if (call_is_work(call))
        g_hash_table_remove_all(thread->failures.failed_work);
    thread->failures.has_open =
        pending_has_any(open) || g_hash_table_size(thread->failures.failed_work);
}

void outcomes_settle(struct state *state, struct thread_state *thread, const struct call *call,
                     const struct kernel *kernel) {
    bool allocates = call->function->flags & FUNCTION_ALLOCATES;
    if (call_is_work(call)) {
        thread->failures.work++;
        state->failures.last_work = call_mark(call);
        if (G_UNLIKELY(state->failures.has_unretried))
            settle_work(state, thread, call, kernel);
    }
    if (G_UNLIKELY(thread->failures.has_open))
        settle_open(thread, call);
    // A later allocation from the same place makes up for the one that failed.
    if (allocates && thread->failures.failed_allocation &&
        call->stack == thread->failures.failed_allocation->stack)
        call_release(g_steal_pointer(&thread->failures.failed_allocation));
}

bool outcomes_await(const struct state *state, const struct call *call) {
    if (call->parent || !call_succeeded(call))
        return false;
    const struct thread_state *thread = g_hash_table_lookup(state->threads, KEY(call->tid));
    bool allocates = call->function->flags & FUNCTION_ALLOCATES;
    if (thread && allocates && thread->failures.failed_allocation &&
        call->stack == thread->failures.failed_allocation->stack)
        return true;
    // A stale error is one with work after it.
    return thread && (call_is_work(call) || allocates) &&
           (pending_has_any(&thread->failures.open) ||
            (call_is_work(call) && thread->failures.last_of_runtime &&
             thread->failures.last_of_runtime->work_before == thread->failures.work));
}

void outcomes_close_settled(struct state *state) {
    FOR_EACH_VALUE (const struct failure, failure, state->failures.unretried.all)
        if (failure->was_retried || failure->outcome_is_lost)
            g_hash_table_iter_remove(&failure_at);
    FOR_EACH_VALUE (struct thread_state, thread, state->threads)
        FOR_EACH_VALUE (const struct failure, failure, thread->failures.open.all)
            if (failure->thread_went_on || failure->outcome_is_lost)
                g_hash_table_iter_remove(&failure_at);
}

void failures_lose_outcomes(struct state *state) {
    FOR_EACH_VALUE (struct failure, failure, state->failures.unretried.all)
        failure->outcome_is_lost = true;
    FOR_EACH_VALUE (struct thread_state, thread, state->threads) {
        FOR_EACH_VALUE (struct failure, failure, thread->failures.open.all)
            failure->outcome_is_lost = true;
        thread->failures.last_of_runtime = NULL;
        call_release(g_steal_pointer(&thread->failures.failed_allocation));
    }
    outcomes_close_settled(state);
}
