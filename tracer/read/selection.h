// Has cursors pass over the chunks of a long trace that cannot hold the calls that are wanted.
//
// Some chunks before each are read too, for the descriptors that decide how a call is shown. A
// short trace is read whole.
#pragma once

#include "tracer/read/trace.h"

// Calls that failed or never returned.
void select_failures(struct trace *trace);
// A call, and those that follow it in its track.
void select_from_call(struct trace *trace, unsigned track, uint64_t number);
// Only the calls after this one, however short the track is.
void select_after(struct track *track, uint64_t number);
// The process's calls from a little before this time on, and then all of them again.
void select_from_time(const struct process *process, int64_t time_ns);
void select_all(const struct process *process);
