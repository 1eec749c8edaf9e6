// Finds the first library call that made a NaN or Inf, from the scans of --check-numerics.
#pragma once

#include "analyzers/model/operands.h"

struct non_finite {
    const struct call *call; // kept; NULL if there is none
    GPtrArray *descriptors;
    const char *operand;
    uint64_t element;
    enum number_format format;
};

// Whether this call made one, in which case `found` gets its operand and element.
bool call_made_non_finite(const struct objects *objects, const struct call *call,
                          struct non_finite *found);
