// The life of a recorded process: its start, its tracks, forks, execs and its end.
#pragma once

#include "tracer/write/ring.h"

// Returns false if there is no trace to record into.
bool process_start(void);
void process_reach_main(void);
void process_raise_worth(enum worth worth);

// With the lock held. Returns NULL if recording has stopped, and otherwise the ring's header.
struct ring_header *process_begin_calls(void);
// For the records of --kernels.
bool process_open_work_track(struct track_writer *track);

// Deletes its files, before it is started again.
void process_discard(void);
// Before an exec, and after one that failed.
void process_record_exec(bool is_coming);
void process_record_exit(int status);
bool process_is_exiting(void);
void process_after_fork(void);
