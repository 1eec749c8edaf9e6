// Names, files and lines for a library's return addresses.
#pragma once

#include "tracer/read/trace.h"

// For a return address: [[function, file, line], ...], innermost of the inlined functions first.
// NULL if nothing is known. The first question about a library resolves all of its addresses.
json_t *symbols_at(const struct process *process, const struct library *library, uint64_t address);

// Resolves every stack of the trace, so that the answers can be stored in it.
void symbols_resolve_all(const struct trace *trace);
