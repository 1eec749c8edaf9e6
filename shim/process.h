// The recording of one process: its start, its catalog of events, forks and its end.
#pragma once

#include "shim/object.h"
#include "tracer/record/event.h"

extern bool records_all_calls;

// Reads the settings. Returns false if there is no trace to record into.
bool process_configure(void);

// Guards rare work; no call takes it on its usual path. Returns false, and is not taken, in a
// signal handler that interrupted its holder, and in the child of a vfork.
bool process_lock(void);
void process_unlock(void);

// Makes sure that the process has its files.
void process_begin(void);

// With the lock held. Returns false if recording has stopped.
bool process_open_stream(struct stream_writer *stream);

// For the records of --kernels.
bool process_open_work_stream(struct stream_writer *stream);
// Where the shim's file is, with its slash.
const char *process_library_directory(void);

void catalog_write(enum event_kind kind, struct event_parts parts);
#define CATALOG(kind, ...) catalog_write(kind, (struct event_parts){__VA_ARGS__})

// Whether this is the first time that the process meets `key`, as far as it remembers.
bool process_is_new(uint64_t key);

void process_record_load(const struct object *object);
void process_record_environment(char *const *environment);
// The process has something to tell, so its files stay even if it ends well.
void process_keep(void);
// Deletes its files, before a restart.
void process_discard(void);
void process_record_exit(int status);
bool process_is_exiting(void);
void process_after_fork(void);
