// What the blocks inside a pool say about a shortage. Each gives NULL if they say nothing.
#pragma once

#include "analyzers/rules/finding.h"

// For any call that failed for lack of memory. `asked` is zero if it is not known.
struct finding *finding_of_piled_blocks(const struct failure *failure, uint64_t asked);
// For a pool's own refusal: fragmentation, a cap, or more than fits.
struct finding *finding_of_refusal(const struct failure *failure, uint64_t asked);

// Adds what each pool on that GPU had reserved and in use, and the lines that held most. Returns a
// fix if giving a pool's cache back would have made room for the call.
const char *finding_add_pools(struct finding *finding, const struct failure *failure,
                              uint64_t asked);
