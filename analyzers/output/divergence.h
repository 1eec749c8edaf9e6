// The first call in which two runs really differ.
//
// Threads interleave differently each time, and programs poll for as long as things take. So calls
// are compared as collections, without addresses, handles, times and outputs: a call of one run
// differs if the other has none like it; or fewer, of a function that both call equally often.
#pragma once

#include "analyzers/output/views.h"

struct divergence {
    // An object with "good" and "bad", each a call or null, and "differing", the names of the
    // arguments that they disagree in. NULL if no call differs.
    json_t *first_call;
    json_t *call_counts; // {name, good, bad} for the functions that were not called equally often
};

// Adds what it could not compare to `not_compared`, as texts.
struct divergence divergence_of(struct trace *good, struct trace *bad, json_t *not_compared);

// Whether a recorded text has a part that is masked, or was cut off.
bool is_partly_hidden(const char *text);
