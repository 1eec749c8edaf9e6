// The half of the failure tracker that sees whether the program got past each failure.
#pragma once

#include "analyzers/model/tracker.h"

// The buffer that the call writes, or zero.
uint64_t output_of(const struct state *state, const struct call *call);

void outcome_await(struct state *state, struct thread_state *thread, struct failure *failure);
// For a top-level call that succeeded; `kernel` is what it launched, or NULL.
void outcomes_settle(struct state *state, struct thread_state *thread, const struct call *call,
                     const struct kernel *kernel);
// Whether this call might settle one.
bool outcomes_await(const struct state *state, const struct call *call);
// Stops waiting for the failures whose outcome has been set by other means.
void outcomes_close_settled(struct state *state);
