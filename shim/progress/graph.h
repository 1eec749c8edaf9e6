// Executable graphs: what each runs, and how far its marks say that it has got.
#pragma once

#include "shim/progress/marks.h"

// From before a call that instantiates or updates, until it has returned.
struct graph_change {
    struct executable *executable; // a reference; or NULL
    struct outline update;
    struct added_marks marks;
};

void graph_begin_instantiation(struct graph_change *change, void *graph);
// Takes out the marks after the driver has refused a graph. Returns whether it had any.
bool graph_give_up_marks(struct graph_change *change);
// `handle` is NULL if it failed.
void graph_end_instantiation(struct graph_change *change, void *handle);

void graph_begin_update(struct graph_change *change, void *handle, void *graph);
void graph_end_update(struct graph_change *change, bool has_succeeded);

struct kernel_node;
void executable_set_kernel(const struct thread *thread, void *handle, void *node,
                           const struct kernel_node *parameters);

// Returns a reference, or NULL. All that take an executable accept NULL, but for the next.
struct executable *executable_find(void *handle);
// Adds a reference, and returns its version.
uint64_t executable_note_launch(struct executable *executable, void *stream);
void executable_release(struct executable *executable);
// Of a graph or an executable.
void graph_destroyed(void *handle);

// It changes whenever a mark is passed.
uint64_t executable_position(const struct executable *executable);
// Whether it has begun and not ended, and was only ever launched on one stream.
bool executable_is_running_here(const struct executable *executable);
// Writes the graph_progress event for a launch of that version.
void executable_report(const struct executable *executable, uint64_t version, uint64_t queue);

void executables_forget(void);
