// Where --max-size has cut each track of a process.
#pragma once

#include "tracer/read/saved.h"
#include "tracer/read/trace.h"

struct cut_track {
    uint64_t cut, first_sequence, removed_calls;
};

// Applies the description of the cut, which is JSON.
void cut_read(struct process *process, const GByteArray *text);
