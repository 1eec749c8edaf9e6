// The steps of opening one process of a trace.
#pragma once

#include "tracer/read/trace.h"

struct process *process_new(struct trace *trace, const char *stem);
// These find the chunks of each track in one of the process's files.
void process_add_ring(struct process *process, const char *path);
void process_add_blocks(struct process *process, const char *path);
// After its last file.
void process_check_end(struct process *process);
void track_order_chunks(struct track *track);
// Leaves it as it was new, but with its tracks, which have no chunks.
void process_empty(struct process *process);
void process_free(struct process *process);

void process_add_damage(const struct process *process);
// Reads a chunk's records. If that fails, says so among the trace's problems.
bool chunk_read(const struct process *process, const struct chunk_location *location, void *bytes);

// Orders all of its chunks, too. Returns false if nothing of the process can be read.
bool catalog_read(struct process *process);
// Once `start_ns` is known: gives the events their times and builds the tables.
void catalog_interpret(struct process *process);
