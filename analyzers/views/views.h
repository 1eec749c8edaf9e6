// Each view gathers a JSON object from a trace, and can print that object as text.
#pragma once

#include "analyzers/views/table.h"
#include "tracer/read/trace.h"

json_t *summary_gather(struct trace *trace);
void summary_print(const json_t *summary);

// At a call, or with a `stream` of zero at each process's peak. NULL if there is no such call.
json_t *memory_gather(struct trace *trace, unsigned stream, uint64_t number);
void memory_print(const json_t *memory);

json_t *libraries_gather(const struct trace *trace);
void libraries_print(const json_t *libraries);
