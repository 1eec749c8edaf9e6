// Solvers that said through `info` that they had no answer, as far as the program looked.
#pragma once

#include "tracer/read/call.h"

struct solvers {
    const struct call *latest; // or NULL
    // The last that failed, and the call that showed it.
    const struct call *failed;
    struct call_mark shown_by;
    uint64_t info, failures;
};
