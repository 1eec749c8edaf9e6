// Reads CPython's frames without its headers and without its lock.
#pragma once

#include "shim/base/object.h"
#include "shim/stacks/frames.h"
#include "shim/stacks/python_layout.h"

void python_loaded(const struct object *object);
void python_unloaded(const struct object *object);

// Whether an interpreter of a known layout is running, and has not begun to shut down.
bool python_is_running(void);
// The address of one of the interpreter's functions or variables, or NULL.
void *python_symbol(const char *name);

// Has the main thread call it, with the interpreter's lock. Returns false unless this thread holds
// that lock: otherwise the interpreter could be shutting down meanwhile.
bool python_call_soon(int (*function)(void *));

// The calling thread's frames, innermost first; at most MAX_PYTHON_FRAMES.
size_t python_frames(struct python_frame *frames);
// The same, where they may be half made.
size_t python_frames_at_crash(struct python_frame *frames);

// For a thread that the interpreter does not wait for. While it holds this lock, the interpreter's
// library stays loaded.
extern struct spin python_loading;
// The calling thread's state, or NULL; and the frames of the thread that has that state.
const char *python_thread_state(void);
size_t python_frames_of(const char *state, struct python_frame *frames);
