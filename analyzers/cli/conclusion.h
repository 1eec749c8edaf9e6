// What a launcher says when its program has ended.
#pragma once

#include "analyzers/cli/program.h"
#include "tracer/read/packer.h"

#include <jansson.h>

// Returns the facts about this machine that the trace needs to read the same elsewhere, or NULL.
json_t *conclude(const struct program *program, const struct outcome *outcome,
                 const struct packing *packing);
