// Describes a call as one of the operations that the kernels can compute in float64.
#pragma once

#include "analyzers/model/objects.h"
#include "kernels/kernels.h"

// The addresses are the trace's. The kind is REFERENCE_NONE if it is no such operation. `steps` is
// the call's slice.
struct reference reference_of(const struct objects *objects, const struct call *call,
                              const GPtrArray *steps);
