// The calls of a trace, one a line.
#pragma once

#include "tracer/read/trace.h"

struct call_filter {
    bool is_json, only_errors, with_stacks;
    const char *glob;       // of names, or NULL
    unsigned around_stream; // zero for all calls
    uint64_t around_number;
};

// Prints to stdout. `shown` has, for each stream, the number of the last call that an earlier
// round printed; it is NULL unless a running trace is being followed. Returns false if there is
// no call to show the surroundings of.
bool calls_print(struct trace *trace, const struct call_filter *filter, GHashTable *shown);
