// The frame of a stack that is the user's own. All texts last until text_release.
#pragma once

#include "analyzers/machine/stack.h"

// Each is NULL where there is none.
struct place {
    const char *line;          // "train.py:41 in step"
    const char *inside;        // the library's function that the line had called: "embedding"
    const char *backward_node; // of autograd: "MmBackward0"
    const char *test;          // under pytest or unittest
};

// `kernel` is the mangled name of what was launched, or NULL: its stub has the line of its
// definition, not of its launch.
struct place place_of(const struct process *process, uint64_t stack, const char *kernel);
// Only the line; and the line with all the rest.
const char *stack_place(const struct process *process, uint64_t stack, const char *kernel);
const char *stack_place_in_context(const struct process *process, uint64_t stack,
                                   const char *kernel);

// Whether it is a library's wrapper, whose name says nothing about what was asked.
bool frame_only_passes_on(const struct frame *frame);

// "cudaMalloc at x.cu:12 in main (call 1.3)"
const char *mark_text(const struct call_mark *mark);
