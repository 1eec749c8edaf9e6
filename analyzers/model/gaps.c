#include "analyzers/model/gaps.h"

#include "analyzers/model/failures.h"

void gap_lose_outcomes(struct state *state) {
    FOR_EACH_VALUE (struct failure, failure, state->unretried.all)
        failure->outcome_is_lost = true;
    FOR_EACH_VALUE (struct thread_state, thread, state->threads) {
        FOR_EACH_VALUE (struct failure, failure, thread->open_failures.all)
            failure->outcome_is_lost = true;
        thread->last_runtime_failure = NULL;
        call_release(g_steal_pointer(&thread->failed_allocation));
    }
    failures_close_settled(state);
}

void gap_begin(struct state *state, const struct call *call) {
    g_ptr_array_add(state->streams_in_gap, (void *)call->stream);
    state->has_gap = true;
    gap_lose_outcomes(state);
}

void gap_end(struct state *state, const struct call *call) {
    g_ptr_array_remove_fast(state->streams_in_gap, (void *)call->stream);
    state->has_gap = true;
    gap_lose_outcomes(state);
    objects_forget_all(state->objects);
    memory_forget(&state->memory);
    streams_clear(&state->streams);
    streams_init(&state->streams);
    g_hash_table_remove_all(state->checks.graph_verified);
    // Accepted calls from before cannot be blamed for a fault that comes now.
    state->streams.last_wait_ns = call_time_ns(call);
}
