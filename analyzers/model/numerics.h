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

// The first call that was given one, if none had made one before.
struct non_finite_input {
    struct non_finite found;
    struct call_mark since; // last saw that buffer without any, or made it; it may be empty
    GPtrArray *launches;    // the latest of each kernel from each line since then
};

struct numerics {
    GPtrArray *reduced_precision;
    struct non_finite non_finite;
    struct non_finite_input input;
    GHashTable *seen_finite; // the mark of the last scan that found none, by address
};
