// Float32 work that was allowed less precision; and the first library call that made a NaN or Inf,
// from the scans of --check-numerics.
#pragma once

#include "analyzers/model/operands.h"

// Calls of one function.
struct reduced_precision {
    const struct call *first;
    GPtrArray *descriptors;
    uint64_t count;
};

struct non_finite {
    const struct call *call; // NULL if there is none
    GPtrArray *descriptors;
    const char *operand;
    uint64_t element;
    enum number_format format;
};

struct numerics {
    GPtrArray *reduced_precision;
    struct non_finite non_finite;
};
