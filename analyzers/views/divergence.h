// The first call in which two runs really differ.
//
// Threads interleave differently each time, and programs poll for as long as things take. So calls
// are compared as collections, without addresses, handles, times and outputs: a call of one run
// differs if the other has none like it; or fewer, of a function that both call equally often.
#pragma once

#include "analyzers/views/views.h"

// An object with "good" and "bad", each a call or null, and "differing", the names of the arguments
// that they disagree in. NULL if no call differs.
json_t *divergence_of(struct trace *good, struct trace *bad);
