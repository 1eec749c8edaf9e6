// Which failed call, if any, ended the program.
#pragma once

#include "analyzers/model/model.h"

struct blame {
    const struct failure *failure; // or NULL
    const struct process *raiser;  // another process that got the failure as an exception; or NULL
    bool is_inferred;              // no exception came from the call itself
};

struct blame blame_of(const struct model *model, const struct state *state);
// The failure that ended the process itself, or NULL.
const struct failure *fatal_failure(const struct state *state);
