// The events of the process. Its files begin with the first one; most children of a fork have none.
#pragma once

#include "shim/base/object.h"
#include "tracer/write/event.h"

void catalog_write(struct event_parts parts);
#define CATALOG(...) catalog_write(EVENT(__VA_ARGS__))

// Whether the catalog lacks what `key` stands for, as far as it remembers. From now on it has it.
bool catalog_is_new(uint64_t key);
// Changes when the catalog has let go of things that it had.
extern uint64_t catalog_epoch;

void catalog_add_object(struct object *object);
void catalog_remove_object(struct object *object);
// Makes sure that it is described, since a stack is about to refer to it.
void catalog_need_object(struct object *object);
void catalog_add_environment(char *const *environment);

// The rest need the lock.

// Makes the process's files if it has none. Returns the ring's header, or NULL if that failed.
struct ring_header *catalog_begin(void);
// The same, but it makes nothing.
struct ring_header *catalog_header(void);
void catalog_append(struct event_parts parts);
// Deletes the files. Unless `is_final`, the next event makes them again.
void catalog_discard(bool is_final);
// The files are the parent's.
void catalog_after_fork(pid_t parent);
