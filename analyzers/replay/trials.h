// Makes a plan's call again and again with changed arguments. One child process serves many trials,
// and is replaced when one crashes, faults or hangs.
#pragma once

#include "analyzers/replay/execute.h"

enum { MAX_EDITS = 12 };

struct trial {
    unsigned count;
    struct edit {
        struct value *place; // in the plan
        struct value value;
    } edits[MAX_EDITS];
    // Every buffer must be this many times as large as it was, and have at least these bytes.
    double growth;
    uint64_t bytes;
};

struct trials *trials_new(const struct plan *plan, unsigned seconds);
void trials_free(struct trials *trials);

// What became of the call. It has not been reached if a call before it failed, or if the buffers
// are too small.
struct replay trials_run(struct trials *trials, const struct trial *trial);

// The index of a buffer for arguments that were NULL.
static inline unsigned spare_buffer(const struct plan *plan) {
    return plan->buffers->len;
}
