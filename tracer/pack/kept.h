// A process's kept file: all that is left of the calls before a cut. It has those of them that
// still matter, and takes over whatever else the packs that it replaces had.
#pragma once

#include "tracer/read/call.h"

struct kept_file;

// It is not part of the trace until it is committed. It may grow to `most_bytes`.
struct kept_file *kept_begin(const struct process *process, uint64_t most_bytes);
// Calls are added in the order of their track.
void kept_add_call(struct kept_file *kept, const struct call *call);
// `cuts` has, by the index of each track, its last call before the cut. `saved_state` is for the
// model; NULL says that the state is lost. Frees `kept`, and returns zero or an errno: EFBIG if it
// became too large.
int kept_commit(struct kept_file *kept, int64_t until_ns, const uint64_t *cuts, json_t *saved_state,
                const GPtrArray *replaced_packs);
