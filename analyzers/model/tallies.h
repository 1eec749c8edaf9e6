// What the kept calls of a trace that --max-size has cut cannot tell: how often things happened,
// and what became of failures. The JSON is part of the trace format.
#pragma once

#include "analyzers/model/model.h"

// Names a call within its process, whatever other processes the trace has.
static inline uint64_t call_key(const struct stream *stream, uint64_t number) {
    return (uint64_t)stream->index << 48 | (number & ((UINT64_C(1) << 48) - 1));
}

static inline uint64_t key_of_call(const struct call *call) {
    return call_key(call->stream, call->number);
}

static inline uint64_t key_of_mark(const struct call_mark *mark) {
    return call_key(mark->stream, mark->number);
}

// `judged` has the keys of the kept calls whose handles and buffers were kept with them.
json_t *tallies_of(const struct state *state, GHashTable *judged);
// Those keys, and that of the call at the peak; and, after the last kept call, the rest.
GHashTable *tallies_judged(const json_t *tallies);
uint64_t tallies_peak(const json_t *tallies);
void tallies_apply(struct state *state, const json_t *tallies);
