// A process with nothing to tell deletes its own ring. These do it for one that was killed.
#pragma once

#include "tracer/format/format.h"
#include "tracer/format/incident.h"

enum { LOADER_EXIT_STATUS = 127 };

// Whether the process, which ended without a word, has left nothing that could explain a failure.
// Before main it may have been stopped by the loader.
static inline bool ring_is_worthless(const struct ring_header *header) {
    return header->worth == WORTH_NOTHING && header->has_reached_main && !header->raw_bytes;
}

// Deletes the worthless rings of this host's processes that are over. `ended` is NULL at the end of
// the run, or how a child ended: that is noted in the trace if it matters, and decides about the
// child's ring.
void leftovers_sweep(const struct destination *destination, const struct incident *ended);

// Whether a process brings this signal on itself.
bool signal_is_crash(int signal);
