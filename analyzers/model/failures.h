// Keeps what the model knew when a call failed, and follows what became of each failure.
#pragma once

#include "analyzers/model/model.h"

// For a top-level call, before the model follows it.
void failures_before(struct state *state, struct thread_state *thread, const struct call *call);
// For one that succeeded; `kernel` is what it launched, or NULL.
void failures_after_success(struct state *state, struct thread_state *thread,
                            const struct call *call, const struct kernel *kernel);

// Whether failures_after_success might settle something for this call.
bool failures_await(const struct state *state, const struct call *call);
// Stops waiting for the failures whose outcome has been set by other means.
void failures_close_settled(struct state *state);

// The failures of that function from that place, with that status; or NULL.
struct failure *failure_like(const struct state *state, const struct call *call);

// Of struct descriptor_use.
GPtrArray *descriptors_of(const struct state *state, const struct call *call);

// A copy of a top-level call that lasts as long as the state.
const struct call *state_keep(struct state *state, const struct call *call);

void failure_free(void *failure);
void fault_clear(struct fault *fault);
