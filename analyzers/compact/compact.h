// --max-size: replaces a process's oldest calls by the few of them that explain the rest.
#pragma once

#include "tracer/read/trace.h"

// Writes the kept file for a cut at this time. `packs` may then be deleted. If the state needs more
// than `most_bytes`, it is given up, and the trace says so. Returns zero or an errno.
int compact_process(const struct process *process, int64_t until_ns, const GPtrArray *packs,
                    uint64_t most_bytes);
// A packer's compactor: cuts where the packs end.
int compact_packs(const char *stem, const GPtrArray *packs, uint64_t last_ticks,
                  uint64_t most_bytes);
