// The steps of opening one process of a trace.
#pragma once

#include "tracer/read/trace.h"

// Finds the chunks of each stream in the process's ring, raw and pack files.
struct process *process_index(struct trace *trace, const char *stem);
void process_free(struct process *process);

// Reads a chunk's records. If that fails, says so among the trace's problems.
bool chunk_read(const struct process *process, const struct chunk_place *place, void *bytes);

// Returns false if the catalog does not even say which process this is.
bool catalog_read(struct process *process);
// Once `start_ns` is known: gives the events their times and builds the tables.
void catalog_interpret(struct process *process);
