// Finds by experiment the smallest changes with which a rejected call passes.
#pragma once

#include "analyzers/replay/execute.h"

struct cures {
    struct replay unchanged; // the search is made only if this returned a failure
    GPtrArray *texts;        // "lda is at least 64 (it is 50)", the smallest first
    unsigned trials;
    bool ran_out_of_time;
};

struct cures find_cures(const struct plan *plan, unsigned seconds);
