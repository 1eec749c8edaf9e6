// Where calls are lost, nothing that was known can be relied on: a buffer may have been freed, and
// a failure got past. The model then forgets, so that no finding rests on it.
#pragma once

#include "analyzers/model/model.h"

// After the last call before a gap in a stream; before the first after it.
void gap_begin(struct state *state, const struct call *call);
void gap_end(struct state *state, const struct call *call);
// What became of the failures that are still open cannot be known.
void gap_lose_outcomes(struct state *state);
