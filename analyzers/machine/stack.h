// A recorded stack as frames with names, and the frame in it that is the user's own.
#pragma once

#include "tracer/read/call.h"

struct frame {
    const char *function, *file; // "" where unknown; a C++ name is mangled
    int line;
    const struct library *library; // NULL for a Python frame, and for generated code
    uint64_t address;              // zero for a Python frame
};

// Python frames and then native ones, each innermost first. Never NULL.
GArray *stack_frames(const struct process *process, uint64_t id);

// "train.py:41 in step", or NULL. `kernel` is the mangled name of what was launched, or NULL:
// its stub has the line of its definition, not of its launch. Lasts until text_release.
const char *stack_place(const struct process *process, uint64_t stack, const char *kernel);
const char *frame_text(const struct frame *frame, bool has_whole_path);

// "cudaMalloc at x.cu:12 in main (call 1.3)"
const char *mark_text(const struct call_mark *mark);

// The function of a statically linked runtime that made a driver call, or NULL.
const char *stack_runtime_function(const struct process *process, uint64_t stack);

// Whether a frame lies in a file whose path has `part` in it.
bool stack_passes_through(const struct process *process, uint64_t id, const char *part);
// The library that made the call, or NULL.
const struct library *stack_caller(const struct process *process, uint64_t id);
