// What a launcher says when its program has ended.
#pragma once

#include "analyzers/model/follower.h"
#include "cli/launcher/launcher.h"
#include "tracer/pack/packer.h"

#include <jansson.h>

// Returns the facts about this machine that the trace needs to read the same elsewhere, or NULL.
json_t *conclude(const struct program *program, const struct outcome *outcome,
                 const struct packing *packing, struct follower *follower);
